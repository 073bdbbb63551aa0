# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Concepts as directions, and the angle between them
#
# Subtract a language model's vector for *king* from its vector for *queen*, and you get nearly the
# same arrow as for *man* and *woman*. The **linear representation hypothesis** (LRH) takes that
# seriously: a concept is a direction. Park, Choe and Veitch
# ([arXiv 2311.03658](https://arxiv.org/abs/2311.03658)) made the idea precise, and added a bold
# claim about how the directions fit together.
#
# > **The claim.** There is one inner product on the whole space under which concepts that can be
# > varied independently, such as gender and tense, are orthogonal.
#
# A published protocol, which calls those authors *the respondent*, grants that the directions
# exist and disputes that they share one geometry. It predicts *fractures*: places where the local
# pieces fail to glue. Part I runs its experiments. This chapter builds the objects that all of
# them use, and has no verdict of its own.
#
# Throughout the book, a quotation block states a source's claim. Everything else is our comment.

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

chapter = Chapter("metric", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import numpy as np
import pandas as pd

from lrhnb.cache import cached
from lrhnb.figures import metric as figures
from lrhnb.inputs.respondent import TABLE_2
from lrhnb.protocol.controls import ledoit_wolf, rotated, shrunk, shuffled_pairs
from lrhnb.protocol.directions import (
    all_pairs,
    concept_directions,
    pair_differences,
    random_word_pairs,
)
from lrhnb.protocol.folds import Folds, split_halves
from lrhnb.protocol.metric import cosines, decompose, random_metric_gram
from lrhnb.protocol.resampling import PairBootstrap
from lrhnb.protocol.scatter import scatter_halves
from lrhnb.protocol.stability import interval
from lrhnb.report.display import draw, say, show
from lrhnb.report.markup import quoted

# %% [markdown]
# ## Two spaces
#
# A model reads a context $x$ and produces a vector $\lambda(x)$, its **embedding**. Each token $y$
# has a fixed vector $\gamma(y)$, its **unembedding**, which is one row of the output head. The next
# token is drawn with
#
# $$P(y \mid x) \propto \exp\big(\lambda(x)^\top \gamma(y)\big).$$
#
# The rows $\gamma$ are all that this chapter and the next three need, so we read that one tensor
# and never load the network.

# %%
gamma = inputs.head.unembedding
vocabulary, width = gamma.shape
say(f"{quoted(inputs.model.name)} has {vocabulary} tokens, each a vector of {width} numbers.")

# %% [markdown]
# ## From word pairs to a direction
#
# A concept $W$ is given by **counterfactual pairs**: words that differ in $W$ and in as little else
# as possible, such as *walk* and *walked*. Its direction is the mean difference,
#
# $$\bar\gamma_W = \operatorname{mean}_{\text{pairs}}
# \big[\gamma(\text{target}) - \gamma(\text{base})\big].$$
#
# A word has a row of its own only if it is a single token, so the tokenizer decides which pairs
# are usable. We tokenise each word as it appears in mid-sentence, after a space. A concept that
# keeps too few pairs is reported as unmeasurable and takes no further part.

# %%
word_pairs = inputs.word_pairs
directions = concept_directions(gamma, word_pairs.tokens)

# %%
kept = chapter.table("concepts", word_pairs.table())
examples = {
    name: ", ".join(f"{base} → {target}" for base, target in words[:2])
    for name, words in zip(word_pairs.names, word_pairs.words, strict=True)
}
shown = kept.assign(examples=kept.concept.map(examples))
if inputs.concepts.are_the_respondents:
    shown.insert(3, "respondent_kept_on_llama_2", kept.concept.map(TABLE_2))
show(shown)

# %%
origin = "The bundled word lists are model-written. " if parameters.concepts == "bundled" else ""
say(
    f"{origin}The tokenizer keeps {kept.pairs_kept.sum()} of {kept.pairs_given.sum()} pairs, and "
    f"{len(word_pairs.names)} of {len(kept)} concepts are measurable."
)

# %% [markdown]
# ## Why the dot product will not do
#
# Replace every $\gamma$ by $A\gamma$ and every $\lambda$ by $A^{-\top}\lambda$, for any invertible
# matrix $A$. No probability changes, so training has no reason to prefer one $A$ to another. Yet
# $A$ can turn the angle between two directions into any angle at all. A Euclidean cosine is
# therefore a fact about coordinates, and need not be a fact about the model.
#
# The respondent's remedy is to measure directions against the spread of the vocabulary itself:
#
# $$\langle u, v\rangle_M = u^\top M v, \qquad M = \operatorname{Cov}(\gamma)^{-1}.$$
#
# Under $A$ the covariance becomes $A \operatorname{Cov}(\gamma) A^\top$, and the two changes
# cancel. This is the **causal inner product**. It is the ordinary dot product in coordinates where
# the vocabulary is a round cloud.
#
# We accumulate the covariance from two random halves of the vocabulary, which the next chapter
# needs anyway, and take its eigendecomposition once for the whole of Part I.

# %%
first_half, second_half = cached(scatter_halves)(gamma, parameters.rng("halves"))
spectrum = cached(decompose)(first_half + second_half)

# %%
draw(
    figures.spectrum(spectrum),
    alt="The eigenvalues of the unembedding's covariance, largest first, on a logarithmic axis.",
)

# %%
condition = spectrum.values[0] / spectrum.values[-1]
say(
    f"The covariance has rank {spectrum.rank} of {width}. The cloud is {np.sqrt(condition):.0f} "
    "times wider along its longest axis than along its shortest. A flat spectrum would make the "
    "causal and Euclidean products the same, and the further it is from flat, the more they can "
    "disagree."
)

# %% [markdown]
# ## Three geometries for the same directions
#
# The cosine of two concepts under a metric $M$ is
#
# $$\cos_M(W, Z) =
# \frac{\bar\gamma_W^\top M \bar\gamma_Z}{\|\bar\gamma_W\|_M\,\|\bar\gamma_Z\|_M}.$$
#
# We compute it under the causal metric, under the Euclidean one, and under the respondent's own
# control: $M = AA^\top$ for a random $A$ with positive entries, which shows how little an arbitrary
# inner product respects.

# %%
geometries = {
    "causal": cosines(spectrum.gram(directions)),
    "euclidean": cosines(directions @ directions.T),
    "random": cosines(random_metric_gram(directions, parameters.rng("random metric"))),
}

# %% [markdown]
# The claim concerns only **causally separable** concepts, those that can be changed one without the
# other. A word can be plural and capitalised at once, but a verb cannot end in both *-ed* and
# *-ing*. The respondent gives no list, so by default two concepts count as separable unless they
# are in one family: verb forms, adjective forms or languages. Pairs that are not separable are
# dotted below, and are allowed to be dark.

# %%
separable = inputs.separable
draw(
    figures.heatmaps(geometries, separable),
    alt="Absolute cosines between all concepts under the causal, Euclidean and random metrics. "
    "Dots mark pairs that are not separable. The hypothesis predicts that undotted cells are pale.",
    headline=True,
)

# %%
every = all_pairs(word_pairs.names)
pairs = every.table(separable=every(separable.mask), **{n: every(c) for n, c in geometries.items()})
means = {name: np.abs(separable(matrix)).mean() for name, matrix in geometries.items()}
show(pd.DataFrame({"metric": means.keys(), "mean |cos| of separable pairs": means.values()}))

# %% [markdown]
# An average hides its exceptions. These are the separable pairs that are furthest from orthogonal.
# Read them critically: two concepts that share words, or that both change a word's frequency, may
# not be as separable as their names suggest.

# %%
show(pairs[pairs.separable].sort_values("causal", key=abs, ascending=False).head(6))

# %% [markdown]
# ## Small compared with what?
#
# In high dimension almost any two directions are nearly orthogonal. Two random ones in a round
# cloud of $d$ dimensions have a mean $|\cos|$ of about $\sqrt{2/\pi d}$. So a small cosine needs
# controls, each of which takes one ingredient away.
#
# - **Nonsense concepts**, lists of the same lengths but of random words, take away the meaning.
# - A **shuffled unembedding** does so too, but keeps the pattern of words that lists share.
# - A **random metric with the same spectrum** takes away the fit of its axes to the concepts.
# - **Ledoit–Wolf shrinkage** towards a round cloud takes away the weight of the thinnest axes.


# %%
def mean_abs_cosine(directions, spectrum=spectrum):
    return np.abs(separable(cosines(spectrum.gram(directions)))).mean()


tokens, rng = word_pairs.tokens, parameters.rng("controls")
draws = {
    "nonsense concepts": lambda: concept_directions(
        gamma, random_word_pairs(tokens, vocabulary, rng)
    ),
    "shuffled unembedding": lambda: concept_directions(
        gamma, shuffled_pairs(tokens, vocabulary, rng)
    ),
    "random metric, same spectrum": lambda: rotated(directions, rng),
}
values = {
    name: [mean_abs_cosine(drawn()) for _ in range(parameters.metric.control_draws)]
    for name, drawn in draws.items()
}
shrinkage = cached(ledoit_wolf)(gamma, first_half + second_half)
values["Ledoit–Wolf shrinkage"] = [mean_abs_cosine(directions, shrunk(spectrum, shrinkage))]

# %%
rows = [(name, np.mean(each), min(each), max(each)) for name, each in values.items()]
controls = pd.DataFrame(
    [("real concepts", means["causal"], np.nan, np.nan), *rows],
    columns=["control", "mean_abs_cos", "lowest_draw", "highest_draw"],
)
show(chapter.table("metric_controls", controls))

# %% [markdown]
# Real concepts *above* the nonsense ones are less orthogonal than chance, however small their
# cosines look. The random metric is a much lower bar. An inverse covariance weighs its thinnest
# axes enormously, which is harmless only because words hardly vary along them. Point those weights
# anywhere else, and a few axes decide every cosine.
#
# ## Would other words give the same answer?
#
# Our lists are a sample of the pairs that one could write down, so we redraw each list from itself
# and compute every cosine again. We do not redraw the cosines: hundreds of them come from a few
# dozen directions, and treating them as independent would overstate what we know.
#
# A resample has its own noise on top of the list's, which biases a mean of $|\cos|$. So this book
# takes only the *spread* from its resamples, and puts that around the observed value. Such an
# interval is for the statistic's average over lists as long as these.

# %%
bootstrap = PairBootstrap.draw(tokens, parameters.metric.resamples, parameters.rng("word pairs"))
differences = pair_differences(gamma, np.concatenate(tokens))
resampled = bootstrap.curves(differences, spectrum, np.array([1.0]), separable)[:, 0]
bounds = interval(means["causal"], resampled, bootstrap.freedom) if bootstrap.freedom else None
say(
    f"The causal mean |cos| has a 95% interval from {bounds[0]:.4f} to {bounds[1]:.4f}."
    if bounds
    else "The interval is unmeasurable: within each list, all the pairs are linked by shared words."
)

# %% [markdown]
# Noise also changes each cosine in a known way. An estimated direction is the true one plus an
# error, $\hat u = u + e$, and the error makes it too long, so cosines come out too *small*. Two
# halves $A$ and $B$ of a list have independent errors, so $\langle \hat u_A, \hat u_B\rangle_M$
# estimates the true squared length. Dividing by those lengths gives the **noise-corrected cosine**.
# It also leaves out the part of an inner product that comes from two lists sharing a word.

# %%
halved = split_halves(
    differences @ spectrum.vectors / np.sqrt(spectrum.values), Folds.of(tokens, separable)
)
pairs = chapter.table("cosines", pairs.assign(corrected=every(halved.cosines)))
corrected = pairs.dropna(subset="corrected")
say(
    f"Over the {len(corrected)} separable pairs that can be corrected, the mean |cos| goes from "
    f"{corrected.causal.abs().mean():.4f} to {corrected.corrected.abs().mean():.4f}. This removes "
    "the shrinkage and not the scatter, which the chapter on power removes as well."
    if len(corrected)
    else "Corrected cosines are unmeasurable: the lists are too short, or their halves disagree."
)

# %% [markdown]
# ## The same concept in the other space
#
# An inner product also carries a direction from one space to the other. The embedding direction
# that represents $W$ is
#
# $$\bar\lambda_W = M \bar\gamma_W,$$
#
# and adding it to $\lambda(x)$ is how E1 will steer the model. Its effect on another concept's
# logit is $\bar\lambda_W^\top \bar\gamma_Z = \langle \bar\gamma_W, \bar\gamma_Z \rangle_M$.
# Orthogonality and clean steering are thus one claim, stated twice.

# %%
chance = np.sqrt(2 / (np.pi * spectrum.rank))
chapter.finish(
    f"Over {len(separable)} separable pairs of {len(word_pairs.names)} concepts, the mean |cos| is "
    f"{means['causal']:.3f} under the causal metric and {means['euclidean']:.3f} under the "
    f"Euclidean one. Random directions in the whitened space would give {chance:.3f}.",
    statistics={
        "vocabulary": vocabulary,
        "width": width,
        "rank": spectrum.rank,
        "condition_number": condition,
        "concepts_given": len(kept),
        "concepts_measured": len(word_pairs.names),
        "unmeasurable": word_pairs.unmeasurable,
        "pairs_kept": kept.pairs_kept.sum(),
        "separable_pairs": len(separable),
        "mean_abs_cos": means,
        "chance_abs_cos": chance,
        "mean_abs_cos_interval": bounds,
        "mean_abs_cos_corrected": corrected.corrected.abs().mean(),
        "controls": {name: np.mean(each) for name, each in values.items()},
        "shrinkage": shrinkage,
    },
)

# %% [markdown]
# ## What this does not show
#
# A pale heatmap does not show that the metric is right: whitening makes unrelated directions nearly
# orthogonal whether or not they mean anything. The next three chapters ask whether the cosines
# belong to the model, or to the sample of tokens (E2a), the choice of $M$ (E2b) or the weighting of
# tokens (E2c).
#
# **Try this.** Multiply `gamma` by a random square matrix and run the cells again. The Euclidean
# heatmap changes, and the causal one does not.
