# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # E2b: do the data choose the metric?
#
# The respondent's theorem does not deliver one inner product. It delivers a family of them, and
# the authors pick the member $M = \operatorname{Cov}(\gamma)^{-1}$ while saying that they have no
# principle for the choice. Perhaps the data have one. If this metric is the model's own, then
# separable concepts should be more orthogonal under it than under its neighbours.
#
# > **The LRH predicts** a distinct minimum of the mean cosine at the inverse covariance.
# >
# > **The fractures predict** that the data are indifferent, or prefer something else.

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

chapter = Chapter("e2b", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import numpy as np
import pandas as pd

from lrhnb.cache import cached
from lrhnb.figures import e2b as figures
from lrhnb.protocol.directions import concept_directions, random_word_pairs
from lrhnb.protocol.metric import cosines, decompose
from lrhnb.protocol.rules import e2b_rule, value_at
from lrhnb.protocol.scatter import scatter_halves
from lrhnb.report.display import draw, say, show, show_ruling

# %% [markdown]
# ## A dial between geometries
#
# The protocol's neighbours are the powers of the covariance,
#
# $$M_p = \operatorname{Cov}(\gamma)^{-p}.$$
#
# At $p = 0$ this is the Euclidean product, and at $p = 1$ the causal one. Beyond 1 it overcorrects,
# so that the cloud's thinnest axes count most. With the eigendecomposition
# $\operatorname{Cov}(\gamma) = Q \operatorname{diag}(s) Q^\top$, each power is only a reweighting:
#
# $$\langle u, v \rangle_{M_p} = \sum_i s_i^{-p}\,(Q^\top u)_i\,(Q^\top v)_i.$$

# %%
gamma, word_pairs, separable = inputs.head.unembedding, inputs.word_pairs, inputs.separable
first_half, second_half = cached(scatter_halves)(gamma, parameters.rng("halves"))
spectrum = cached(decompose)(first_half + second_half)

# %% [markdown]
# The statistic is the mean of $|\cos_{M_p}(W, Z)|$ over the separable pairs, at each $p$.

# %%
limits, exponents = parameters.e2b, parameters.e2b.exponents


def mean_abs_cosine(tokens):
    directions = concept_directions(gamma, tokens)
    return np.abs(separable(cosines(spectrum.gram(directions, exponents)))).mean(axis=1)


curve = mean_abs_cosine(word_pairs.tokens)

# %% [markdown]
# ## What would nonsense do?
#
# A dip at $p = 1$ is only evidence about concepts if other directions lack it. So we make nonsense
# concepts, each with as many pairs as a real one, but with words drawn at random from the
# vocabulary. Their differences have covariance proportional to $\operatorname{Cov}(\gamma)$. At
# $p = 1$ they are spread evenly over all $d$ dimensions, and at any other $p$ they crowd into
# fewer, which raises their cosines. Whitening alone gives *them* a minimum near 1.

# %%
rng = parameters.rng("nonsense concepts")
draws = [
    random_word_pairs(word_pairs.tokens, len(gamma), rng) for _ in range(limits.nonsense_draws)
]
nonsense = np.array([mean_abs_cosine(tokens) for tokens in draws])

# %%
draw(
    figures.exponent_curve(exponents, curve, nonsense, limits),
    alt="Mean absolute cosine of separable concepts against the exponent p, with nonsense concepts "
    "in grey. A band marks where the minimum must lie, and triangles the rise that the LRH needs.",
    headline=True,
)

# %%
table = pd.DataFrame({"p": exponents, "mean_abs_cos": curve, "nonsense": nonsense.mean(axis=0)})
show(chapter.table("e2b", table), digits=4, fold="The numbers behind the figure")

# %% [markdown]
# ## The rule
#
# The LRH needs the minimum in the right place, and a steep rise from it on both sides. The
# fractures need either a flat curve or a misplaced minimum.

# %%
ruling = e2b_rule(exponents, curve, limits)
show_ruling(ruling)

# %%
best, nonsense_best = exponents[curve.argmin()], exponents[table.nonsense.argmin()]
say(
    f"Nonsense concepts have their minimum at p = {nonsense_best:g}. At p = 1 their mean |cos| is "
    f"{value_at(exponents, table.nonsense.to_numpy(), 1):.4f}, and that of the real concepts is "
    f"{value_at(exponents, curve, 1):.4f}."
)

# %%
rises, variation = [check.observed for check in ruling.lrh[1:]], ruling.fractures[0].observed
chapter.finish(
    f"The mean |cos| is lowest at p = {best:g}, and varies by {variation:.1%} between p = "
    f"{limits.window[0]:g} and {limits.window[1]:g}. Nonsense concepts are lowest at p = "
    f"{nonsense_best:g}.",
    statistics={
        "minimum_at": best,
        "minimum": curve.min(),
        "at_p_1": value_at(exponents, curve, 1),
        "rises": rises,
        "variation": variation,
        "nonsense_minimum_at": nonsense_best,
    },
    rulings=[ruling],
)

# %% [markdown]
# ## What this does not show
#
# A flat curve need not mean that the hypothesis is false. A direction estimated from a few dozen
# pairs is noisy, and noise puts a floor under every cosine, which flattens the dip even in a world
# where the LRH is exactly true. Nor are the powers $M_p$ the theorem's family, whose members differ
# by a diagonal matrix in the basis of concepts. The chapter on power takes up both points.
#
# **Try this.** Pass `[pairs[:5] for pairs in word_pairs.tokens]` to `mean_abs_cosine`, and watch
# what fewer pairs do to the depth of the dip.
