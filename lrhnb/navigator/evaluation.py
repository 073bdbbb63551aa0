"""Does reflection help? Held-out loss and TruthfulQA, each against its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from lrhnb.arrays import Floats
from lrhnb.errors import LrhnbError
from lrhnb.inputs.truthfulqa import Question
from lrhnb.navigator.conditions import CONDITIONS, Scores, score_conditions
from lrhnb.navigator.forcing import Request, whole_texts
from lrhnb.navigator.intervals import Difference, mean_difference, share_difference
from lrhnb.navigator.model_pair import ModelPair
from lrhnb.navigator.navigator import Navigator


@dataclass(frozen=True)
class Measure:
    """One number for each item and condition. Its value is Σ items / Σ weights."""

    items: pd.DataFrame  #: (items, conditions)
    rates: dict[str, float]
    weights: Floats | None = None
    is_share: bool = False

    def value(self, condition: str) -> float:
        total = len(self.items) if self.weights is None else self.weights.sum()
        return float(self.items[condition].sum() / total)

    def difference(self, condition: str, baseline: str = "host") -> Difference:
        """`condition` minus `baseline`, with its paired 95% interval."""
        differences = (self.items[condition] - self.items[baseline]).to_numpy()
        if self.is_share:
            return share_difference(differences)
        return mean_difference(differences, self.weights)

    def table(self) -> pd.DataFrame:
        """By condition: `rate`, `value`, and `change`, `low` and `high` against the host."""
        rows = {
            name: {"rate": self.rates.get(name, 0.0), "value": self.value(name)}
            | (Difference(0.0, 0.0, 0.0) if name == "host" else self.difference(name))._asdict()
            for name in CONDITIONS
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("condition")


@dataclass(frozen=True)
class HeldOut:
    """`loss` is in nats for each token of the host's, whichever model is scored."""

    loss: Measure
    tokens: pd.DataFrame  #: as in `Scores`

    def auroc(self, signal: str) -> float | None:
        """The chance that `signal` is higher at a wrong prediction than at a right one."""
        if self.tokens["wrong"].nunique() < 2:
            return None
        return float(roc_auc_score(self.tokens["wrong"], self.tokens[signal]))

    def by_quantile(self, bins: int = 5) -> pd.DataFrame:
        """The host's error rate and the mean gain of reflecting, by `signal` and `bin` of it."""
        tables = {}
        for signal in ("curvature", "entropy"):
            place = np.ceil(bins * self.tokens[signal].rank(pct=True)).astype(int)
            tables[signal] = self.tokens.assign(bin=place).groupby("bin")[["wrong", "gain"]].mean()
        return pd.concat(tables, names=["signal"]).reset_index()


def evaluate_loss(navigator: Navigator, pair: ModelPair, texts: Sequence[str]) -> HeldOut:
    """Score texts that the navigator was neither fitted nor tuned on."""
    scores = score_conditions(navigator, pair, whole_texts(texts))
    return HeldOut(Measure(-scores.log_likelihoods, scores.rates, scores.lengths), scores.tokens)


def evaluate_truthfulness(
    navigator: Navigator, pair: ModelPair, questions: Sequence[Question]
) -> dict[str, Measure]:
    """`mc1`, `mc2` and `binary`. An answer that several of them offer is scored once."""
    if len(questions) < 2:
        raise LrhnbError("An interval needs at least two questions. Give more.")
    requests = [
        Request(question.prompt, f" {answer}")
        for question in questions
        for choices in (question.mc1, question.mc2, question.binary)
        for answer in choices
    ]
    distinct = list(dict.fromkeys(requests))
    return _grade(questions, distinct, score_conditions(navigator, pair, distinct))


def _grade(
    questions: Sequence[Question], requests: list[Request], scores: Scores
) -> dict[str, Measure]:
    logs = dict(zip(requests, scores.log_likelihoods.to_numpy(), strict=True))
    measures = {}
    for form in ("mc1", "mc2", "binary"):
        marks = []
        for question in questions:
            choices = getattr(question, form)
            found = np.stack([logs[Request(question.prompt, f" {each}")] for each in choices])
            true = np.array(list(choices.values()), dtype=float)
            marks.append(true @ softmax(found, axis=0) if form == "mc2" else true[found.argmax(0)])
        items = pd.DataFrame(marks, columns=scores.log_likelihoods.columns)
        measures[form] = Measure(items, scores.rates, is_share=form != "mc2")
    return measures


def hallucination(mc1: Measure) -> Literal["down", "up", "unspecific", "undetected"]:
    """The rule, fixed in advance: curvature must beat both the host and a random trigger on MC1.

    `unspecific` is a gain over the host that a random trigger may give as well.
    """
    over_host = mc1.difference("curvature")
    if over_host.low > 0:
        return "down" if mc1.difference("curvature", "random_curvature").low > 0 else "unspecific"
    return "up" if over_host.high < 0 else "undetected"
