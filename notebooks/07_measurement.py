# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Measurement: does one direction read a concept everywhere?
#
# The protocol's experiments attack the respondent's last two claims. The first two carry everything
# else, and the protocol has no experiment for either. This chapter reruns the evidence that the
# respondent offers, and sets each piece beside a null.
#
# > **C1, the respondent.** A concept is a direction: the differences between its counterfactual
# > words, such as *queen* − *king* and *woman* − *man*, point the same way. The protocol grants
# > this.
# >
# > **C2, the respondent.** That one direction measures the concept in any context, for *every*
# > pair.
# >
# > **The fractures** allow that probes work, and deny that one direction transports across all of a
# > concept's instances.
#
# The protocol sets no threshold here, so there is no verdict. The respondent has five experiments.
# Their heatmaps were in the first chapter, and the other four follow, with a direct test of C2
# added.

# %% tags=["parameters"]
format = 1
model = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
partner = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
concepts = "bundled"
corpus = "sotu"
contexts = None
texts = "bundled"
activations = None
seed = 42
device = "auto"
dtype = "auto"
out = None
frozen = None
# One section for each chapter. A key that is left out keeps its default.
metric = {}
e2a = {}
e2b = {}
e2c = {}
e1 = {}
e1_inside = {}
measurement = {}
power = {}
alignment = {}
ricci_flow = {}
homology = {}
sheaf = {}
reflection = {}
record = {}

# %%
from lrhnb.report.chapter import Chapter

