"""The same study with scikit-learn and statsmodels: folds and resamples alone, with no audit, plots or report.

python benchmarks/peer_study.py COHORT FOLDER
"""

import sys

import numpy as np
import statsmodels.api as sm
from cohorts import load
from scipy.special import logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def pipeline(solver="newton-cholesky"):
    """Impute, one-hot, logistic regression."""
    levels = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    numbers = SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")
    return make_pipeline(make_column_transformer(numbers, remainder=levels), LogisticRegression(solver=solver))


def held_out_risks(table, solver="newton-cholesky"):
    X = table.drop(columns=["y", "site"])
    folds = LeaveOneGroupOut()
    return cross_val_predict(pipeline(solver), X, table.y, groups=table.site, cv=folds, method="predict_proba")[:, 1]


def figures(y, risk):
    slope = sm.Logit(y, sm.add_constant(logit(risk))).fit(disp=False).params[1]
    return np.array([roc_auc_score(y, risk), slope, brier_score_loss(y, risk)])


def main(cohort, folder):
    table = load(cohort, folder)
    X, y = table.drop(columns=["y", "site"]), table.y.to_numpy()
    risk = held_out_risks(table)
    for site, rows in table.groupby("site").indices.items():
        if min(y[rows].sum(), (1 - y[rows]).sum()) >= 5:
            print(site, figures(y[rows], risk[rows]), y[rows].sum() / risk[rows].sum(), log_loss(y[rows], risk[rows]))
    random, gains = np.random.default_rng(0), []
    for _ in range(200):
        rows = random.integers(len(y), size=len(y))
        refitted = pipeline().fit(X.iloc[rows], y[rows]).predict_proba(X)[:, 1]
        gains.append(figures(y[rows], refitted[rows]) - figures(y, refitted))
    print("corrected", figures(y, pipeline().fit(X, y).predict_proba(X)[:, 1]) - np.mean(gains, axis=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
