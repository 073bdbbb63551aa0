"""A column's name in a saved table, as the heading that a reader sees."""

_NAMES = {
    "concept_w": "concept W",
    "concept_z": "concept Z",
    "cos_frequency": "cos, by frequency",
    "cos_uniform": "cos, uniform",
    "first_leak": "first leak, at |κ|",
    "high": "to",
    "kappa_star": "first break, κ*",
    "low": "95% from",
    "max_leakage": "largest leak, logits",
    "mean_abs_cos": "mean |cos|",
    "null_high": "to",
    "null_low": "95% of the null from",
    "off_target": "off-target",
    "p_value": "p-value",
}
_WORDS = {
    **{word: word.upper() for word in ("auroc", "cka", "kl", "lrh", "mc1", "mc2", "sd", "se")},
    "alpha": "α",
    "euclidean": "Euclidean",
    "h1": "H¹",
    "kappa": "κ",
}


def heading(column: object) -> str:
    """`cka_debiased` is "CKA debiased". A name with a space in it is a heading already."""
    name = str(column)
    return _NAMES.get(name) or " ".join(
        [name] if " " in name else [_WORDS.get(word, word) for word in name.split("_")]
    )
