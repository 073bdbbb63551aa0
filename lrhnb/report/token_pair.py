"""Aligned tokens as paired rows, for a step that needs more rows than there are texts."""

from collections.abc import Sequence

import numpy as np

from lrhnb.arrays import Floats, Ints
from lrhnb.cache import cached
from lrhnb.models.activations import TokenStates, shared_boundaries, token_activations
from lrhnb.models.language_model import LanguageModel
from lrhnb.report.pair import Pair

#: Texts are the independent units, so even long ones are read in at least this number.
_MIN_TEXTS = 100


def read_tokens(model: LanguageModel, texts: Sequence[str], site: str) -> TokenStates:
    return token_activations(model.network, model.tokenizer, texts, site)


def token_pair(pair: Pair, rows: int, rng: np.random.Generator) -> tuple[Floats, Floats, Ints]:
    """The host's and the guest's states at up to `rows` shared token ends, and each one's text."""
    order = rng.permutation(len(pair.texts))
    chosen = order[: max(_MIN_TEXTS, np.searchsorted(pair.lengths[order].cumsum(), rows) + 1)]
    texts, sides = [pair.texts[row] for row in chosen], []
    for model, site in zip(pair.models, pair.sites, strict=True):
        sides.append(cached(read_tokens)(model, texts, site))
        model.release()
    host, guest = sides
    in_host, in_guest = shared_boundaries(host, guest)
    # Texts that begin alike give the same states up to rounding, which are one observation.
    ends = zip(host.text[in_host], host.end[in_host], strict=True)
    distinct = {texts[text][:end]: row for row, (text, end) in enumerate(ends)}
    kept = np.sort(rng.permutation(np.fromiter(distinct.values(), int))[:rows])
    return (
        host.states[in_host[kept]],
        guest.states[in_guest[kept]],
        chosen[host.text[in_host[kept]]],
    )
