"""After the first study: `validate` beside scikit-learn and statsmodels, `update` on ist, and two jobs beside one.

pip install statsmodels
python benchmarks/using.py validate [ROWS SITES]
python benchmarks/using.py update FOLDER_OF_COHORTS
python benchmarks/using.py jobs FOLDER_OF_COHORTS
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import process, race  # isort: split

import cohorts
import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import rankdata
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects

import soundrisk


def risks(rows, sites, path=None):
    random = np.random.default_rng(0)
    site, log_odds = random.integers(sites, size=rows), random.normal(-2, 1.2, rows)
    y = random.logistic(size=rows) < 0.9 * log_odds + random.normal(0, 0.3, sites)[site]
    table = pd.DataFrame({"site": site, "risk": expit(log_odds).round(6), "y": y.astype(int)})
    return table.to_csv(path, index=False) if path else table


def peer_figures(rows):
    """Each estimate and its variance. Neither library has one for the AUC, so that is DeLong's from ranks."""
    y, risk = rows.y.to_numpy(), rows.risk.to_numpy()
    log_odds, ranks = logit(risk), rankdata(risk)
    places = [(ranks[y == side] - rankdata(risk[y == side])) / (y != side).sum() for side in (0, 1)]
    slope = sm.Logit(y, sm.add_constant(log_odds)).fit(disp=0)
    citl = sm.Logit(y, np.ones(len(y)), offset=log_odds).fit(disp=0)
    return {
        "auc": (roc_auc_score(y, risk), sum(it.var(ddof=1) / len(it) for it in places)),
        "slope": (slope.params[1], slope.bse[1] ** 2),
        "citl": (citl.params[0], citl.bse[0] ** 2),
        "oe": (np.log(y.sum() / risk.sum()), (1 - y.mean()) / y.sum()),
        "brier": (brier_score_loss(y, risk), ((y - risk) ** 2).var() / len(y)),
        "log_loss": (log_loss(y, risk), np.log(np.where(y, risk, 1 - risk)).var() / len(y)),
    }


def peer(table):
    overall, sites = peer_figures(table), [peer_figures(rows) for _, rows in table.groupby("site")]
    for name in "auc", "slope", "citl", "oe":
        combine_effects(*np.transpose([it[name] for it in sites]))
    smooth = sm.nonparametric.lowess(table.y, table.risk, it=0, delta=0.01 * np.ptp(table.risk))
    return overall, np.abs(smooth[:, 1] - smooth[:, 0]).mean()


def validate(rows=1_000_000, sites=100):
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as apart:  # a child's peak memory starts from its parent's
            apart.submit(risks, int(rows), int(sites), data := Path(folder, "risks.csv")).result()
        options = "--outcome", "y", "--site", "site", "--risk", "risk", "--out", Path(folder, "out")
        print(
            "The whole command: {:.1f} CPU s, {:.2f} GB".format(*process("-m", "soundrisk", "validate", data, *options))
        )
    table = risks(int(rows), int(sites))

    def ours():
        return soundrisk.validate(table, outcome="y", site="site", risk="risk", progress=False).metrics

    found, (expected, _) = ours().query("scope == 'overall'").set_index("metric").estimate, peer(table)
    assert all(abs(found[name] - expected[name][0]) < 1e-6 for name in expected.keys() - {"oe"})
    mine, theirs = race(ours, lambda: peer(table), repeats=3)
    print(f"The figures: {mine:.2f} s against {theirs:.2f} s, a ratio of {theirs / mine:.1f}")


def update(folder, draws=10):
    """Each country in turn is new. The patients who are not drawn, 50 or more, judge."""
    table, found, roles = cohorts.load("ist", folder), [], {"outcome": "y", "progress": False}
    for country, own in table.groupby("site"):
        if len(own) < 100:
            continue
        model = soundrisk.study(table[table.site != country], site="site", bootstrap=0, **roles).model
        own = own.assign(log_odds=model.decision_function(own))
        for size in (it for it in (50, 200, 1000) if it + 50 <= len(own)):
            for draw in range(int(draws)):
                rest = own.drop((drawn := own.sample(size, random_state=draw)).index)
                plain = sm.GLM(drawn.y, sm.add_constant(drawn.log_odds), sm.families.Binomial()).fit()
                each = {
                    "no update": expit(rest.log_odds),
                    "plain": plain.predict(sm.add_constant(rest.log_odds)),
                    "update": soundrisk.update(model, drawn, outcome="y").model.predict_proba(rest)[:, 1],
                }
                found.append({"size": size, "country": country} | {k: log_loss(rest.y, it) for k, it in each.items()})
    by_country = pd.DataFrame(found).groupby(["size", "country"]).mean()
    print(by_country.groupby("size").mean().round(4).assign(countries=by_country.groupby("size").size()))


def jobs(folder, resamples=2000):
    """Seconds on the clock, for the whole command on gusto."""
    with tempfile.TemporaryDirectory() as out:
        cohorts.load("gusto", folder).to_csv(data := Path(out, "gusto.csv"), index=False)
        seconds = []
        for count in 1, 2:
            options = "--outcome", "y", "--site", "site", "--bootstrap", resamples, "--jobs", count
            start = time.perf_counter()
            process("-m", "soundrisk", "study", data, *options, "--out", Path(out, str(count)))
            seconds.append(time.perf_counter() - start)
        assert len({Path(out, count, "metrics.csv").read_bytes() for count in "12"}) == 1
    print(f"One job {seconds[0]:.1f} s, two {seconds[1]:.1f} s: a ratio of {seconds[0] / seconds[1]:.2f}")


if __name__ == "__main__":
    {"validate": validate, "update": update, "jobs": jobs}[sys.argv[1]](*sys.argv[2:])
