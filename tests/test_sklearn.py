import inspect

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bayesmodels as bm
from bayesmodels.regression.families.negative_binomial import NegativeBinomial

# The checks' 15 x 30 table can be fitted exactly, so the noise's posterior is a funnel.
EXACT_FIT = [pytest.mark.filterwarnings("ignore:The posterior is hard"), pytest.mark.slow]


class RoundingNegativeBinomial(NegativeBinomial):
    def validate_response(self, y, row_data, display_name):
        return np.round(np.abs(y)).astype(int)


class RoundingCountRegression(bm.CountRegression):
    """The checks' targets have fractions, which a model of counts must reject."""

    @staticmethod
    def _create_family(settings):
        return RoundingNegativeBinomial()


@pytest.mark.parametrize(
    "model",
    [
        bm.LinearRegression(),
        bm.LinearRegression(prior_scale="evidence"),
        bm.LogisticRegression(),
        RoundingCountRegression(),
        pytest.param(bm.GammaRegression(), marks=EXACT_FIT),
        pytest.param(bm.LogNormalRegression(), marks=EXACT_FIT),
        pytest.param(bm.SurvivalRegression(), marks=EXACT_FIT),
        bm.OrdinalRegression(),
        bm.NaiveBayes(),
        bm.CategoricalNB(),
        bm.BernoulliNB(),
        bm.MultinomialNB(),
        bm.GaussianNB(),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.slow
def test_estimator_checks(model):
    is_ordinal = isinstance(model, bm.OrdinalRegression)
    expected = {"check_classifiers_classes": "text labels need an order"} if is_ordinal else None
    results = check_estimator(model, on_fail=None, expected_failed_checks=expected)
    assert len(results) > 40
    assert {
        r["check_name"]: str(r["exception"])[:300] for r in results if r["status"] == "failed"
    } == {}


def test_grid_search_over_a_pipeline_agrees_with_ridge():
    X, y = load_diabetes(return_X_y=True)
    scales = np.array([0.01, 0.1, 1])
    model = bm.LinearRegression(noise_scale=1, intercept_prior=(0, np.inf))
    actual = GridSearchCV(
        make_pipeline(StandardScaler(), model), {"linearregression__prior_scale": scales}
    )
    expected = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": scales**-2})
    np.testing.assert_allclose(
        *(search.fit(X, y).cv_results_["mean_test_score"] for search in (actual, expected))
    )


def test_grid_search_over_a_table_of_text():
    days = bm.datasets.tennis()
    search = GridSearchCV(
        make_pipeline(bm.CategoricalNB()),
        {"categoricalnb__alpha": [1, 1e6]},
        cv=2,
        scoring="neg_log_loss",
    )
    scores = search.fit(days.iloc[:, :4], days["PlayTennis"]).cv_results_["mean_test_score"]
    assert np.isfinite(scores).all()
    assert scores[0] != scores[1]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {}, cv=2, error_score="raise"),
        lambda model: BaggingClassifier(model, 3, max_samples=50, random_state=0),
        lambda model: AdaBoostClassifier(model, n_estimators=3, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
    ids=["search", "bagging", "boosting", "calibration"],
)
@pytest.mark.parametrize("model", [bm.GaussianNB(), bm.LogisticRegression()], ids=repr)
def test_meta_estimators_fit_with_weights(wrap, model):
    X, y = (part[50:] for part in load_iris(return_X_y=True))
    fitted = wrap(model).fit(X, y, sample_weight=1.0 + np.arange(100) % 3)
    assert np.mean(fitted.predict(X) == y) > 0.85


def test_every_public_signature_can_be_read():
    """Reading one evaluates its annotations, so those of lazy imports stay in quotes."""
    members = [getattr(module, name) for module in (bm, bm.plots) for name in module.__all__]
    methods = [
        method
        for member in filter(inspect.isclass, members)
        for name, method in inspect.getmembers(member, inspect.isfunction)
        if not name.startswith("_")
    ]
    for function in [*filter(inspect.isfunction, members), *methods]:
        assert inspect.signature(function).return_annotation is not inspect.Signature.empty or (
            not function.__module__.startswith("bayesmodels")
        )
