# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Alignment: do two models share a geometry?
#
# Two models read the same sentence. One holds it as a vector of, say, 768 numbers and the other
# as a vector of 576, and no coordinate of the first means anything in the second. If both have
# nevertheless learnt the same geometry, then the two *clouds* of sentences have the same shape,
# and a rotation should lay one on the other. If each has a private geometry, no rotation will
# help with a sentence that it was not fitted on.
#
# > **The paper** (Zhang, 2026, sections 2.1, 2.2 and 4.2) aligns Qwen2.5-32B with a Gemma model
# > on 1080 texts. It reports a similarity, CKA, of 0.9056 against a threshold of 0.7. It finds
# > that 241 texts, or 22.3%, lie on a common submanifold, against an expected 15% to 40%.
#
# We build each of its steps, and use them three times: as printed, then on data with nothing in
# it, then with controls. We have neither the paper's code nor its texts, so we can show what a
# figure *can* arise from, and never what caused the paper's own.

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
from lrhnb.report.chapter import Chapter, Claim

chapter = Chapter("alignment", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
from dataclasses import replace

import numpy as np
import pandas as pd

from lrhnb.cache import cached
from lrhnb.figures import alignment as figures
from lrhnb.geometry.alignment import Recipe, fit_alignment
from lrhnb.geometry.fibre import printed_recipe, shuffled
from lrhnb.geometry.layer_map import choose_layers, layer_map
from lrhnb.geometry.mask import cross_fit
from lrhnb.geometry.pca import standardised
from lrhnb.geometry.similarity import MEASURES, calibrate, cka, cka_debiased
from lrhnb.geometry.transport import transport_plan
from lrhnb.report import alignment_tables as tables
from lrhnb.report.alignment_tables import runs_where
from lrhnb.report.display import draw, say, show
from lrhnb.report.markup import quoted

# %% [markdown]
# ## Two views of the same texts
#
# Call the models the **host** and the **guest**. Each reads every text, and we average its
# hidden states over the tokens. That gives two matrices, $X$ and $Y$, with one row for each text.
# Unless `alignment.sites` says otherwise we read the middle of each model, a choice that looks at
# no text and so cannot flatter any score.

# %%
pair, settings = inputs.pair, parameters.alignment
host, guest = pair.host, pair.guest
rows = len(host)

# %%
if pair.from_models:
    sources = [
        f"{quoted(handle.name)} at `{site}`"
        for handle, site in zip(pair.models, pair.sites, strict=True)
    ]
else:
    sources = ["the first file of `activations`", "the second"]
say(
    f"The host is {sources[0]}, of width {host.shape[1]}. The guest is {sources[1]}, of width "
    f"{guest.shape[1]}. There are {rows} rows."
)
if pair.from_models and parameters.texts == "bundled":
    say("The texts are one-sentence explanations from 24 fields, written by a language model.")

# %% [markdown]
# Even the average needs care. Most transformers park an enormous vector at the first position,
# where attention heads rest when they have nothing to look at. It hardly depends on the text. A
# mean over $T$ tokens contains it with weight $1/T$, so that mean is largely a measurement of
# *length*, and any two models agree about length. Our controlled mean leaves out position 0, and
# any token whose norm is over ten times its text's median.

# %%
if pair.from_models:
    draw(
        figures.length_figure(pair.lengths, pair.plain[0], host),
        "The norm of each text's mean state against its length, with and without the first token.",
    )
    plain_r, controlled_r = (
        cka(means, 1 / pair.lengths[:, None]) if np.ptp(pair.lengths) else 0.0
        for means in (pair.plain[0], host)
    )
    say(
        "By CKA, the similarity from 0 to 1 that the next section defines, the host's plain means "
        f"and the single number 1/length score {plain_r:.2f}. The controlled means and 1/length "
        f"score {controlled_r:.2f}."
    )
else:
    say("These arrays came already pooled, so we cannot tell whether they hold that vector.")

# %% [markdown]
# ## The paper's recipe
#
# **Similarity.** Centre the columns of $X$ and $Y$. The matrices $XX^\top$ and $YY^\top$ hold the
# inner product of every text with every other, so they have the same shape whatever the widths.
# Centred kernel alignment is the cosine between them:
#
# $$\operatorname{CKA}(X, Y) = \frac{\langle XX^\top, YY^\top\rangle}
#   {\lVert XX^\top\rVert \, \lVert YY^\top\rVert}.$$
#
# **The maps.** Reduce each side to its first $d$ principal components and scale it to unit size.
# Then solve the *orthogonal Procrustes* problem: find the rotation $R$ that minimises
# $\lVert X - YR\rVert$. One singular value decomposition does it. This gives two affine maps,
# $\Phi_\text{host}$ and $\Phi_\text{guest}$, into one space of dimension $d$.
#
# **The plan.** Forget which row goes with which. Put a mass $1/n$ on each of the host's $n$
# points, and carry it to the guest's points as cheaply as possible. The cost $C_{ij}$ is one minus
# the cosine of host point $i$ and guest point $j$, over the median cost. Sinkhorn's algorithm finds
#
# $$\pi = \arg\min_\pi \sum_{ij} \pi_{ij} C_{ij} + \varepsilon \sum_{ij} \pi_{ij} \log \pi_{ij}
#   \quad\text{with all row and column sums } 1/n,$$
#
# where $\varepsilon$ blurs the answer. If the alignment is right, each text's mass goes to the
# same text, and $\pi$ is diagonal.
#
# **The mask.** Keep the texts whose diagonal mass $\pi_{ii}$ is large. The paper does not say how
# large. We take "above the mean" for its recipe.

# %%
X, Y = pair.plain
phi = fit_alignment(X, Y, Recipe(settings.dimension, normalise=False))
plan = transport_plan(*phi.transform(X, Y), settings.epsilon, iterations=settings.iterations)
confident = plan.diagonal() > plan.diagonal().mean()
say(f"CKA is {cka(X, Y):.3f}, and {confident.sum()} of the {rows} texts are confident.")

# %% [markdown]
# ## The same recipe on nothing
#
# Those two numbers mean something only if unrelated data would give other ones. So we feed the
# recipe data in which we know what is shared.
#
# | Run | What it is | What the two sides share |
# |---|---|---|
# | shuffled | The real rows, with the guest's dealt to the wrong texts | Nothing |
# | noise | Independent Gaussians of the same shapes | Nothing |
# | wide noise | The same at the paper's size: 1080 rows, widths 5120 and 4608 | Nothing |
# | length only | Shuffled among texts of the same length | The length |
# | lexical | No network: each tokenizer with its own random embeddings, averaged | The words |

# %%
rng = parameters.rng("controls")
noise = rng.standard_normal(host.shape), rng.standard_normal(guest.shape)
wide_noise = rng.standard_normal((1080, 5120)), rng.standard_normal((1080, 4608))
runs = {"real": (X, Y), "shuffled": (X, shuffled(Y, rng)), "noise": noise, "wide noise": wide_noise}
if pair.from_models:
    runs |= {"length only": (X, shuffled(Y, rng, within=pair.lengths)), "lexical": pair.lexical}
as_printed = {
    run: cached(printed_recipe)(*arrays, settings.dimension, pair.rule)
    for run, arrays in runs.items()
}

# %%
printed = chapter.table("alignment_printed", tables.printed_table(as_printed)).set_index("run")
show(printed)
say(
    f"The paper's threshold for CKA is met by {runs_where(printed.cka_met)}. Its range for the "
    f"confident share is met by {runs_where(printed.share_met)}. The plan matches "
    f"{printed.matched['noise']:.0%} of pure noise to its own row, and the mask keeps "
    f"{printed.share['noise']:.0%} of it."
)

# %% [markdown]
# Here `cka` compares the arrays at full width and `cka_common` compares their images in the common
# space. `matched` is the share of rows that send most mass to their own partner, and `share` is
# what the mask keeps. Three separate things can inflate them.
#
# 1. **CKA rewards width.** In many dimensions, unrelated points are nearly orthogonal. Both
#    $XX^\top$ and $YY^\top$ are then nearly the identity, and so nearly each other. For $n$ rows of
#    noise of width $w$, CKA is about $w/(w+n)$.
# 2. **A rotation can memorise.** It has $d(d-1)/2$ free parameters: 130,816 when $d = 512$. That is
#    enough to bring a thousand random points close to any partners that we name.
# 3. **Something is always above the mean.** A relative cut keeps a share of any data. That share
#    describes the skew of the masses, and says nothing of whether they are large.
#
# ## The controlled version
#
# ### A metric that knows what the model uses
#
# Principal components keep the directions of largest variance, but a direction can vary a great
# deal and have no effect on the model. The paper proposes to measure length by effect. Let $g$ be
# the gradient, with respect to a hidden state $h$, of the log probability of tokens drawn from the
# model's own predictions. The **Fisher information** $F$ is the mean of $gg^\top$. A small step
# $\delta$ changes the predictions by a Kullback–Leibler divergence of about
# $\tfrac12\delta^\top F\delta$. With $\Sigma$ the covariance of the rows, the metric is
#
# $$G = F + \lambda\Sigma + \epsilon I,$$
#
# and we take the principal components of $hG^{1/2}$. The terms have different units: double $h$,
# and $\Sigma$ grows fourfold while $F$ shrinks fourfold. So we standardise each feature, and divide
# each term by its trace. Where there is no model to differentiate, the identity stands in for $F$.
#
# ### Scores from rows that the maps never saw
#
# Split the rows into folds. For each fold, fit *everything* on the other folds: the
# standardisation, $G$, the components and the rotation. Then map the held-out rows. **Retrieval**
# is the share of them whose nearest guest point, among the fold's, is the right one. A rotation
# that has only memorised now scores at chance.
#
# ### A mask that can be empty
#
# The plan of a fold contains its own null: every off-diagonal entry is the mass of a pair that is
# known to be wrong. The p-value of pair $i$ is the share of those entries that reach $\pi_{ii}$.
# One subtlety remains. True pairs use up their own rows and columns, which pushes the remaining
# mass onto the remaining pairs, right or wrong. So we rank the pair's cosine in the same way, and
# take the larger of the two p-values. The Benjamini–Hochberg procedure then keeps as many pairs
# as it can while the expected share of false ones stays under `false_discovery_rate`.


# %%
def held_out(host, guest, recipe=pair.recipe, gradients=None):
    folds = parameters.rng("folds")
    return cached(cross_fit)(
        host, guest, folds, recipe, pair.rule, gradients=gradients, groups=pair.texts
    )


runs = {"real": (host, guest), "shuffled": (host, shuffled(guest, rng)), "noise": noise}
scores = {
    "real": pair.fibre.held_out,  # held_out(host, guest, gradients=pair.gradients), kept for later
    "shuffled": held_out(*runs["shuffled"], gradients=pair.gradients),
    "noise": held_out(*noise),
}
if pair.from_models:
    runs["lexical"], scores["lexical"] = pair.lexical, held_out(*pair.lexical)

# %%
draw(
    figures.plans_figure({run: scores[run] for run in ("real", "shuffled")}),
    "The transport plan of one held-out fold, for the real pairs and for shuffled pairs.",
)
on_diagonal = {run: score.plan.trace() for run, score in scores.items()}
say(
    f"In this fold of {len(scores['real'].plan)} rows, the diagonal holds "
    f"{on_diagonal['real']:.1%} of the real plan's mass and {on_diagonal['shuffled']:.1%} of the "
    f"shuffled plan's. An even spread would put {1 / len(scores['real'].plan):.1%} there."
)

# %% [markdown]
# The width effect in CKA comes from the diagonals of $XX^\top$ and $YY^\top$, where each text is
# compared with itself. **Debiased CKA** leaves them out and centres what remains, so that
# unrelated arrays of any width score about zero. With that, all three controls are in place.

# %%
controlled = chapter.table("alignment_controlled", tables.controlled_table(runs, scores)).set_index(
    "run"
)
draw(
    figures.recipes_figure(printed, controlled),
    "CKA, matching and the share kept, for real and control data. The top row follows the paper's "
    "recipe, with its thresholds as bands. The bottom row uses the controls.",
    headline=True,
)
show(controlled)

# %%
real = scores["real"]
say(
    f"Held-out retrieval is {real.retrieval:.1%} for the real pairs, "
    f"{scores['shuffled'].retrieval:.1%} for shuffled pairs and {scores['noise'].retrieval:.1%} "
    f"for noise, where chance is {real.chance:.1%}. The mask keeps {real.kept.sum()}, "
    f"{scores['shuffled'].kept.sum()} and {scores['noise'].kept.sum()} of {rows}. "
    f"With controls, the paper's threshold for CKA is met by {runs_where(controlled.cka_met)}, "
    f"and its range for the share by {runs_where(controlled.share_met)}."
)

# %% [markdown]
# A calibrated mask has no reason to land between 15% and 40%. It should keep every pair when the
# models agree on every text, and none when they agree on none.
#
# ## How much of this is just the words?
#
# Beating shuffled pairs is a low bar. Two texts with words in common have similar means under
# *any* embedding, even a random one, so two models that know nothing can still be aligned. That is
# the lexical run. Retrieval near 100% leaves no room to tell it from the real one, so we also make
# the task harder by shrinking the common space. And we vary $\lambda$, both in our normalised
# metric and in the raw sum that the paper prints. The two panels have different vertical scales.


# %%
def retrieval(arrays, gradients=None, **changes):
    return held_out(*arrays, replace(pair.recipe, **changes), gradients).retrieval


forms = {"normalised": {}, "raw": {"normalise": False, "ridge": 1e-6}}
by_weight = pd.DataFrame(
    {
        form: {
            weight: retrieval(runs["real"], pair.gradients, covariance_weight=weight, **changes)
            for weight in sorted(settings.weight_grid)
        }
        for form, changes in forms.items()
    }
).rename_axis("covariance_weight")

# %%
full = pair.fibre.alignment.dimension
smaller = sorted(d for d in settings.dimension_grid if d < full)
by_dimension = pd.DataFrame(
    {
        run: {d: retrieval(runs[run], gradients, dimension=d) for d in smaller}
        | {full: scores[run].retrieval}
        for run, gradients in (("real", pair.gradients), ("lexical", None))
        if run in runs
    }
).rename_axis("dimension")

# %%
draw(
    figures.retrieval_figure(by_weight, by_dimension, real.chance),
    "Held-out retrieval against the weight λ, and against the dimension of the common space.",
)
show(chapter.table("alignment_by_weight", by_weight.reset_index()), fold="Retrieval against λ")
show(
    chapter.table("alignment_by_dimension", by_dimension.reset_index()),
    fold="Retrieval against the dimension",
)
say(
    f"Across these λ, retrieval lies between {by_weight.normalised.min():.1%} and "
    f"{by_weight.normalised.max():.1%} with the normalised metric, and between "
    f"{by_weight.raw.min():.1%} and {by_weight.raw.max():.1%} with the raw one."
)
if pair.from_models:
    widest = (by_dimension.real - by_dimension.lexical).abs().idxmax()
    say(
        f"In {full} dimensions, the words alone retrieve {scores['lexical'].retrieval:.1%}, "
        f"against the models' {real.retrieval:.1%}. The two differ most in {widest} dimensions: "
        f"{by_dimension.lexical[widest]:.1%} against {by_dimension.real[widest]:.1%}."
    )
else:
    say("The lexical run needs the two tokenizers, so it is left out for arrays from files.")

# %% [markdown]
# Equal scores need not mean equal geometry. Retrieval only asks that both sides tell the texts
# apart *in the same way*, and a list of words is one such way. If it were the models' way, each
# model would resemble the lexical run about as much as it resembles the other model.

# %%
if pair.from_models:
    host_words, guest_words = (
        cka_debiased(standardised(states), standardised(words))
        for states, words in zip(runs["real"], runs["lexical"], strict=True)
    )
    say(
        f"Debiased CKA is {controlled.cka_debiased['real']:.2f} between the two models, and "
        f"{controlled.cka_debiased['lexical']:.2f} between the two lexical sides. Between each "
        f"model and its own lexical side it is {host_words:.2f} and {guest_words:.2f}."
    )

# %% [markdown]
# ## Six ways to say "similar"
#
# CKA is dominated by the directions of largest variance. Other measures ask other questions, and
# none of them needs a fitted map.
#
# | Measure | Asks |
# |---|---|
# | `cka`, `cka_debiased` | Do the same pairs of texts have large inner products? |
# | `mutual_knn` | What share of a text's $k$ nearest neighbours is the same on both sides? |
# | `cknna` | Do the similarities agree among those shared neighbours? |
# | `procrustes_distance` | How far apart are the clouds after the best rotation? Lower is closer. |
# | `relative` | Described by its cosines to the other texts, is a text the same on both sides? |
#
# A bare value cannot be read, because each measure has its own floor, which moves with the number
# of rows and the width. So we pair the rows at random many times and measure again. The p-value is
# the share of pairings, the true one included, that look at least as similar.

# %%
sample = np.sort(parameters.rng("sample").permutation(rows)[: settings.similarity_rows])
sampled = [standardised(side[sample]) for side in (host, guest)]
options = {"permutations": settings.permutations, "neighbours": settings.neighbours}
measures = {
    measure: cached(calibrate)(*sampled, measure, parameters.rng("pairings"), **options)
    for measure in MEASURES
}

# %%
similarities = chapter.table("alignment_similarity", tables.similarity_table(measures))
show(similarities)
say(
    f"On {len(sample)} rows, {(similarities.p_value <= 0.05).sum()} of the {len(measures)} "
    f"measures beat their null at the 5% level. With {settings.permutations} random pairings, no "
    f"p-value can be below {1 / (settings.permutations + 1):.3g}."
)

# %% [markdown]
# ## Would other layers agree more?
#
# It is tempting to compare every layer with every layer and report the best. But the largest of
# several hundred noisy numbers is large even when each is zero on average. There are two honest
# ways to pay for the search. We can compare the best value with the best value of each *shuffled*
# map. Or we can search on half of the texts and score the winner on the other half. We do both,
# and neither changes the layers that the rest of the book uses.

# %%
layer_statistics = {}
if pair.from_models:
    stacks = [layers[:, sample] for layers in pair.layers]
    layers = cached(layer_map)(*stacks, parameters.rng("pairings"), standardise=True, **options)
    search = cached(choose_layers)(*stacks, parameters.rng("halves"), standardise=True)
    draw(
        figures.layer_map_figure(layers, pair.depths, search.layers),
        "Debiased CKA between each layer of the host and each layer of the guest.",
    )
    chapter.table("alignment_layers", tables.layer_table(layers))
    best = layers.maximum
    say(
        f"The largest of the {layers.values.size} values is {best.value:.3f}. The largest value of "
        f"a shuffled map stays under {best.threshold():.3f} in 95% of shuffles, and "
        f"p = {best.p_value:.3g}. The search picks the host after {search.layers[0]} blocks and "
        f"the guest after {search.layers[1]}. On the other half they score {search.score:.3f}, and "
        f"the layers that we use score {search.held_out[tuple(pair.depths)]:.3f}."
    )
    layer_statistics = {"layer_maximum": best.value, "layer_maximum_p_value": best.p_value}
else:
    say("Each file holds one layer, so there is no map to draw.")

# %% [markdown]
# ## The fibre product
#
# The paper defines the common submanifold as the pairs of states that the two maps send to the
# same point:
#
# $$M = \{(h_\text{host}, h_\text{guest}) :
#   \Phi_\text{host}(h_\text{host}) = \Phi_\text{guest}(h_\text{guest})\}.$$
#
# No real pair satisfies that exactly, so we project. Take the midpoint $z$ of the two images, and
# carry it back into each model with $\Phi^\dagger$, the pseudoinverse in the metric $G$:
#
# $$z = \tfrac12\big(\Phi_\text{host}(h_\text{host}) + \Phi_\text{guest}(h_\text{guest})\big),
#   \qquad \operatorname{Proj}(h_\text{host}, h_\text{guest}) =
#   \big(\Phi_\text{host}^\dagger(z),\ \Phi_\text{guest}^\dagger(z)\big).$$
#
# Each fold had its own axes, so their coordinates cannot be stacked. The folds decide *which* rows
# to keep, and one last fit on all the rows decides *where* they lie.

# %%
phi = pair.fibre.alignment
z = (phi.host.transform(host) + phi.guest.transform(guest)) / 2
projected = phi.host.inverse(z), phi.guest.inverse(z)
assert np.allclose(phi.transform(*projected), z, atol=1e-5)  # both images are now z

# %%
if len(pair.fibre.kept):
    say(
        f"The next two chapters study the cloud of z for the {len(pair.fibre.kept)} kept rows, in "
        f"{phi.dimension} dimensions. `phi.save(path)` stores the maps for use on new rows."
    )
else:
    say("The mask is empty: **no common submanifold was found**, and later chapters will say so.")

# %% [markdown]
# Since both maps are affine, $M$ itself is a flat subspace, and it exists for any two maps. Any
# curvature or loop that later chapters find belongs to the cloud of texts within it.
#
# Which texts do the two models place most alike, and least? We rank them by the cosine between
# their two held-out images. `mistaken_for` names the guest's text that lay nearest, if it was
# not the right one.

# %%
mask = chapter.table("mask", tables.mask_table(real))
agreement = tables.agreement_table(real, pair.texts, pair.labels)
show(agreement.head(5))
show(agreement.tail(5))

# %% [markdown]
# ## What this does not show
#
# - **Agreement on average is not one geometry everywhere.** A single rotation can retrieve every
#   text and still be wrong, in a different way, in each region. The chapter on sheaves tests that.
# - **Shared structure is not shared understanding.** The models read the same words, and they were
#   trained on overlapping text. The lexical run shows how far the words alone go.
# - **Retrieval depends on the rivals.** It is easier among few texts, or varied ones, than among
#   many near paraphrases. Compare it only between runs on the same texts.
# - **The p-values take texts to be exchangeable.** Exact repeats are handled. Texts that share a
#   template are related in a way that both models will see.
#
# **Try this.** Run the chapter with `--set "alignment.sites=[layer_0, layer_0]"`, which reads the
# token embeddings before any block has run. How much of the agreement was there from the start?

# %%
result = controlled.loc["real"]
length = f"; {printed.cka['length only']:.2f} from length alone" if pair.from_models else ""
found = "" if real.kept.any() else " No common submanifold was found."
words = f", and the words alone give {scores['lexical'].retrieval:.1%}" if pair.from_models else ""
chapter.finish(
    f"Held-out retrieval between the two models is {real.retrieval:.1%}, where chance is "
    f"{real.chance:.1%}{words}. Debiased CKA is {result.cka_debiased:.2f}. The mask keeps "
    f"{real.kept.sum()} of {rows} pairs, and {scores['shuffled'].kept.sum()} when they are "
    f"shuffled.{found}",
    {
        "cka": result.cka,
        "cka_debiased": result.cka_debiased,
        "retrieval": real.retrieval,
        "kept": real.kept.sum(),
        "rows": rows,
        "dimension": phi.dimension,
        "chance": real.chance,
        "cka_printed": printed.cka["real"],
        "kept_printed": confident.sum(),
        **{f"retrieval_{run}": scores[run].retrieval for run in scores if run != "real"},
        **{f"kept_{run}": scores[run].kept.sum() for run in scores if run != "real"},
        **layer_statistics,
    },
    claims=[
        Claim(
            "The two models are structurally alike (CKA)",
            paper="0.9056, over 0.7",
            recipe=f"{printed.cka['real']:.2f}",
            noise=f"{printed.cka['noise']:.2f}; "
            f"{printed.cka['wide noise']:.2f} at the paper's size{length}",
            controlled=f"{result.cka_debiased:.2f} debiased, "
            f"p = {measures['cka_debiased'].p_value:.3g}",
        ),
        Claim(
            "Some texts lie on a common submanifold",
            paper="22.3%, within 15% to 40%",
            recipe=f"{printed.share['real']:.1%}",
            noise=f"{printed.share['noise']:.1%}",
            controlled=f"{result.share:.1%}; {controlled.share['noise']:.1%} of noise",
        ),
    ],
)
