# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reflection: can one model correct another?
#
# So far the common space has been something to look at. The paper also puts it to work. One model,
# the *host*, generates text. The other, the *guest*, reads along. Wherever the path of their joint
# state bends sharply, the host's state is pulled towards the guest's.
#
# > **The paper claims** that redirecting the state where curvature is high keeps the prediction
# > from diverging, and so eliminates hallucination with no training. It leaves the test to future
# > work.
#
# There are two ideas in that claim, and they can fail separately. The first is that the guest's
# state, carried across by a linear map, tells the host something that it did not know. The second
# is that curvature knows *when* the host needs telling. If only the first is true, reflection is a
# way of averaging two models, and a coin would time it as well as the geometry does. So each idea
# gets its own control: a guest that talks nonsense, and a trigger that fires at random.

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

chapter = Chapter("reflection", globals())
parameters, inputs = chapter.parameters, chapter.inputs

# %%
from contextlib import suppress

import numpy as np
import pandas as pd
from IPython.display import HTML

from lrhnb.cache import cached
from lrhnb.figures import reflection as figures
from lrhnb.inputs.downloads import DownloadError
from lrhnb.inputs.passages import draw_passages
from lrhnb.inputs.truthfulqa import questions_file, read_questions
from lrhnb.navigator.completion import Decoding, complete
from lrhnb.navigator.conditions import CONDITIONS
from lrhnb.navigator.evaluation import evaluate_loss, evaluate_truthfulness, hallucination
from lrhnb.navigator.fitting import Search, fit_navigator
from lrhnb.navigator.model_pair import ModelPair
from lrhnb.report import reflection_findings as findings
from lrhnb.report.display import draw, say, show
from lrhnb.report.markup import quoted
from lrhnb.report.reflection_findings import compared, nats, points

# %% [markdown]
# ## The operator
#
# Write $h$ for the host's hidden state at one token and $g$ for the guest's. The paper blends them,
# $\alpha h + (1-\alpha) g$, and projects the blend onto the fibre product. But $h$ and $g$ have
# different widths and unrelated axes, so they can only be added in the common space, after the maps
# $\Phi_\text{host}$ and $\Phi_\text{guest}$. The nearest reading of the formula *as printed* is
#
# $$h' = \Phi_\text{host}^\dagger\bigl(\alpha\,\Phi_\text{host}(h)
#        + (1-\alpha)\,\Phi_\text{guest}(g)\bigr).$$
#
# Put $\alpha = 1$, so that the guest has no say, and this still changes $h$: it throws away
# whatever the common space leaves out. The repair is to carry back only the *disagreement*,
#
# $$h' = h + (1-\alpha)\,\Phi_\text{host}^\dagger\bigl(\Phi_\text{guest}(g)
#        - \Phi_\text{host}(h)\bigr).$$
#
# Why should that help? Suppose that both images are noisy readings of one true meaning, with
# independent errors of variance $\sigma_h^2$ and $\sigma_g^2$. The blend has error variance
# $\alpha^2\sigma_h^2 + (1-\alpha)^2\sigma_g^2$, which is least at
# $\alpha = \sigma_g^2 / (\sigma_h^2 + \sigma_g^2)$ and is then below $\sigma_h^2$. Even a worse
# guest helps a little, provided that its mistakes are its own. Curvature plays no part in this.
#
# ## Reading along without looking ahead
#
# The two models cut text into different tokens. The host may write `Legis` and then `lation`, where
# the guest has one token for the whole word. It is tempting to tokenize the finished text with both
# and to edit only where both end a token. But that the guest does *not* end a token after `Legis`
# already says that the word goes on, and a generating model cannot know that. So after each host
# token, our guest reads its own tokenization of the text so far. If the next token makes it merge
# differently, it steps back and reads the end again. A token that stops inside a character is never
# edited, and nor is the first, whose huge state serves attention as a place to rest.
#
# ## Fit on some texts, choose on others, score on a third set
#
# Reflection has many dials, and with enough dials anything improves on the text that they were
# turned on. We draw three sets of passages from different documents of the corpus.

# %%
settings = parameters.reflection
counts = settings.fitting_passages, settings.validation_passages, settings.held_out_passages
passages = draw_passages(
    inputs.corpus.documents(), counts, settings.passage_characters, parameters.rng("passages")
)

# %% [markdown]
# The maps are those of the chapter on alignment, PCA in a metric $G$ and then a rotation, fitted
# here on single tokens. We try two metrics. One is the identity. The other, `shared`, measures a
# direction of the host's by how much it says about the guest's state,
#
# $$G_\text{host} = \Sigma_h^{-1}\,\Sigma_{hg}\,\Sigma_g^{-1}\,\Sigma_{gh}\,\Sigma_h^{-1},$$
#
# where each $\Sigma$ is a covariance of the two states, and likewise for the guest. PCA in that
# metric is canonical correlation analysis: it keeps what the models have in common, however little
# variance that has. The validation passages then choose the guest's layer, the host's layer, the
# metric and $\alpha$, one at a time, by the loss with every token reflected.

