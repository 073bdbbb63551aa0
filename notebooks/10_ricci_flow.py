# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Curvature and Ricci flow: what shape is the common space?
#
# The chapter on alignment left us a cloud: one point for each text on which the two models agree.
# The paper treats that cloud as a curved space. It measures the curvature at every point, smooths
# the most curved places with a flow, and later lets curvature decide when one model should consult
# the other. So we need to know what the curvature of a finite cloud is, and what it looks like when
# the cloud has no structure at all.
#
# > **The paper reports** a curvature of 1.0000 at every point, with variance 0.0000, and reads it
# > as a flat, highly connected substrate that the two models share.
# >
# > **If the cloud has no shape of its own,** it will have the curvature of a Gaussian cloud with
# > the same covariance.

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

chapter = Chapter("ricci_flow", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import warnings

import numpy as np
import ot
import pandas as pd
from scipy.sparse.csgraph import dijkstra
from scipy.stats import wasserstein_distance

from lrhnb.cache import cached
from lrhnb.figures import ricci_flow as figures
from lrhnb.geometry.checks import distinct_rows
from lrhnb.geometry.curvature import curvature, forman, lin_lu_yau, ollivier, twin_curvatures
from lrhnb.geometry.embedding import shared_umap
from lrhnb.geometry.flow import run_flow
from lrhnb.geometry.graph import neighbour_graph
from lrhnb.geometry.shapes import gaussian_twin, sphere, torus
from lrhnb.geometry.textbook_graphs import textbook_graphs
from lrhnb.report.chapter import Claim
from lrhnb.report.display import draw, say, show

settings = parameters.ricci_flow
k = settings.neighbours

# %% [markdown]
# ## Curvature without calculus
#
# Stand at two nearby places $i$ and $j$, and draw a small disc around each. On a plane, one disc
# slides onto the other with every grain of it travelling the distance $d(i, j)$. On a sphere,
# parallel paths converge, so the average grain travels less. On a saddle they diverge, and it
# travels more. That difference is Ricci curvature, and Ollivier saw that it needs no derivatives,
# only distances.
#
# On a graph, the disc around $i$ is $m_i$, a unit of mass spread evenly over the neighbours of $i$.
# The distance $d$ is the length of the shortest path. The earth mover's distance $W_1(m_i, m_j)$ is
# the least total of mass times distance that turns one pile into the other. The curvature of an
# edge is then
#
# $$\kappa(i, j) = 1 - \frac{W_1(m_i, m_j)}{d(i, j)}.$$
#
# It is positive when the neighbourhoods are closer than their centres, zero when they are just as
# far, and negative when they are farther. Here are four edges that you can work out by hand.

# %%
examples = textbook_graphs()
draw(
    figures.transport_problems(examples),
    alt="A complete graph, a cycle, a grid and a tree. In each, one edge from i to j is bold, the "
    "neighbours of i are blue and those of j orange. Only in the complete graph do they coincide.",
)

# %% [markdown]
# In the complete graph on six nodes, four fifths of the mass is already in place, and the last
# fifth moves one step: $\kappa = 4/5$. On the cycle and the grid, the whole pile slides one step:
# $\kappa = 0$. In the tree there is no way across but the edge itself, and the best plan costs
# $5/3$: $\kappa = -2/3$. Triangles push curvature up, and bottlenecks push it down.
#
# Two relatives are in common use. Lin, Lu and Yau leave nearly all of the mass on the node, and
# rescale. Forman's version moves no mass, and with unit lengths is $4 - \deg i - \deg j$.

# %%
methods = {"Ollivier": ollivier, "Lin–Lu–Yau": lin_lu_yau, "Forman": forman}
worked = [
    {"graph": name, "by hand": float(example.exact)}
    | {label: method(example.graph)[0].round(12) for label, method in methods.items()}
    for name, example in examples.items()
]
show(pd.DataFrame(worked))

# %% [markdown]
# ## From a cloud to a graph
#
# A cloud has no edges, so we must choose some. We scale each point to unit length, and join two
# points when either is among the other's $k$ nearest. An edge is as long as the straight line
# between its ends, and a point's curvature $\kappa_i$ is the mean over its edges.
#
# Before trusting this on activations, try it where the answer is known. A sphere is positively
# curved. The product of two circles, a torus, is exactly flat. The third cloud is noise in 50
# dimensions, which the scaling puts on a sphere too.

# %%
rng = parameters.rng("known shapes")
shapes = {
    "Sphere": sphere(500, rng),
    "Flat torus": torus(500, rng),
    "Noise in 50 dimensions": rng.normal(size=(500, 50)),
}
sizes = pd.Index([5, 10, 20, 30], name="k")
means = pd.DataFrame(
    {
        name: [cached(curvature)(points, size).of_points.mean() for size in sizes]
        for name, points in shapes.items()
    },
    index=sizes,
)
draw(
    figures.curvature_by_neighbours(means),
    alt="Mean curvature against the number of neighbours for a sphere, a flat torus and noise. The "
    "two surfaces stay close to zero, and noise is far below it.",
)
show(chapter.table("curvature_shapes", means.reset_index()), fold="The numbers behind the figure")

# %%
on_sphere, on_torus, on_noise = means.loc[10]
say(
    f"With 10 neighbours the sphere has {on_sphere:.3f}, the flat torus {on_torus:.3f} and noise "
    f"{on_noise:.2f}. With 30 they have {means.iloc[-1, 0]:.3f}, {means.iloc[-1, 1]:.3f} and "
    f"{means.iloc[-1, 2]:.2f}."
)

# %% [markdown]
# True curvature is a small effect, of the order of the neighbourhood's squared radius, and sampling
# is a large one. In many dimensions two neighbours share few other neighbours, so the graph looks
# like a tree, whatever space the points came from. A curvature therefore means nothing until it
# stands beside a null of the same size, dimension and $k$.
#
# ## The fibre product against its null
#
# Our null is the cloud's *Gaussian twin*: as many points, with exactly the same mean and
# covariance, and nothing else in common. Whatever differs is due to clusters, bends or other
# structure that second moments miss.

# %%
pair = inputs.pair
cloud, kept = pair.fibre.cloud, pair.fibre.kept
found = len(distinct_rows(cloud)) > 2 * k
if not found:
    obstacle = (
        f"The mask kept {len(kept)} rows, too few for a graph of {k} neighbours."
        if len(kept)
        else "No common submanifold was found: the mask is empty, so there is no cloud to measure."
    )
    say(f"**{obstacle}** The steps below that need the cloud are skipped.")

# %%
edges = pd.DataFrame(columns=["i", "j", "curvature"])
if found:
    measured = cached(curvature)(cloud, k)
    kappa = measured.of_points
    null = cached(twin_curvatures)(cloud, parameters.rng("curvature null"), settings.nulls, k)
    i, j = kept[measured.edges].T
    edges = pd.DataFrame({"i": i, "j": j, "curvature": measured.of_edges})
    draw(
        figures.curvature_against_null(kappa, null),
        alt="Histograms of the curvature of the points of the fibre product, and of its Gaussian "
        "twins in grey. A dashed line at 1 marks the paper's value.",
        headline=True,
    )
edges = chapter.table("curvature", edges)

# %%
if found:
    null_means = null.mean(axis=1)
    place = ["below", "within", "above"][
        int(kappa.mean() >= null_means.min()) + int(kappa.mean() > null_means.max())
    ]
    finding = (
        f"The {len(cloud)} points have mean curvature {kappa.mean():.3f} and SD {kappa.std():.3f}. "
        f"That mean is {place} the range of {len(null)} Gaussian twins, {null_means.min():.3f} to "
        f"{null_means.max():.3f}."
    )
    say(
        f"{finding} Within a twin the SD is {null.std(axis=1).mean():.3f}. The most curved point "
        f"of the cloud has {kappa.max():.2f}."
    )

# %% [markdown]
# How much of that is convention? Change $k$ or the definition, for the cloud and for one twin. The
# comparison within a row is meaningful. A comparison between rows, or between two papers that chose
# differently, is not.

# %%
if found:
    twin = gaussian_twin(cloud, parameters.rng("twin"))
    both = {"fibre product": cloud, "Gaussian twin": twin}
    choices = [("Ollivier", size) for size in (k // 2, k, 2 * k)] + [
        ("Lin–Lu–Yau", k),
        ("Forman", k),
    ]
    conventions = pd.DataFrame(
        {"definition": name, "k": size}
        | {
            label: cached(curvature)(points, size, method=methods[name]).of_points.mean()
            for label, points in both.items()
        }
        for name, size in choices
    )
    show(chapter.table("curvature_conventions", conventions))

# %% [markdown]
# ## How a constant 1.0000 can arise
#
# Look again at the definition. $\kappa = 1$ is not flat: flat is 0. It is the largest value
# possible, and it needs $W_1 = 0$, so that $m_i$ and $m_j$ are the same pile. With no mass on the
# node itself that cannot happen, because $m_i$ has mass on $j$ and $m_j$ has none. Even a complete
# graph on the paper's 241 points reaches only $239/240 = 0.9958$.
#
# We do not have the paper's code, so we cannot say what produced its figure. But three easy slips
# each give exactly that figure, and we can run them on pure noise. Each takes the $k$ nearest
# neighbours of both ends, with even weights.

# %%
graph = neighbour_graph(shapes["Noise in 50 dimensions"], 10)
d, nearest, weights = dijkstra(graph.adjacency()), graph.nearest, np.full(10, 1 / 10)


def between(i, j):
    return d[np.ix_(nearest[i], nearest[j])]


transports = {
    "Exact transport": lambda i, j: ot.emd2(weights, weights, between(i, j)),
    "The weights compared with themselves": lambda i, j: wasserstein_distance(weights, weights),
    "The costs of i's neighbours to i's": lambda i, j: ot.emd2(weights, weights, between(i, i)),
    "Sinkhorn with too small an ε": lambda i, j: ot.sinkhorn2(
        weights, weights, between(i, j), 1e-4
    ),
}
with warnings.catch_warnings(action="ignore"):  # A warning is all that the underflow gives.
    slips = pd.DataFrame(
        {
            name: [1 - w1(i, j) / d[i, j] for i, j in graph.edges[::20]]
            for name, w1 in transports.items()
        }
    )
saturation = slips.agg(["mean", "var", "min", "max"]).T.round(4).rename_axis("W₁ computed as")
show(chapter.table("curvature_saturation", saturation.reset_index()), digits=4)

# %% [markdown]
# The first slip forgets where the neighbours are, and compares two equal lists of weights. The
# second has one wrong index, so that every grain is already home. In the third,
# $e^{-d/\varepsilon}$ rounds to zero, and an empty plan costs nothing. None raises an error. A
# variance of zero is the symptom to watch for: the statistic is not looking at the data.
#
# For the record, we also take the cloud that the paper's own mask keeps, and measure it
# correctly.

# %%
printed = pair.printed.cloud
by_recipe = on_twin = "too few points"
if len(distinct_rows(printed)) > k:
    printed_twin = gaussian_twin(printed, parameters.rng("printed twin"))
    by_recipe, on_twin = (
        f"mean {values.mean():.3f}, variance {values.var():.4f}"
        for values in (cached(curvature)(points, k).of_points for points in (printed, printed_twin))
    )
say(f"Its {len(printed)} points: {by_recipe}. Their Gaussian twin: {on_twin}.")

# %% [markdown]
# ## The flow
#
# Hamilton's Ricci flow shrinks a space where it is positively curved. The paper's discrete stand-in
# moves each point $h_i$ toward the mean of its $k$ nearest neighbours, in proportion to how far its
# curvature exceeds the average $\bar\kappa$:
#
# $$h_i \leftarrow (1 - w_i)\, h_i + w_i \cdot \frac{1}{k} \sum_{j \in N(i)} h_j,
# \qquad w_i = \eta \max(0,\ \kappa_i - \bar\kappa).$$
#
# We rebuild the graph after every step, and cap $w_i$ at 1 so that no point overshoots. Notice that
# if the curvature were constant, every $w_i$ would be zero. The paper's Figure 1 is said to show
# points contracting, which this update cannot do with the curvature that it reports.
#
# Here is our version of that figure. Both panels come from one UMAP fit and share one colour scale,
# since two separate fits would differ even if no point had moved.

# %%
if found:
    flow = cached(run_flow)(cloud, settings.steps, settings.eta, k)
    planes = cached(shared_umap)([cloud, flow.points], parameters.rng("umap"))
    draw(
        figures.before_and_after(planes, flow),
        alt="Two UMAP scatter plots of the fibre product, before and after the flow, with each "
        "point coloured by its curvature.",
    )

# %% [markdown]
# A picture from UMAP proves nothing, so we measure three things. The paper likens the flow to a
# smoothing that preserves volume: does the variance stay? It says that the cloud remains connected:
# how many pieces has the graph? And a representation is only useful while it tells its inputs
# apart: is each point still nearer to where it began than to where any other began?

# %%
if found:
    etas = sorted({settings.eta, *settings.other_etas})
    flows = {eta: cached(run_flow)(cloud, settings.steps, eta, k) for eta in etas}
    twin_flow = cached(run_flow)(twin, settings.steps, settings.eta, k)
    draw(
        figures.flow_histories(flows, twin_flow, settings.eta),
        alt="Variance, connected pieces and retrieval at each step of the flow, with one line for "
        "each step size and a Gaussian twin in grey.",
    )

# %% [markdown]
# Large steps make the flow sensitive to rounding, since one changed neighbour changes every later
# step. So the table keeps to the chosen $\eta$.

# %%
if found:
    history = pd.DataFrame(
        {
            "step": range(settings.steps + 1),
            "mean_curvature": flow.curvatures.mean(axis=1),
            "sd_curvature": flow.curvatures.std(axis=1),
            "variance": flow.variance,
            "components": flow.components,
            "retrieval": flow.retrieval,
            "twin_variance": twin_flow.variance,
        }
    )
    show(chapter.table("flow", history), fold="The numbers behind the figure")
    say(
        f"After {settings.steps} steps at η = {settings.eta:g}, the SD of the curvature has gone "
        f"from {kappa.std():.2f} to {flow.curvatures[-1].std():.2f}. The number of connected "
        f"pieces was {flow.components[0]} and is {flow.components[-1]}. The cloud keeps "
        f"{flow.variance[-1]:.0%} of its variance, and its twin {twin_flow.variance[-1]:.0%}. "
        f"{flow.retrieval[-1]:.0%} of the points still retrieve their own start."
    )

# %% [markdown]
# ## The result

# %%
statistics = {"points": len(cloud), "mean_curvature": None}
if found:
    summary = f"{finding} The flow keeps {flow.variance[-1]:.0%} of the variance."
    controlled = f"mean {kappa.mean():.3f}, variance {kappa.var():.4f}; twins {null.mean():.3f}"
    statistics |= {
        "mean_curvature": kappa.mean(),
        "sd_curvature": kappa.std(),
        "null_mean_curvature": null.mean(),
        "null_range": [null_means.min(), null_means.max()],
        "mean_curvature_after_flow": flow.curvatures[-1].mean(),
        "variance_after_flow": flow.variance[-1],
        "components_after_flow": flow.components[-1],
        "retrieval_after_flow": flow.retrieval[-1],
    }
else:
    summary, controlled = obstacle, "no cloud to measure"
claim = Claim(
    "Curvature is saturated",
    paper="mean 1.0000, variance 0.0000; no threshold",
    recipe=by_recipe,
    noise=f"{on_twin}; {slips.iloc[:, 1:].min(axis=None):.4f} after any of three slips",
    controlled=controlled,
)
chapter.finish(summary, statistics, claims=[claim])

# %% [markdown]
# ## What this does not show
#
# A cloud that differs from its twin is not Gaussian, and that is all. Texts on a few topics form
# clusters, clusters make triangles, and triangles raise the curvature, in one model as much as in
# two. Nothing here shows that the points lie on a smooth manifold, or that curvature marks where a
# model goes wrong. The chapter on reflection tests that last claim directly.
#
# **Try this.** Measure `curvature(pair.host)`, the host's own activations, beside its twin. If
# the gap is the same, the alignment did not make it.
