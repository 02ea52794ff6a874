import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

import bayesmodels as bm

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(list("bcd"), 3000)})
TABLE.loc[5, "g"] = "a"  # a reference level that only one fold has
TABLE["y"] = TABLE["x"] ** 2 + rng.normal(size=3000)
X, Y = TABLE[["x", "g"]], TABLE["y"]
FOLDS = KFold(3, shuffle=True, random_state=0)


def test_a_mistyped_keyword_is_named():
    with pytest.raises(TypeError, match="takes no keyword 'sizes'"):
        bm.learning_curve(bm.LinearRegression(), X, Y, sizes=[10, 20])


@pytest.mark.parametrize(
    ("model", "rows", "cv", "merges"),
    [
        (bm.LinearRegression(), (X, Y), FOLDS, 3),
        (bm.LinearRegression(), (X, Y), RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), 6),
        (bm.LinearRegression(), (X, Y), TimeSeriesSplit(3), 0),
        (bm.LinearRegression(formula="y ~ g * x"), (TABLE,), FOLDS, 3),
        (bm.LinearRegression(formula="y ~ bs(x, df=4)"), (TABLE,), FOLDS, 0),
        (bm.LogisticRegression(random_state=0), (X, Y > 1), FOLDS, 3),
        (bm.NaiveBayes(), (X, Y > 1), FOLDS, 3),
        (bm.NormalMean(), (Y, X["g"].replace("a", "b")), FOLDS, 3),
    ],
)
def test_merged_folds_score_as_fitted_training_sets_do(model, rows, cv, merges, monkeypatch):
    merged, merge = [], type(model).merge
    monkeypatch.setattr(type(model), "merge", lambda *two: merged.append(merge(*two)) or merged[-1])
    table = bm.compare_estimates(model, *rows, cv=cv)
    assert len(merged) == merges
    monkeypatch.setattr("bayesmodels.comparison.folds._MIN_ROWS_PER_MERGE", np.inf)
    fitted = bm.compare_estimates(model, *rows, cv=cv)
    pd.testing.assert_frame_equal(table, fitted, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("compare", [bm.compare_estimates, bm.learning_curve])
def test_a_model_fitted_with_exposure_is_not_scored_without_it(compare):
    x, counts, exposure = np.arange(8.0)[:, None], np.arange(8), np.arange(1, 9)
    for model, rows in ((bm.CountRegression(), (x, counts)), (bm.GammaPoisson(), (counts,))):
        with pytest.raises(ValueError, match="pass exposure="):
            compare(model.fit(*rows, exposure=exposure), *rows)
