"""Which sites the model fails at: by more than chance, and by enough to matter. docs/report.md states the rules."""

from collections.abc import Mapping

import numpy as np
from scipy.special import betainc, entr, logit, ndtr

from soundrisk.arrays import Flags
from soundrisk.text import percent
from soundrisk.validation import Figure, Scores

TOLERANCE = 1.25  # an O:E or a slope within this factor of 1 is close enough
AUC_TOLERANCE = 0.05

type Site = Mapping[str, Figure]


def site_faults(scores: Scores, inflation: Mapping[str, float], *, external: bool = False) -> dict[str, str]:
    """Each failing site's faults in words, the worst site first.

    `inflation` names the sites to judge, each with the factor by which repeated patients may inflate its variances.
    """
    typical, everyone = scores.ranking.estimate, sum(site["oe"].rows for site in scores.sites.values())
    p_values = []
    for name, repeats in inflation.items():
        site = scores.sites[name]
        factor = repeats * (
            1 if external else everyone / (everyone - site["oe"].rows)
        )  # a fold's fit has its own error
        p_values += [
            _level_p(site, factor),
            _wald_p(site["slope"], 1, factor),
            _wald_p(site[scores.measure], typical, repeats),
        ]
    level, spread, ranking = _holm(p_values).reshape(-1, 3).T
    found = {}
    for index, name in enumerate(inflation):
        site = scores.sites[name]
        oe, slope, auc = site["oe"], site["slope"].estimate, site[scores.measure].estimate
        spared = oe.rows * (1 - oe.rate) / max(oe.rows - site["expected"].estimate, 1e-9)
        faults = []
        if level[index] and (far(oe.estimate) or far(spared)):
            faults.append(f"risks {direction(oe)} ({rates(site)})")
        if spread[index] and far(slope):
            faults.append(f"risks {direction(site['slope'])} (slope {slope:.2f})".replace("slope -", "slope −"))
        if ranking[index] and auc < typical - AUC_TOLERANCE:
            faults.append(
                f"ranks patients less well than elsewhere ({'AUC' if scores.measure == 'auc' else 'C-index'} {auc:.2f})"
            )
        if faults:
            found[name] = "; ".join(faults)
    return dict(sorted(found.items(), key=lambda pair: -_shortfall(scores.sites[pair[0]])))


def far(ratio: float) -> bool:
    """Whether an O:E or a slope is far enough from 1 to matter."""
    return ratio < 1 / TOLERANCE or ratio > TOLERANCE


def direction(figure: Figure) -> str:
    """What an O:E or a slope away from 1 says of the risks."""
    if figure.metric == "oe":
        return "too low" if figure.estimate > 1 else "too high"
    if figure.high < 0:
        return "the wrong way round, as if the outcome were coded backwards"
    if figure.estimate <= 0:
        return "unrelated to the outcome"
    return "too close to the average" if figure.estimate > 1 else "too extreme"


def rates(site: Site) -> str:
    """The predicted and observed event rates in words."""
    expected = site["expected"]
    return f"{percent(expected.estimate / expected.rows)} predicted, {percent(expected.rate)} observed"


def distance(site: Site) -> float:
    """Between the predicted and observed event rates, in log-odds."""
    expected = site["expected"]
    return float(
        np.ptp(logit((np.array([expected.rate * expected.rows, expected.estimate]) + 0.5) / (expected.rows + 1)))
    )


def _shortfall(site: Site) -> float:
    """The log-loss less that of giving everyone the site's own event rate."""
    loss = site["log_loss"]
    return float(loss.estimate - entr([loss.rate, 1 - loss.rate]).sum())


def _wald_p(figure: Figure, ideal: float, inflation: float) -> float:
    return float(2 * ndtr(-abs(figure.estimate - ideal) / (figure.se * inflation**0.5)))


def _level_p(site: Site, inflation: float) -> float:
    """Wald's test of the CITL, or else a binomial test among as many patients as the rate is worth."""
    expected = site["expected"]
    if "citl" in site and site["citl"].known:
        return _wald_p(site["citl"], 0, inflation)
    rate = expected.estimate / expected.rows
    events, others = np.array([expected.rate, 1 - expected.rate]) * expected.effective / inflation
    as_many = betainc(events, others + 1, rate) if events else 1
    as_few = betainc(others, events + 1, 1 - rate) if others else 1
    return float(2 * min(as_many, as_few))


def _holm(p_values: list[float]) -> Flags:
    """Which tests reject at 5% over all of them together. NaN is no test."""
    p = np.array(p_values)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    rejected = np.zeros(len(p), dtype=bool)
    rejected[order] = np.logical_and.accumulate(p[order] * np.arange(len(order), 0, -1) < 0.05)
    return rejected
