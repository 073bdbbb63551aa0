# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The sheaf: do local linear maps glue?
#
# Every page of an atlas is flat, and yet the pages cannot be taped into one flat sheet. Being
# linear in each small region is a weak property, which any smooth map has. Being one linear map
# everywhere is a strong one. This is the question of the whole book, and for two models we can put
# it directly: fit a linear map from one to the other in each region, and see whether the maps agree
# where the regions overlap.
#
# > **The paper holds** that there are barriers to gluing, which a sheaf Laplacian should be trained
# > to remove. It infers them from its count of loops, and leaves the training to future work.
# >
# > **If one linear map relates the models,** the local maps will disagree no more than noise makes
# > them, and tying them together will cost nothing.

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

chapter = Chapter("sheaf", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import numpy as np
import pandas as pd

from lrhnb.cache import cached
from lrhnb.figures import sheaf as figures
from lrhnb.geometry.checks import assign_folds, related_rows
from lrhnb.geometry.gluing import (
    UnmeasurableError,
    cross_validate_penalty,
    gluing_test,
    rows_needed,
)
from lrhnb.geometry.shapes import twisted_guest
from lrhnb.geometry.sheaf import build_sheaf
from lrhnb.geometry.sheaf_training import Schedule, train_sheaf
from lrhnb.report.chapter import Claim
from lrhnb.report.display import draw, say, show
from lrhnb.report.token_pair import token_pair

settings = parameters.sheaf
cover = {"patches": settings.patches, "dimension": settings.dimension}

# %% [markdown]
# ## The idea in one dimension
#
# Let each model have a single coordinate. We cover the host's axis with four overlapping *patches*,
# and fit a line in each. Where two patches overlap, each point gets two predictions. The mean
# squared gap between them is the *energy*.

# %%
rng = parameters.rng("one dimension")
x, noise = rng.uniform(-2, 2, (300, 1)), 0.1 * rng.normal(size=(300, 1))
worlds = {"Straight": x + noise, "Bent": x + np.sin(2 * x) + noise}
draw(
    figures.local_lines({name: build_sheaf(x, y, rng, patches=4) for name, y in worlds.items()}),
    alt="Two scatter plots, each with four overlapping fitted lines. On straight data the lines "
    "coincide. On bent data they cross, leaving shaded gaps.",
)

# %% [markdown]
# On the left the four lines are one line, up to noise. On the right each is a fair fit to its own
# patch, but they cannot be joined. The left energy is not exactly zero, and that is why we shall
# need a null.
#
# ## The same thing as a sheaf
#
# A *cellular sheaf* on a graph attaches a vector space, the *stalk*, to each node and each edge,
# and a linear *restriction* from each node's stalk to those of its edges. In ours:
#
# - The nodes are k-means patches of the host's cloud. Each row belongs to its nearest two, and two
#   patches that share rows are joined by an edge.
# - The stalk at a patch $u$ holds the affine maps $W_u$ from the host's leading principal
#   components to the guest's. A choice of one map for every patch is a *section*, $W$.
# - The stalk at an edge holds predictions for the shared rows $X_{uv}$, and restriction is
#   evaluation: $W_u \mapsto X_{uv} W_u$. Each row of $X$ ends in a 1, for the intercept.
#
# The *coboundary* $\delta$ takes a section to its disagreements, and the *Laplacian* is
# $L = \delta^\top \delta$. With $n$ rows in all,
#
# $$(\delta W)_{uv} = \frac{X_{uv}(W_u - W_v)}{\sqrt n}, \qquad
# E(W) = \lVert \delta W \rVert^2 = \operatorname{tr}(W^\top L\, W).$$
#
# It matters that the restrictions come from the data. A tempting alternative gives each patch a
# rotation $R_u$, and each edge the map $R_u^\top R_v$. But around any cycle those cancel to the
# identity, so that sheaf glues by construction, whatever the models do.
#
# We use the two models' own activations, not the fibre product, which has already averaged their
# differences away. The test below needs more rows than the host has features. If the texts are too
# few for that, the rows are tokens at which both models have read the same characters.

# %%
pair = inputs.pair
host, guest, text_of_row, unit = pair.host, pair.guest, range(len(pair.texts)), "pairs"
too_few = len(set(pair.texts)) < rows_needed(host.shape[1], **cover)
if pair.from_models and (too_few or settings.always_tokens):
    host, guest, text_of_row = token_pair(pair, settings.token_rows, parameters.rng("tokens"))
    unit = "aligned tokens"
groups = np.unique(np.array(pair.texts, dtype=object), return_inverse=True)[1][text_of_row]


def test(host, guest, purpose):
    rng = parameters.rng(purpose)
    return cached(gluing_test)(host, guest, rng, groups=groups, nulls=settings.nulls, **cover)


try:
    real = test(host, guest, "gluing")
    say(f"There are {len(host)} {unit}, of widths {host.shape[1]} and {guest.shape[1]}.")
except UnmeasurableError as error:
    real, obstacle = None, f"Gluing is unmeasurable here. {error}"
    say(f"**{obstacle}** The steps below that need the test are skipped.")

# %% [markdown]
# ## The Laplacian and its kernel
#
# $L$ has one block for each pair of patches. Its kernel, called $H^0$, holds the sections with no
# disagreement at all. If the overlaps connect the patches and hold enough rows, these are exactly
# the sections in which every patch has the same map: the global maps. The smallest eigenvalue above
# zero says how cheaply a section can bend away from them.

# %%
if real:
    atlas = real.sheaf
    draw(
        figures.laplacian_and_spectrum(atlas),
        alt="The sheaf Laplacian as a matrix of blocks, and its eigenvalues in rising order, with "
        "the zero eigenvalues in a band.",
    )
    spectrum, (h0, h1), affine = atlas.spectrum(), atlas.cohomology(), atlas.host.dimension + 1
    chapter.table("sheaf_spectrum", pd.DataFrame({"eigenvalue": spectrum}))
    say(
        f"The {settings.patches} patches have {len(atlas.edges)} overlaps. For each output "
        f"coordinate the kernel has dimension {h0}, and a global affine map has {affine} "
        "coefficients. "
        + (
            "So the kernel is the global maps and nothing else. "
            if h0 == affine
            else "So the cover is too loosely joined to see every disagreement: try fewer patches. "
        )
        + f"The next eigenvalue is {spectrum[h0]:.3f}, and H¹ has dimension {h1}."
    )

# %% [markdown]
# The sheaf's $H^1$ is the space of patterns on the edges that are not $\delta W$ for any section.
# It is tempting to call its dimension a number of obstructions. But the guest appears nowhere in
# $\delta$, so that dimension would be the same for a perfect copy of the host and for noise. It
# counts cycles of the cover. The evidence lies in the energy of the section that the data choose.
#
# ## The gluing test
#
# The hypothesis is that $Y = HA + \text{noise}$ for one matrix $A$, where $Y$ holds the guest's
# components and $H$ the host's activations at *full width*, with an intercept.
#
# 1. Fit $A$ by least squares, and keep the residuals $R = Y - HA$.
# 2. In each patch, fit a map to $R$. These are the local corrections that the global map needs, and
#    the statistic is their energy.
# 3. If the hypothesis holds, a row's noise is as likely to have had the opposite sign. So flip
#    signs at random, and repeat steps 1 and 2. The tokens of one text flip together. Because
#    fitting shrinks residuals, they are first scaled back to the size of the noise that left them.
#
# We run it four times. Two guests are made from the real host, so that we know the truth. One is a
# noisy copy, mixed by a random matrix, so a global map holds. In the other, one plane turns as we
# move along the host's first axis, like a twisted ribbon. The third run is a trap: the first guest
# again, but with the host cut to its leading components *before* step 1. The last is the real pair.

# %%
if real:
    rng = parameters.rng("planted guests")
    copy = twisted_guest(host, twist=0, noise=0.5, rng=rng)
    mixed = copy @ rng.normal(size=(host.shape[1], guest.shape[1]))
    tests = {
        "A global map": test(host, mixed, "gluing"),
        "A planted twist": test(host, twisted_guest(host, twist=0.5, noise=0.5, rng=rng), "gluing"),
        "A global map, host cut first": test(atlas.host.transform(host), mixed, "gluing"),
        "The two models": real,
    }
    draw(
        figures.gluing_tests(tests, settings.level),
        alt="For three planted cases and the two models, the energy as a multiple of the null's "
        "mean, with the sign flips in grey. A band marks the values that reject one global map.",
        headline=True,
    )
    outcomes = pd.DataFrame(
        {"case": name, "energy_ratio": result.energy_ratio, "p_value": result.p_value}
        for name, result in tests.items()
    )
    outcomes = outcomes.assign(
        needs=f"< {settings.level:g}", rejected=outcomes.p_value < settings.level
    )
    show(chapter.table("gluing_tests", outcomes))

# %% [markdown]
# Why is cutting first a trap? The dropped components still act on the guest. They are uncorrelated
# with the kept ones over the whole cloud, but not within a cluster, so each patch absorbs them into
# a different slope. A perfectly linear map can then fail to glue.

# %%
if real:
    rejected = real.p_value < settings.level
    finding = (
        f"The local maps disagree {real.energy_ratio:.2f} times as much as under one global linear "
        f"map (p = {real.p_value:.2g}), so that map is {'' if rejected else 'not '}rejected at "
        f"{settings.level:g}."
    )
    say(
        f"{finding} For scale, the planted twist gives {outcomes.energy_ratio[1]:.2f}, and the "
        f"global map leaves {real.residual_share:.1%} of the variance of the guest's components "
        "unexplained on the rows that it was fitted to."
    )

# %% [markdown]
# The cover was a choice, and k-means makes another from another start. A verdict that changes with
# it is a weak one, so we repeat the test. These repeats share their rows, and are not independent
# evidence.

# %%
if real:
    repeats = [real, *(test(host, guest, f"cover {n}") for n in range(1, settings.covers))]
    covers = pd.DataFrame(
        {"cover": n, "energy_ratio": result.energy_ratio, "p_value": result.p_value}
        for n, result in enumerate(repeats)
    )
    show(chapter.table("gluing_covers", covers))
    rejecting = int((covers.p_value < settings.level).sum())
    robustness = (
        f"Over {len(covers)} covers the ratio runs from {covers.energy_ratio.min():.2f} to "
        f"{covers.energy_ratio.max():.2f}, and the map is rejected in {rejecting}."
    )
    say(robustness)

# %% [markdown]
# ## Where the disagreement sits
#
# The energy is a sum over overlaps, and a mean over rows, so it can be traced to both. Small
# overlaps and outlying rows are noisy under any hypothesis. Each overlap is therefore compared with
# its own sign flips, and its p-value allows for our having looked at all of them.

# %%
if real:
    draw(
        figures.obstruction_map(real),
        alt="Left: the rows over the host's first two components, coloured by how much their two "
        "patches disagree, with the patches numbered. Right: each overlap's energy beside its "
        "null.",
    )
    overlaps = pd.DataFrame(atlas.edges, columns=["patch_u", "patch_v"]).assign(
        rows=np.unique(atlas.sample.patches, axis=0, return_counts=True)[1],
        energy=real.edge_energies,
        null_mean=real.null_edges.mean(axis=0),
        p_value=real.edge_p_values,
    )
    show(chapter.table("sheaf_overlaps", overlaps), fold="The numbers behind the figure")
    say(
        f"{(overlaps.p_value < settings.level).sum()} of the {len(overlaps)} overlaps stand out on "
        "their own. These are the rows whose two patches disagree most."
    )
    worst = np.argsort(-real.row_energies)[:5]
    rows = pd.DataFrame({"row": worst, "disagreement": real.row_energies[worst]})
    rows["text"] = [pair.texts[text_of_row[row]] for row in worst]
    show(chapter.table("sheaf_rows", rows))

# %% [markdown]
# ## How tightly should we glue?
#
# A test says whether an effect exists, and not whether it matters. So we put the energy to work as
# a penalty, and fit the maps to the guest's components themselves:
#
# $$\min_W\ \frac1n \sum_u \lVert X_u W_u - Y_u \rVert^2 + \lambda\, E(W).$$
#
# At $\lambda = 0$ each patch is on its own, and as $\lambda \to \infty$ they become one map.
# Cross-validation chooses between them, with the components and the cover refitted in each fold.
# These maps see only the leading components, so the trap above applies. The grey curve, from the
# guest for which a global map holds, shows how much gain truncation alone can give.

# %%
if real:
    curve, null_curve = (
        cached(cross_validate_penalty)(
            host, side, parameters.rng("penalty"), groups=groups, **cover
        )
        for side in (guest, mixed)
    )
    draw(
        figures.penalty_curves(curve, null_curve),
        alt="Held-out error against the penalty, relative to the single map, for the two models "
        "and in grey for a guest that is a global linear map of the host.",
    )
    errors = pd.DataFrame(
        {"error": curve.errors.mean(axis=0), "error_global_guest": null_curve.errors.mean(axis=0)},
        pd.Index([f"{penalty:g}" for penalty in curve.penalties], name="penalty"),
    )
    show(chapter.table("sheaf_penalty", errors.reset_index()), fold="The numbers behind the figure")
    gain, null_gain = 1 - errors.min() / errors.iloc[-1]
    say(
        f"The best penalty is {curve.best:g}. It lowers the single map's held-out error by "
        f"{gain:.1%}. Where a global map is known to hold, the same search gains {null_gain:.1%}."
    )

# %% [markdown]
# ## Training the maps end to end
#
# The paper proposes two things for future work: to train with the Laplacian as a regulariser while
# watching the rank of $H^1$ descend, and to use a contrastive loss in tangent spaces. We do both.
#
# A patch's *tangent space* is spanned by the leading principal directions $P_u$ of its guest rows.
# Within it, the prediction for row $i$ must pick its own target out of all those in the patch:
#
# $$\ell_{ui} = -\log \frac{e^{-s_{ii}/\tau}}{\sum_{j \in u} e^{-s_{ij}/\tau}},
# \qquad s_{ij} = \lVert (x_i W_u - y_j)\, P_u \rVert^2.$$
#
# We minimise $\frac{\tau}{n} \sum \ell_{ui} + \lambda\, E(W)$ by gradient descent in torch,
# starting from the least-squares maps. The temperature $\tau$ is twice the variance of the global
# map's errors. One fifth of the rows is held out from everything, the cover included, and all three
# curves are measured on it. Retrieval asks whether the held-out target nearest to a prediction is
# the right one. The sheaf's own $H^1$ cannot move, as we saw, so we follow the paper's: the number
# of persistent loops among the midpoints of predictions and targets.

# %%
if real:
    rng = parameters.rng("training split")
    held = assign_folds(related_rows(host, guest, groups=groups), 5, rng) == 0
    trained = cached(build_sheaf)(host[~held], guest[~held], rng, **cover)
    held_out = trained.locate(host[held], guest[held])
    penalties = {
        "No penalty": 0,
        f"λ = {settings.penalty:g}": settings.penalty,
        "Single map": np.inf,
    }
    schedule = Schedule(settings.steps, settings.learning_rate, settings.tangent)
    runs = {
        name: cached(train_sheaf)(trained, held_out, penalty, parameters.rng("training"), schedule)
        for name, penalty in penalties.items()
    }
    draw(
        figures.training_curves(runs),
        alt="Held-out sheaf energy, number of H1 bars and retrieval through training, with no "
        "penalty, with the sheaf penalty, and in grey for a single global map.",
    )
    course = pd.concat(
        pd.DataFrame({"maps": name, "step": run.steps, "energy": run.energy.round(12)}).assign(
            h1_bars=run.h1_bars, retrieval=run.retrieval
        )
        for name, run in runs.items()
    )
    show(chapter.table("sheaf_training", course), fold="The numbers behind the figure")

# %%
if real:
    free, glued, single = runs.values()
    advantage = glued.retrieved[-1].astype(float) - single.retrieved[-1]
    say(
        f"With the penalty, the energy goes from {glued.energy[0]:.3f} to {glued.energy[-1]:.3f}, "
        f"and the number of H¹ bars from {glued.h1_bars[0]} to {glued.h1_bars[-1]}. Without it "
        f"they end at {free.energy[-1]:.3f} and {free.h1_bars[-1]}. The single map, which glues "
        f"perfectly, has {single.h1_bars[-1]} bars.\n\nRetrieval among {len(advantage)} held-out "
        f"rows ends at {free.retrieval[-1]:.2f} with no penalty, {glued.retrieval[-1]:.2f} with "
        f"it, and {single.retrieval[-1]:.2f} for the single map. The last two differ by "
        f"{abs(advantage.mean()):.3f}, with a standard error of "
        f"{advantage.std(ddof=1) / np.sqrt(len(advantage)):.3f}."
    )

# %% [markdown]
# A penalty on the energy lowers the energy: that much is arithmetic. The informative comparisons
# are the other two. If the bars were barriers to gluing, the single map would have none. And if
# local maps held something that a global one misses, they would retrieve better.
#
# ## The result

# %%
statistics = {"energy_ratio": None, "p_value": None, "rows": len(host), "unit": unit}
if real:
    summary = f"{finding} {robustness}"
    by_recipe = f"{glued.h1_bars[0]} to {glued.h1_bars[-1]} H¹ bars under the sheaf penalty"
    on_noise = f"energy {outcomes.energy_ratio[0]:.2f} × null under a planted global map"
    controlled = f"energy {real.energy_ratio:.2f} × null (p = {real.p_value:.2g})"
    controlled += f"; rejected in {rejecting} of {len(covers)} covers"
    statistics |= {
        "energy_ratio": real.energy_ratio,
        "p_value": real.p_value,
        "level": settings.level,
        "global_map_rejected": rejected,
        "covers": len(covers),
        "covers_rejecting": rejecting,
        "h0_dimension": h0,
        "h1_dimension": h1,
        "held_out_gain": gain,
        "held_out_gain_global_guest": null_gain,
        "retrieval_no_penalty": free.retrieval[-1],
        "retrieval_penalty": glued.retrieval[-1],
        "retrieval_single_map": single.retrieval[-1],
    }
else:
    summary, by_recipe, on_noise, controlled = obstacle, *["unmeasurable"] * 3
claim = Claim(
    "Local maps do not glue",
    paper="inferred from H¹ = 52; not measured",
    recipe=by_recipe,
    noise=on_noise,
    controlled=controlled,
)
chapter.finish(summary, statistics, claims=[claim])

# %% [markdown]
# ## What this does not show
#
# A rejection says that the guest's leading components are not one affine function of the host's
# activations. It does not say that the obstruction is topological: a gentle bend fails to glue too.
# So can two noisy linear views of the same clustered concepts, because the best guess of one from
# the other then depends on the cluster. With enough rows any such departure is detected, so read
# the held-out gain beside the p-value. A failure to reject, in turn, speaks only for this cover,
# these layers and these texts.
#
# **Try this.** Halve the planted twist until the test loses it. That tells you how large an
# obstruction could have gone unseen in your data. Then set `sheaf.always_tokens`: with barely more
# rows than features, the global map absorbs most of any bend, and tokens give many more rows.
