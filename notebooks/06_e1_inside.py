# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # E1 inside the network: does steering stay clean where people steer?
#
# E1 adds its vector at the very last moment, when only the output head is left, so its curves are
# straight lines. Nobody steers there. In practice a vector is added to the residual stream, and
# everything that follows gets to respond: the remaining blocks, and then the final normalisation.
# This chapter moves the push to those places, and asks E1's two questions again.
#
# > **If the LRH carries over**, a concept's direction still raises that concept at every strength,
# > and still leaves a separable concept alone.
# >
# > **If the fractures are right**, the rise breaks at some strength $\kappa^*$, and the off-target
# > has begun to move by then.
#
# This is an **extension**. The respondent's theorem is about the head's input and promises nothing
# here, so no result below changes a verdict of the protocol. We borrow its contexts, grid and rules
# so that the two can be compared.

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

chapter = Chapter("e1_inside", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
import pandas as pd

from lrhnb.cache import cached
from lrhnb.errors import LrhnbError
from lrhnb.figures import e1_inside as figures
from lrhnb.inputs.labelled_contexts import from_corpus
from lrhnb.models.concept_sweeps import ConceptTask, final_gain, read_states, sweep_concepts
from lrhnb.protocol.directions import concept_directions
from lrhnb.protocol.e1 import choose_off_targets, contrasts
from lrhnb.protocol.inside import Response, apply_rules, mean_difference, undo_gain
from lrhnb.protocol.metric import decompose
from lrhnb.protocol.ruling import joint_verdict
from lrhnb.protocol.scatter import scatter_halves
from lrhnb.report.display import draw, say, show, thresholds_table
from lrhnb.report.markup import quoted

# %% [markdown]
# ## Where to push
#
# A context's last token travels up through the blocks as a vector $h$. After the last block it is
# normalised, and only then does it become the $\lambda$ that the head reads:
#
# $$h_0 \to h_1 \to \dots \to h_L, \qquad
# \lambda = g \odot \frac{h_L}{\operatorname{rms}(h_L)} + b .$$
#
# The **gain** $g$ and the bias $b$ are learned, and $\odot$ multiplies coordinate by coordinate.
# LayerNorm also subtracts the mean of $h_L$ first. A **site** is a place on this path: `layer_k` is
# $h_k$, the input of block $k$, and `pre_norm` is $h_L$. There we replace $h$ by $h + c\,v$. States
# grow with depth, so $\kappa = c\,\|v\| / \operatorname{mean}_x \|h(x)\|$ uses the mean length at
# that site.

# %%
section, limits, word_pairs = parameters.e1_inside, parameters.e1, inputs.word_pairs
names, kappas, blocks = word_pairs.names, limits.kappas, inputs.model.config.num_hidden_layers
settings = section.settings(blocks)
say(
    f"The model has {blocks} blocks. This run steers {section.positions} "
    f"{'positions' if section.positions == 'all' else 'tokens'}, with "
    f"{', '.join(f'{quoted(name)} at {quoted(site)}' for site, name in settings)}."
)

# %% [markdown]
# ## Normalisation alone bends a line
#
# Before blaming the blocks for anything, take them away. At `pre_norm` only the normalisation
# follows the push, and a concept's logit in one context has a closed form. With $u = g \odot
# \bar\gamma_W$,
#
# $$\ell_W(c) = \text{constant} + \sqrt{d}\;\frac{u^\top (h + c\,v)}{\|h + c\,v\|}
# = \text{constant} + \sqrt{d}\,\|u\| \cos\angle(u,\; h + c\,v).$$
#
# (For LayerNorm, centre $u$, $h$ and $v$ first.) The length of the state is gone, and only an angle
# is left. As $c$ runs over all numbers, $h + c\,v$ swings through half a circle, from $-v$ past $h$
# to $v$. So the curve must level off at both ends. And a cosine along half a circle always has one
# peak or one trough, unless it falls exactly on an end. **A turning point is therefore the normal
# case**, in a model with nothing fractured about it. The only questions are whether it comes within
# the sweep, and whether it is deep enough to count.
#
# That makes `pre_norm` the control of this chapter. A break inside the network is evidence about
# the blocks only if normalisation alone does not produce it.
#
# ## Which way to push
#
# - `riesz` is $\bar\lambda_W = M\bar\gamma_W$, the respondent's vector, unchanged.
# - `riesz_gain` is $\bar\lambda_W / g$. The gain stretches some coordinates far more than others,
#   so a push along $\bar\lambda_W$ arrives at the head pointing elsewhere. Dividing first corrects
#   the aim, at a price: where some gains are tiny, most of the push goes to coordinates that the
#   head barely hears, and it shrinks all the others through the norm.
# - `random` is a Gaussian vector for each concept. It shows what the rules say of a push that
#   means nothing.

# %%
gamma = inputs.head.unembedding
first_half, second_half = cached(scatter_halves)(gamma, parameters.rng("halves"))
spectrum = cached(decompose)(first_half + second_half)
riesz = spectrum.riesz(concept_directions(gamma, word_pairs.tokens))
gain = cached(final_gain)(inputs.model)
say(f"This model's gain runs from {gain.min():.2g} to {gain.max():.3g}.")

# %% [markdown]
# - `mean_difference` is what steering libraries use, and owes nothing to the head: the mean state
#   in contexts that come before a target word, less the mean in those that come before a base word.
#   It is fitted at each site, on equal numbers of both, and never on a context that we go on to
#   steer. A concept that the corpus rarely uses has no such direction.
# - Any other name is a vector from your own file, such as a probe or an SAE feature.

# %%
fit_sites = [site for site, name in settings if name == "mean_difference"]
fitted = {}
if fit_sites:
    labelled = cached(from_corpus)(
        inputs.model,
        word_pairs,
        inputs.token_stream,
        (section.fit_min, section.fit_max),
        limits.context_tokens,
        parameters.rng("mean-difference"),
        excluding=inputs.contexts,
    )
    fitted = cached(read_states)(inputs.model, [each.tokens for each in labelled], fit_sites)


# %%
def vectors_for(site, name):
    """One vector for each concept, or None where the concept has none."""
    match name:
        case "riesz":
            return riesz
        case "riesz_gain":
            return undo_gain(riesz, gain)
        case "random":
            return parameters.rng("random-directions").standard_normal(riesz.shape)
        case "mean_difference":
            return [mean_difference(states) for states in fitted[site]]
    return section.own_directions(inputs).at(name, site, names)


vectors = {setting: vectors_for(*setting) for setting in settings}

# %% [markdown]
# ## The sweep
#
# There is no closed form through a block, so now we have to run the model. Done naively that is a
# whole forward pass for every $\kappa$. But a push on the last token cannot change what earlier
# tokens computed, nor what earlier blocks did. So each context runs once, and after that only its
# last token runs, through only the later blocks, for all $\kappa$ together. The engine checks that
# shortcut against a plain pass before it uses it. Steering all positions allows no such shortcut.
#
# Each concept $W$ is read together with the same off-target $Z$ as in E1.

# %%
off_targets = choose_off_targets(inputs.separable, parameters.rng("off-targets"))
watched = [[w] if z is None else [w, z] for w, z in enumerate(off_targets)]
tasks = [
    ConceptTask(
        inputs.contexts[w].tokens,
        {setting: each[w] for setting, each in vectors.items() if each[w] is not None},
        riesz[w],
        *contrasts([word_pairs.tokens[concept] for concept in watched[w]]),
    )
    for w in range(len(names))
]
swept = cached(sweep_concepts)(
    inputs.model, tasks, kappas, section.coarse_kappas, section.kl_contexts, section.positions
)

# %%
responses = {
    setting: {
        name: Response.of(kappas, found[setting].logits, limits)
        for name, found in zip(names, swept, strict=True)
        if setting in found
    }
    for setting in settings
    if any(setting in found for found in swept)
}

# %% [markdown]
# Each panel steers one concept. Solid lines are its own logit and dotted ones its off-target's, as
# changes from $\kappa = 0$. In E1 these were straight. Compare every other site with `pre_norm`.

# %%
groups = [[each for each in responses if each[1] == name] for name in section.directions]
groups.append([each for each in responses if each[1] not in section.directions])
for shown in filter(None, groups):
    draw(
        figures.sweeps(responses, shown, names),
        alt="One panel for each concept, with the change in its own logit and in its off-target's "
        "against the steering magnitude, for each site and direction. A cross marks a break.",
    )

# %% [markdown]
# ## The rules, at each site
#
# As in E1, a **break** is a run of points that fall back from the running extreme by several
# standard errors. We put a break down to **normalisation** if the same concept and direction also
# break at `pre_norm`, on the same arm. Otherwise it needs the **blocks**.

# %%
outcomes = pd.DataFrame(
    {
        "site": site,
        "direction": direction,
        "concept": name,
        "kappa_star": response.outcome.kappa_star,
        "cause": response.cause(responses.get(("pre_norm", direction), {}).get(name)),
        "paired_kappa_star": response.paired_kappa_star,
        "first_leak": response.outcome.first_leak,
        "max_leakage": response.outcome.max_leakage,
        "leaks_before_break": response.outcome.leaks_before_break,
        "wrong_way": response.wrong_way[kappas != 0].mean(),
    }
    for (site, direction), each in responses.items()
    for name, response in each.items()
)
if outcomes.empty:
    raise LrhnbError("No concept has any of these directions. Add `riesz` to e1_inside.directions.")
numbers = ["kappa_star", "paired_kappa_star", "first_leak", "max_leakage"]
outcomes = chapter.table("e1_inside_outcomes", outcomes.astype(dict.fromkeys(numbers, float)))
draw(
    figures.against_depth(outcomes, kappas[-1], limits),
    alt="For each site and direction, one point for each concept. Top: the magnitude of its first "
    "break, if any. Bottom: its largest leak, with the band that the LRH allows.",
    headline=True,
)

# %%
rulings = {setting: apply_rules(each.values(), limits) for setting, each in responses.items()}
by_setting = outcomes.groupby(["site", "direction"], sort=False)
overview = by_setting.agg(
    concepts=("concept", "size"),
    broken=("kappa_star", "count"),
    by_normalisation=("cause", lambda cause: (cause == "normalisation").sum()),
    by_blocks=("cause", lambda cause: (cause == "blocks").sum()),
    median_leakage=("max_leakage", "median"),
)
verdicts = [{r.name.split()[-1]: r.verdict for r in each} for each in rulings.values()]
overview = overview.join(pd.DataFrame(verdicts, overview.index))
show(overview)

# %%
thresholds = {s: [row for ruling in each for row in ruling.rows()] for s, each in rulings.items()}
tables = {setting: thresholds_table(rows) for setting, rows in thresholds.items()}
every = pd.concat(tables, names=["site", "direction", None]).droplevel(-1)
show(every, fold="Every threshold beside its observed value")
show(outcomes, fold="Every concept's outcome")

# %%
findings = []
for (site, direction), row in overview.iterrows():
    finding = (
        f"{quoted(direction)} at {quoted(site)} breaks for {row.broken} of {row.concepts} concepts"
    )
    if site != "pre_norm" and row.broken:
        finding += f" (normalisation alone explains {row.by_normalisation})"
    findings.append(finding)
    needing = outcomes.query("site == @site and direction == @direction and cause == 'blocks'")
    if len(needing):
        say(f"{finding}. These need the blocks: {', '.join(map(quoted, needing.concept))}.")
for site, direction in settings:
    if missing := [name for name in names if name not in responses.get((site, direction), {})]:
        listed = ", ".join(map(quoted, missing))
        say(f"{quoted(direction)} at {quoted(site)} is unmeasurable for {listed}.")

# %% [markdown]
# ## What the mean hides
#
# The protocol's standard error is that of $\ell_W(\kappa)$ across contexts. But every $\kappa$ uses
# the *same* contexts, so whatever makes one context lean toward the target at every strength
# cancels from a comparison of two strengths. The **paired** error, that of the within-context
# difference, is the one that belongs to such a comparison. The figure shows it for
# $\ell_W(\kappa) - \ell_W(0)$. The table finds $\kappa^*$ again, with each point paired to the
# running extreme that it is judged against.
#
# Neither error always wins. A small push leaves contexts as different as they were, so pairing is
# sharper. A huge one drowns the context, and the protocol's error shrinks toward 0 along with it.
#
# A mean can also rise while many contexts fall. The right panel counts those that move against the
# push.

# %%
draw(
    figures.beneath_the_mean(responses, kappas),
    alt="Left: the protocol's standard error and the paired one against the steering magnitude. "
    "Right: the share of contexts whose target logit moves against the push.",
)

# %%
hidden = by_setting.agg(
    broken_paired=("paired_kappa_star", "count"), wrong_way=("wrong_way", "mean")
)
overview = overview.join(hidden)
show(overview[["concepts", "broken", "broken_paired", "wrong_way"]])

# %% [markdown]
# ## The rest of the vocabulary
#
# Two logits can behave well while the model has stopped making sense. So at a few strengths, and in
# a sample of the contexts, we read every logit and ask two things.
#
# *How much changed?* That is $\operatorname{KL}(p_0 \,\|\, p_\kappa)$, between the next-token
# distributions before and after. One nat means that the words the model used to expect have become
# about $e$ times less likely.
#
# *Was it the change we asked for?* At the head, $\bar\lambda_W$ moves word $y$'s logit in
# proportion to $\bar\lambda_W^\top\gamma(y)$. We take the cosine between that intended pattern and
# the achieved one, both centred, since a softmax ignores a common shift. A push at the head would
# give 1, short of a soft cap.

# %%
whole = pd.DataFrame(
    {
        "site": site,
        "direction": direction,
        "concept": name,
        "kappa": kappa,
        "kl": kl,
        "cosine": cosine,
    }
    for site, direction in responses
    for name, found in zip(names, swept, strict=True)
    if (steered := found.get((site, direction)))
    for kappa, kl, cosine in zip(
        section.coarse_kappas, steered.divergence, steered.cosine, strict=True
    )
)
draw(
    figures.whole_distribution(chapter.table("e1_inside_distribution", whole)),
    alt="Left: the KL divergence of the next-token distribution against the steering magnitude. "
    "Right: the cosine between the achieved and the intended change of all logits.",
)

# %%
medians = whole.groupby(["site", "direction", whole.kappa.abs()])[["kl", "cosine"]].median()
gentlest, hardest = min(section.kl_kappas), max(section.kl_kappas)
overview["median_cosine"] = medians.cosine.xs(gentlest, level="kappa")
overview["median_kl"] = medians.kl.xs(hardest, level="kappa")
show(
    medians.unstack()
    .loc[overview.index]
    .pipe(lambda t: t.set_axis([f"{a} at ±{k:g}" for a, k in t], axis=1))
)

# %%
curves = [
    each[name].table(*setting, [names[concept] for concept in watched[w]])
    for setting, each in responses.items()
    for w, name in enumerate(names)
    if name in each
]
chapter.table("e1_inside", pd.concat(curves))
rows = overview.reset_index().to_dict("records")
headlines = [
    f for f, (_, name) in zip(findings, responses, strict=True) if name in section.directions
]
chapter.finish(
    f"An extension, which changes no verdict: {'; '.join(headlines or findings)}.",
    statistics={
        "concepts_given": len(word_pairs.counts),
        "concepts_measured": len(names),
        "gain_min": gain.min(),
        "gain_max": gain.max(),
        "settings": [
            row | {"verdict": joint_verdict(rulings[setting]), "thresholds": thresholds[setting]}
            for row, setting in zip(rows, responses, strict=True)
        ],
    },
    extension=True,
)

# %% [markdown]
# ## What this does not show
#
# A break is not by itself a fracture: the closed form above produces them in a model with no blocks
# at all, and a random direction breaks simply by pointing downhill. "Normalisation explains it" is
# a modest claim too. It says that the blocks are not *needed* for a break on that arm, not that
# they played no part. Equal $\kappa$ at two sites is an equal share of two different lengths, so
# the strengths at which they break need not match.
#
# Nor does a clean curve mean useful steering. We read one next token, and at strengths far beyond
# those at which a model still writes well. Read each $\kappa^*$ beside the KL divergence there.
#
# **Try this.** Set `e1_inside = {"sites": ["layer_25%", "layer_50%"], "directions": ["riesz",
# "mean_difference"]}`. The head's geometry has no special claim on an early block. Does a direction
# that is fitted there do better?