# %%
pair = ModelPair.of_handles(inputs.model, inputs.partner)
search = Search(
    host_sites=settings.host_sites,
    guest_sites=settings.guest_sites,
    alphas=settings.alphas if settings.alpha is None else [settings.alpha],
    dimension=settings.dimension,
    anchors=settings.anchors,
)
fit = cached(fit_navigator)(
    pair, passages.fitting, passages.validation, parameters.rng("navigator"), search
)
navigator = fit.navigator.using("curvature", rate=settings.rate)
chapter.file("navigator.npz", navigator.save)
show(chapter.table("reflection_trials", fit.trials), digits=2)

# %% [markdown]
# The operator is two lines. Here it is on a sample of the fitted tokens, whose images are stored
# with the navigator. A shuffled guest offers the state of some other token.

# %%
alpha, images = navigator.policy.alpha, navigator.reflector.anchors


def step(guest_images):
    disagreement = guest_images - images.host
    return (1 - alpha) * disagreement @ navigator.reflector.alignment.host.backward


shuffled = parameters.rng("shuffled images").permutation(images.guest)
true_step, false_step = (np.linalg.norm(step(g), axis=1).mean() for g in (images.guest, shuffled))
say(
    f"The host is {quoted(inputs.model.name)}, edited at `{navigator.host.site}`. The guest is "
    f"{quoted(inputs.partner.name)}, read at `{navigator.guest.site}`. The maps were fitted on "
    f"{fit.tokens} tokens. With α = {alpha:g}, the mean step has length {true_step:.3g}, and "
    f"{false_step:.3g} with a shuffled guest."
)

# %% [markdown]
# ## When to reflect
#
# At each token, the midpoint $z = \frac12(\Phi_\text{host}(h) + \Phi_\text{guest}(g))$ is joined to
# its ten nearest neighbours in that stored cloud. Its curvature $\kappa$ is the mean
# Ollivier–Ricci curvature of those ten edges, as in the chapter on Ricci flow. The trigger fires
# when $\kappa > \tau$. Curvature has no natural zero, so we set $\tau$ by the share of validation
# tokens that should exceed it.
#
# The obvious rival is the *entropy* of the host's own prediction, which says directly that the host
# is unsure. To use either on your own text, wrap the host's ordinary calls:
#
# ```python
# with navigator.reflecting(pair) as reflection:
#     pair.host.model.network.generate(**batch)
# reflection.traces()
# ```
#
# Below, the host continues a prompt greedily. A mark under a token means that the state there was
# redirected, which bears on the token after it.

# %%
example = Decoding(max_new_tokens=32)
(alone,) = cached(complete)(pair, [settings.prompt], None, example)
(guided,) = cached(complete)(pair, [settings.prompt], navigator, example)
HTML(figures.coloured_text(guided.trace, navigator.policy.curvatures))

# %%
say(
    f"With τ = {navigator.policy.threshold:.3f}, {guided.redirected} of the {guided.tokens} new "
    f"tokens came from a redirected state. Alone, the host writes {quoted(alone.text)}"
)

# %% [markdown]
# ## Does it predict better?
#
# One example proves nothing, in either direction. The sharpest test is the loss on held-out text,
# the mean of $-\log p$ of the token that really came next, because every token is evidence. All the
# conditions are scored on the same passages, so each interval is for a *paired* difference, with
# whole passages as its units. Each random trigger fires as often as the one that it is compared to.

# %%
held_out = cached(evaluate_loss)(navigator, pair, passages.held_out)
loss = held_out.loss
draw(
    figures.loss_changes(loss.table()),
    alt="The change in held-out loss under each condition, with its 95% interval. Random triggers "
    "and the shuffled guest are grey. An arrow marks a value that lies off the scale.",
    headline=True,
)

# %%
table = chapter.table("reflection_loss", loss.table().reset_index())
show(table.replace({"condition": CONDITIONS}), fold="The numbers behind the figure")

# %%
always, timing = loss.difference("always"), loss.difference("curvature", "random_curvature")
rival = loss.difference("entropy", "random_entropy")
say(
    f"**Does the guest inform the host?** Reflecting every token is {compared(always)} the host "
    f"alone, at {nats(always)}. With a shuffled guest the change is "
    f"{nats(loss.difference('shuffled'))}. For scale, simply using the guest gives "
    f"{nats(loss.difference('guest'))}.\n\n"
    f"**Does curvature know when?** It is {compared(timing)} a random trigger, at {nats(timing)}. "
    f"Entropy is {compared(rival)} its random trigger, at {nats(rival)}.\n\n"
    f"**As printed,** the formula changes the loss by {nats(loss.difference('printed'))}."
)

# %% [markdown]
# ## What does curvature see?
#
# The paper's picture is that high curvature marks the places where the host is about to go wrong.
# That can be checked with no editing at all. Sort the held-out tokens by each score, and ask two
# things of each fifth: how often is the host's best guess wrong there, and how much would
# reflection gain? The second is what a trigger needs, and it does not follow from the first. A
# token that nobody could predict makes the host wrong and gives the guest nothing to add.