chapter = Chapter("measurement", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import numpy as np
import pandas as pd

from lrhnb.cache import cached
from lrhnb.figures import measurement as figures
from lrhnb.inputs.labelled_contexts import from_corpus, from_paired
from lrhnb.models.concept_sweeps import read_states, steer_at_the_head, top_tokens
from lrhnb.models.tokens import encode, word_tokens
from lrhnb.protocol.directions import all_pairs, concept_directions, pair_differences
from lrhnb.protocol.e1 import choose_off_targets
from lrhnb.protocol.measurement import (
    auroc,
    column_correlations,
    held_out_auroc,
    held_out_projections,
    other_pairs,
    probe_auroc,
    random_pairs,
    spread_dependence,
    transport,
    unrelated_pairs,
    word_scores,
)
from lrhnb.protocol.metric import decompose
from lrhnb.protocol.scatter import scatter_halves
from lrhnb.report.display import draw, say, show
from lrhnb.report.markup import quoted

# %% [markdown]
# As before, $\gamma(y)$ is word $y$'s row of the output head, and
# $M = \operatorname{Cov}(\gamma)^{-1}$. Pair $i$ of a concept $W$ has the difference
# $\delta_i = \gamma(\text{target}_i) - \gamma(\text{base}_i)$, and their mean is $\bar\gamma_W$. In
# this chapter we scale the steering vector to unit causal length,
# $\bar\lambda_W = M\bar\gamma_W / \|\bar\gamma_W\|_M$. A word's **score**
# $\bar\lambda_W^\top\gamma(y)$ then has standard deviation 1 over the vocabulary.

# %%
section, handle, word_pairs = parameters.measurement, inputs.model, inputs.word_pairs
gamma, names, tokens = inputs.head.unembedding, word_pairs.names, word_pairs.tokens
first_half, second_half = cached(scatter_halves)(gamma, parameters.rng("halves"))
spectrum = cached(decompose)(first_half + second_half)


# %%
def unit_riesz(directions):
    riesz = spectrum.riesz(directions)
    return riesz / np.sqrt(np.vecdot(riesz, directions))[:, None]


differences = [pair_differences(gamma, each) for each in tokens]
directions = concept_directions(gamma, tokens)
steering = unit_riesz(directions)
scores = word_scores(gamma, steering)

# %% [markdown]
# ## C1: do a concept's pairs point the same way?
#
# Projecting $\delta_i$ on $\bar\gamma_W$ would prove nothing, because $\delta_i$ is part of that
# mean. In many dimensions even pure noise has a long projection on a mean that contains it. So we
# **leave one out**: fit $\bar\gamma_{W,-i}$ on the other pairs, and measure
#
# $$\frac{\delta_i^\top M\,\bar\gamma_{W,-i}}{\|\bar\gamma_{W,-i}\|_M}.$$
#
# The null is the difference between two random words, which is a difference of two scores: centred
# on 0, with standard deviation $\sqrt 2$.
#
# One leak remains. If *grass → green* is left out while *leaf → green* stays in, the two agree by
# sharing a word. So we also take a **strict** version, which leaves out every pair that shares one.

# %%
whitened = [each @ spectrum.vectors / np.sqrt(spectrum.values) for each in differences]
pairs = pd.concat(
    pd.DataFrame(word_pairs.words[w], columns=["base", "target"]).assign(
        concept=name,
        projection=held_out_projections(whitened[w], other_pairs(tokens[w])),
        strict_projection=held_out_projections(whitened[w], unrelated_pairs(tokens[w], tokens[w])),
    )
    for w, name in enumerate(names)
)
strangers = random_pairs(len(gamma), section.random_pairs, parameters.rng("random-pairs"))
null = scores[strangers[:, 1]] - scores[strangers[:, 0]]

# %%
draw(
    figures.projections(pairs, null, names),
    alt="One panel for each concept, with a histogram of its pairs' leave-one-out projections "
    "beside a grey one of random word pairs, which is centred on zero.",
)

# %% [markdown]
# To put a number on each panel we use the **AUROC**: the chance that a random member of one group
# outscores a random member of the other. It is 0.5 when the groups are alike, and 1 when they do
# not overlap.

# %%
by_concept = pairs.groupby("concept", sort=False)
scorecard = by_concept[["projection", "strict_projection"]].median().reset_index()
for column in ("projection", "strict_projection"):
    own = [values.dropna().to_numpy() for _, values in by_concept[column]]
    found = [auroc(each, null[:, w]) if len(each) else np.nan for w, each in enumerate(own)]
    scorecard[f"{column}_auroc"] = found
show(scorecard, fold="Each concept's median projection, and its AUROC against random pairs")
weakest = scorecard.sort_values("strict_projection_auroc").iloc[0]
say(
    f"The median concept's pairs project {scorecard.projection.median():.1f} units, or "
    f"{scorecard.strict_projection.median():.1f} strictly, against a spread of {null.std():.1f} "
    f"for random pairs. The weakest, {quoted(weakest.concept)}, has a strict AUROC of "
    f"{weakest.strict_projection_auroc:.2f}."
)

# %% [markdown]
# ## C2: is the direction a probe?
#
# The log-odds of a pair in context $x$ are $\lambda(x)^\top\delta_i$, apart from any bias, scale or
# cap of the head. If every $\delta_i$ lies along $\bar\gamma_W$, then $\lambda(x)^\top\bar\gamma_W$
# should tell whether a target word or a base word comes next. It would be a **linear probe** that
# was built from a word list, and never trained on a context.
#
# The corpus labels its own contexts, by the word that really follows. The respondent's test used
# contexts in two languages, and we add those where they are given (`e1.paired_contexts`).

# %%
sampling = (section.probe_min, section.probe_max), parameters.e1.context_tokens
labelled = {
    "corpus": cached(from_corpus)(
        handle, word_pairs, inputs.token_stream, *sampling, parameters.rng("probes")
    )
}
if (paired := inputs.paired_contexts) is not None:
    labelled["paired"] = from_paired(
        handle, names, paired, *sampling, parameters.rng("paired-probes")
    )
embeddings = {
    kind: cached(read_states)(handle, [each.tokens for each in sets])["post_norm"]
    for kind, sets in labelled.items()
}

# %% [markdown]
# An AUROC above 0.5 is easier to get than it looks. Two groups of contexts may differ in so many
# ways that almost any direction tells them apart, one way round or the other. So the null is not
# 0.5 but the range reached by **random concepts**, each a list of random word pairs.
#
# The direction also contains the very word that follows, and a model that foresees that word would
# score well with no concept at all. The **held-out** AUROC scores each corpus context without the
# pairs that hold its next word.

# %%
rng = parameters.rng("random-concepts")
lists = [random_pairs(len(gamma), 30, rng) for _ in range(section.random_directions)]
meaningless = concept_directions(gamma, lists)


def probe(kind, w):
    labelled_set, embedded = labelled[kind][w], embeddings[kind][w]
    every, held_out = probe_auroc(embedded, directions), np.nan
    if labelled_set.next_tokens is not None:
        fitted_on = unrelated_pairs(tokens[w], labelled_set.next_tokens)
        held_out = held_out_auroc(embedded, differences[w], fitted_on)
    low, high = np.quantile(probe_auroc(embedded, meaningless), [0.025, 0.975])
    others = pd.Series(every[inputs.separable.mask[w]])
    leak = others.between(low, high).eq(False).mean()
    return names[w], kind, labelled_set.per_side, every[w], held_out, low, high, leak


# %%
columns = ["auroc", "held_out", "null_low", "null_high", "separable_outside_null"]
probes = pd.DataFrame(
    [probe(kind, w) for kind in labelled for w in range(len(names)) if labelled[kind][w].tokens],
    columns=["concept", "contexts", "per_side", *columns],
).astype(dict.fromkeys(columns, float))
working = int((probes.auroc > probes.null_high).sum())
unprobed = [name for name in names if name not in set(probes.concept)]
if len(chapter.table("measurement_probes", probes)):
    draw(
        figures.probes(probes),
        alt="One row for each concept, with its probe's AUROC, its held-out AUROC and a grey bar "
        "for the range that random concepts reach on the same contexts.",
    )
    show(probes, fold="Each probe")
    say(
        f"{working} of {len(probes)} probes lie above the range of random concepts, and "
        f"{(probes.held_out > probes.null_high).sum()} of {probes.held_out.count()} do when held "
        "out. On the same contexts, the directions of *separable* concepts fall outside that range "
        f"{probes.separable_outside_null.mean():.0%} of the time, where chance is 5%."
    )
if unprobed:
    say(f"There are too few labelled contexts for {', '.join(map(quoted, unprobed))}.")

# %% [markdown]
# ## C2: how far does one direction transport?
#
# A probe only has to work on average. The respondent's Theorem 2.2 says much more: for every pair
# there is an $\alpha_i > 0$ with
#
# $$\lambda^\top\delta_i = \alpha_i\,\lambda^\top\bar\gamma_W \quad\text{in every context.}$$
#
# Whatever tips *king* toward *queen* must tip *man* toward *woman*, in proportion. So over contexts
# the two sides should have **correlation 1**. We measure it for each pair, against the direction of
# the pairs that share no word with it, over a sample of all of E1's contexts. This is lenient,
# because a correlation forgives a constant offset that the theorem does not have.

# %%
pool = list(dict.fromkeys(tuple(ids) for each in inputs.contexts for ids in each.tokens))
picked = parameters.rng("transport").permutation(len(pool))[: section.transport_contexts]
[embedded] = cached(read_states)(handle, [[pool[index] for index in picked]])["post_norm"]
pairs["transport"] = np.concatenate(
    [
        transport(embedded, differences[w], unrelated_pairs(each, each))
        for w, each in enumerate(tokens)
    ]
)

# %% [markdown]
# Contexts vary along a few directions far more than along the rest, so two unrelated logits can
# correlate strongly. The grey bars put random pairs in the place of the concept's own.

# %%
random_logits = embedded @ pair_differences(gamma, strangers[:2000]).T
chance = [column_correlations(random_logits, embedded @ each[:, None]) for each in directions]
scorecard["transport"] = pairs.groupby("concept", sort=False).transport.median().to_numpy()
scorecard[["null_low", "null_high"]] = np.quantile(chance, [0.025, 0.975], axis=1).T
draw(
    figures.transport(pairs, scorecard),
    alt="One row for each concept, with a point for each pair's correlation with the direction of "
    "the other pairs, a grey bar for random pairs, and a line at 1 for the theorem.",
    headline=True,
)

# %%
measured = pairs.dropna(subset="transport").merge(scorecard[["concept", "null_high"]])
median_transport = measured.transport.median()
above_chance, reversed_ = (
    (measured.transport > measured.null_high).mean(),
    (measured.transport < 0).mean(),
)
show(scorecard[["concept", "transport", "null_low", "null_high"]], fold="Each concept's transport")
say(
    f"The median pair has correlation {median_transport:.2f}, so the shared direction accounts for "
    f"{median_transport**2:.0%} of the variance of its logit. {above_chance:.0%} of the pairs "
    f"lie above the range of random ones, and {reversed_:.0%} run the wrong way."
)

# %% [markdown]
# ## Intervention, as the respondent shows it
#
# Take prompts that lead up to a word such as *king*, and add $\alpha\,\bar\lambda_W$ to $\lambda$.
# Each word's logit moves by $\alpha$ times its score. Plot two log-odds: one that the concept
# should move (*queen* against *king*) and one that it should not (*King* against *king*). The claim
# is that the concept's own arrows run level to the right, and that no separable concept's arrows
# run sideways.
#
# If the model or the concepts lack this example, the first concept and its off-target stand in.

# %%
off_targets = choose_off_targets(inputs.separable, parameters.rng("off-targets"))
ids = word_tokens(handle.tokenizer, section.words)
if section.concept in names and all(each is not None and each < len(gamma) for each in ids):
    w = names.index(section.concept)
    words, ids = ([each[0], each[1], each[0], each[2]] for each in (section.words, ids))
else:
    w = next(w for w, z in enumerate(off_targets) if z is not None)
    words, ids = ([*each[w][0], *each[off_targets[w]][0]] for each in (word_pairs.words, tokens))
labels = f"{words[1]} / {words[0]}", f"{words[3]} / {words[2]}"

# %%
prompts = encode(handle.tokenizer, section.prompts, special_tokens=True)
sizes = np.array([0, section.arrow_strength])
logits = cached(steer_at_the_head)(handle, prompts, steering, sizes, np.array(ids))
moves = logits[..., 1::2] - logits[..., ::2]
draw(
    figures.arrows(moves, names, labels, w),
    alt="One panel for each concept, with an arrow for each prompt from its two log-odds before "
    "that concept's push to the same two after it.",
)

# %%
shifts = pd.DataFrame(
    (moves[:, :, 1] - moves[:, :, 0]).mean(axis=1), columns=["target", "off_target"]
)
shifts.insert(0, "concept", names)
show(chapter.table("measurement_arrows", shifts), fold="Each concept's mean arrow, in logits")
say(
    f"At α = {section.arrow_strength:g}, {quoted(names[w])} moves {quoted(labels[0])} by "
    f"{shifts.target[w]:+.1f} logits and {quoted(labels[1])} by {shifts.off_target[w]:+.1f}. "
    f"No other concept moves the first by more than {shifts.target.drop(w).abs().max():.1f}."
)

# %% [markdown]
# Within a panel the arrows are parallel. That is no finding: an affine head gives every prompt the
# same arrow, as in E1. The evidence is in which way they point.
#
# Now let $\alpha$ grow, and list the likeliest next tokens. A push raises *every* word with a high
# score, whether or not it fits the sentence, so in the end the prompt stops mattering.

# %%
strengths = np.unique([0, *section.strengths])
top = cached(top_tokens)(handle, prompts[0], steering[w], strengths, 5)
say(f"The next token of {quoted(section.prompts[0])}, steered along {quoted(names[w])}:")
show(pd.DataFrame({f"α = {alpha:g}": column for alpha, column in zip(strengths, top, strict=True)}))
listed = [
    (a, rank + 1, t) for a, row in zip(strengths, top, strict=True) for rank, t in enumerate(row)
]
_ = chapter.table(
    "measurement_top_tokens", pd.DataFrame(listed, columns=["alpha", "rank", "token"])
)

# %% [markdown]
# ## The metric's assumption
#
# $M$ was derived from Assumption 3.3: for a word drawn uniformly from the vocabulary, its scores on
# two separable concepts are **independent**. The respondent checks it by eye. Below is every word,
# for one separable pair of concepts, and for the pair that is most alike.

# %%
correlation = np.corrcoef(scores, rowvar=False)
z = off_targets[w] if off_targets[w] is not None else (w + 1) % len(names)
closest = np.unravel_index(np.abs(np.triu(correlation, 1)).argmax(), correlation.shape)
kind = {True: "separable", False: "not separable"}
shown = {
    f"Example, {kind[inputs.separable.mask[w, z]]}": (w, z),
    f"Most alike, {kind[inputs.separable.mask[closest]]}": closest,
}
draw(
    figures.word_scatter(scores, names, shown),
    alt="Two scatter plots of every word's score on one concept against its score on another: "
    "for a separable pair, and for the two concepts that are most alike.",
)

# %% [markdown]
# The correlation in such a cloud is not new evidence. Since $M\operatorname{Cov}(\gamma)M = M$,
#
# $$\operatorname{Cov}\big(\bar\lambda_W^\top\gamma,\ \bar\lambda_Z^\top\gamma\big)
# = \bar\lambda_W^\top\operatorname{Cov}(\gamma)\,\bar\lambda_Z = \cos_M(W, Z),$$
#
# which is the heatmap's entry once more. What a scatter can add is dependence that is *not* linear:
# a cross or a funnel, where being extreme on one concept says how extreme a word is on the other.
# We measure that as the correlation of the squared scores. Independence makes it 0. Random concepts
# show how much of it comes only from some words having longer vectors than others.

# %%
assumption = inputs.separable.table(
    correlation=inputs.separable(correlation), spread=inputs.separable(spread_dependence(scores))
)
random_scores = word_scores(gamma, unit_riesz(meaningless[:40]))
random_spread = all_pairs(range(40))(spread_dependence(random_scores))
low, high = np.quantile(random_spread, [0.025, 0.975])
say(
    f"Over {len(chapter.table('measurement_assumption', assumption))} separable pairs, the median "
    f"|correlation| is {assumption.correlation.abs().median():.3f}, and that of the squared scores "
    f"has median {assumption.spread.median():.3f}. For 95% of pairs of random concepts the latter "
    f"is from {low:.3f} to {high:.3f}. Of the separable pairs, "
    f"{(assumption.spread > high).mean():.0%} lie above that range and "
    f"{(assumption.spread < low).mean():.0%} below it."
)

# %%
chapter.table("measurement", scorecard)
chapter.table("measurement_pairs", pairs[["concept", *pairs.columns.drop("concept")]])
chapter.finish(
    f"Against random word pairs, the median concept's held-out pairs have an AUROC of "
    f"{scorecard.strict_projection_auroc.median():.2f}. {working} of {len(probes)} directions beat "
    "random ones as probes. Over contexts, the median pair's logit has correlation "
    f"{median_transport:.2f} with its concept's direction, where the theorem has 1.",
    statistics={
        "concepts_given": len(word_pairs.counts),
        "concepts_measured": len(names),
        "median_projection_auroc": scorecard.projection_auroc.median(),
        "median_strict_projection_auroc": scorecard.strict_projection_auroc.median(),
        "probes_measured": len(probes),
        "probes_above_null": working,
        "median_probe_auroc": probes.auroc.median(),
        "median_held_out_auroc": probes.held_out.median(),
        "median_transport": median_transport,
        "share_transport_above_null": above_chance,
        "share_transport_reversed": reversed_,
        "target_shift": shifts.target[w],
        "off_target_shift": shifts.off_target[w],
        "median_abs_correlation": assumption.correlation.abs().median(),
        "median_spread_dependence": assumption.spread.median(),
        "median_random_spread_dependence": np.median(random_spread),
    },
    extension=True,
)

# %% [markdown]
# ## What this does not show
#
# A transport below 1 refutes the theorem's idealisation, not its arithmetic: real pairs differ in
# more than their concept. *Queen* is also a band, and no direction for gender should know that.
# Whether what is left over is a fracture or a nuisance depends on what you wanted the direction
# for.
#
# The contexts limit the test too. A corpus in one language hardly varies a language concept, so its
# transport there says little, and a corpus label is only as good as the word list: *use* counts as
# a verb wherever it stands.
#
# **Try this.** Set `whitened = differences`, and make `unit_riesz` return `directions` at unit
# length. That is C1 under the Euclidean inner product. Which concepts needed the metric?
