"""The log-likelihood of some requests under reflection, and under each of its controls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lrhnb.arrays import Bools, Floats
from lrhnb.navigator.forcing import Forcing, Request
from lrhnb.navigator.model_pair import ModelPair
from lrhnb.navigator.navigator import Navigator
from lrhnb.navigator.policy import threshold_for

#: Each condition's key and its name in figures.
CONDITIONS = {
    "host": "Host alone",
    "guest": "Guest alone",
    "curvature": "Curvature trigger",
    "random_curvature": "Random, as often as curvature",
    "entropy": "Entropy trigger",
    "random_entropy": "Random, as often as entropy",
    "always": "Always",
    "shuffled": "Always, with a shuffled guest",
    "printed": "Curvature trigger, as printed",
}


@dataclass(frozen=True)
class Scores:
    log_likelihoods: pd.DataFrame  #: (requests, conditions), in nats
    lengths: Floats  #: how many of the host's tokens each request scores
    rates: dict[str, float]  #: by condition, the share of reflectable predictions redirected
    tokens: pd.DataFrame  #: `curvature`, `entropy`, `wrong` and `gain` of each of those predictions


def score_conditions(navigator: Navigator, pair: ModelPair, requests: Sequence[Request]) -> Scores:
    """Score every condition, with one pass of the guest and of the host's blocks below its site.

    τ is the navigator's, so the rates on new text differ from the target. Each random trigger is
    matched to the rate that is reached here. `gain` is what `always` adds to a log-probability.
    """
    navigator.check(pair)
    reflector, alpha, site = navigator.reflector, navigator.policy.alpha, navigator.host.site
    guest_site, seed = navigator.guest.site, navigator.policy.seed
    forcing = Forcing(pair, requests, [site], [guest_site], seed=seed, guest_alone=True)
    targets, plain = forcing.targets, forcing.unreflected
    nodes = forcing.reflectable(reflector, site, guest_site)
    host, draws = forcing.host[site][nodes], forcing.draws[nodes]
    images = reflector.images(host, forcing.guest[guest_site][nodes])
    signals = {"curvature": reflector.curvature(images), "entropy": plain.entropies[nodes]}

    reflectable = np.isin(targets.nodes, nodes)
    rows = np.searchsorted(nodes, targets.nodes[reflectable])
    fires: dict[str, Bools] = {"always": np.ones(len(nodes), bool)}
    for trigger in ("curvature", "entropy"):
        fires[trigger] = signals[trigger] > navigator.using(trigger).policy.threshold
        fires[f"random_{trigger}"] = draws > threshold_for(draws[rows], _rate(fires[trigger][rows]))

    reflected = forcing.edited(site, nodes, reflector.reflect(host, images, alpha), *fires.values())
    logs = {"host": plain.log_probabilities, **dict(zip(fires, reflected, strict=True))}
    fires |= {"shuffled": fires["always"], "printed": fires["curvature"]}
    unrelated = reflector.reflect(host, reflector.shuffled(images, draws), alpha)
    for name, states in (("shuffled", unrelated), ("printed", reflector.project(images, alpha))):
        (logs[name],) = forcing.edited(site, nodes, states, fires[name])

    totals = {name: targets.totals(each) for name, each in logs.items()}
    tokens = {name: signal[rows] for name, signal in signals.items()} | {
        "wrong": plain.wrong[reflectable],
        "gain": (logs["always"] - logs["host"])[reflectable],
    }
    return Scores(
        pd.DataFrame(totals | {"guest": forcing.guest_log_likelihoods})[list(CONDITIONS)],
        targets.totals(np.ones(len(targets.nodes))),
        {name: _rate(each[rows]) for name, each in fires.items()},
        pd.DataFrame(tokens),
    )


def _rate(fires: Bools) -> float:
    return float(fires.sum() / max(1, len(fires)))