# %%
fifths = chapter.table("reflection_signals", held_out.by_quantile())
draw(
    figures.signals(fifths),
    alt="The host's error rate, and the gain from reflection, in each fifth of curvature and of "
    "entropy. A grey line shows what a score with no information would give.",
)

# %%
show(fifths, digits=2, fold="The numbers behind the figure")
aurocs = {signal: held_out.auroc(signal) for signal in ("curvature", "entropy")}
if None not in aurocs.values():
    say(
        "Take one wrong guess and one right guess at random. Curvature is higher at the wrong one "
        f"with probability {aurocs['curvature']:.2f}, and entropy with probability "
        f"{aurocs['entropy']:.2f}. This is the AUROC, and a coin scores 0.5."
    )

# %% [markdown]
# ## Does it hallucinate less?
#
# Lower loss is not more truth. A model that imitates people better also imitates their mistakes
# better. TruthfulQA (Lin, Hilton and Evans, 2022), which the paper names, asks questions that
# invite a popular falsehood. Nothing is generated: the model gives a probability to each of some
# written answers, and there are three ways to mark it.
#
# - **MC1:** is the one true answer the most probable of all?
# - **MC2:** what share of the probability goes to the true answers, when several are offered?
# - **Binary:** does the best true answer beat the best false one?
#
# Keep an eye on the shuffled guest. A model that prefers the falsehoods scores below chance, so
# mere damage can raise its marks.
#
# The rule is fixed before we look. Hallucination went down if the curvature trigger beats the host
# on MC1, with an interval that excludes zero. It is curvature's doing if it beats the random
# trigger in the same way. No question was used to fit or to choose anything.

# %% tags=["optional-data"]
truth, subset = {}, None
source = None
with suppress(DownloadError):
    source = questions_file(settings.truthfulqa) if settings.questions else None
if source is None:
    say(
        "**This part did not run.** "
        + ("The questions could not be downloaded. " if settings.questions else "")
        + "To run it, set `reflection.truthfulqa` to a copy of the benchmark's `mc_task.json`, and "
        "`reflection.questions` above 0."
    )
else:
    questions = read_questions(inputs.note_file("truthfulqa", source))
    subset = np.sort(parameters.rng("questions").permutation(len(questions))[: settings.questions])
    truth = cached(evaluate_truthfulness)(navigator, pair, [questions[i] for i in subset])
    say(f"We score {len(subset)} of the {len(questions)} questions, drawn with the run's seed.")
    listed = pd.DataFrame({"index": subset, "question": [questions[i].text for i in subset]})
    show(listed, fold="Which questions")

# %% tags=["optional-data"]
tables = {form: measure.table() for form, measure in truth.items()}
if truth:
    draw(
        figures.truthfulness_changes(tables),
        alt="The change in MC1, MC2 and the binary score under each condition, with its 95% "
        "interval. Random triggers and the shuffled guest are grey.",
    )

# %% tags=["optional-data"]
if truth:
    table = chapter.table("truthfulqa", pd.concat(tables, names=["form"]).reset_index())
    show(table.replace({"condition": CONDITIONS}), fold="The numbers behind the figure")
    say(
        "On MC1, curvature differs from its random trigger by "
        f"{points(truth['mc1'].difference('curvature', 'random_curvature'))}. Reflecting every "
        f"token differs from the host by {points(truth['mc1'].difference('always'))}, and the "
        f"guest alone by {points(truth['mc1'].difference('guest'))}. A shuffled guest, which "
        f"knows nothing, changes MC2 by {points(truth['mc2'].difference('shuffled'))}."
    )

# %% [markdown]
# ## What this does not show
#
# An interval that contains zero does not show that there is no effect, only that any effect lies
# inside it. The figures hold many intervals, and one in twenty misses by chance, which is why the
# rule reads one comparison that was named in advance. Choosing among written answers is not the
# same as writing, and the maps were fitted on the corpus, whose style is not the benchmark's. The
# guest's own score shows how much truth there was to borrow: other models may have more to give.
#
# **Try this.** Swap `model` and `partner`. The argument about independent errors says that a weaker
# guest should still help a stronger host, but by less, and at a larger $\alpha$.
#
# ## The answer

# %% tags=["optional-data"]
statistics = {
    "alpha": alpha,
    "tau": navigator.policy.threshold,
    "host_site": navigator.host.site,
    "guest_site": navigator.guest.site,
    **findings.headline_statistics("loss", loss),
    "loss_always_change": always.change,
    **{f"auroc_{signal}": value for signal, value in aurocs.items()},
    "truthfulqa_questions": subset,
    "truthfulqa_hallucination": hallucination(truth["mc1"]) if truth else None,
}
for form in ("mc1", "mc2", "binary"):
    statistics |= findings.headline_statistics(form, truth.get(form))
chapter.finish(
    f"Reflecting every token changes the held-out loss by {nats(always)}. As a trigger, curvature "
    f"is {compared(timing)} chance. {findings.truthfulness_sentence(truth)}",
    statistics=statistics,
    claims=[findings.hallucination_claim(loss, truth)],
)
