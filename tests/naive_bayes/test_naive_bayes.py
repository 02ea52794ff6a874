import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special, stats
from sklearn import naive_bayes as sklearn_nb
from sklearn.datasets import load_wine
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import bayesmodels as bm
from bayesmodels.distributions.dirichlet import Dirichlet
from bayesmodels.distributions.normal_inverse_gamma import NormalPosterior
from bayesmodels.runtime import compiled_loop
from tests.samples import SAMPLES, assert_same_model

ESTIMATES = ["mle", "map", "mean", "bayes"]
TENNIS = bm.datasets.tennis()
WEATHER, PLAYED = TENNIS.drop(columns="PlayTennis"), TENNIS["PlayTennis"]
Y4 = [0, 0, 0, 1]


def create_day(**cells):
    return pd.DataFrame([dict.fromkeys(WEATHER) | cells])


def create_column(*cells):
    return pd.DataFrame({"x": cells})


def test_tennis_by_mle():
    model = bm.CategoricalNB().fit(WEATHER, PLAYED)
    days = pd.concat(
        [
            create_day(),
            create_day(Wind="Weak"),
            create_day(Outlook="Sunny", Temp="Cool", Humidity="High", Wind="Strong"),
        ]
    )
    np.testing.assert_allclose(
        model.predict_proba(days, estimate="mle")[:, 1], [9 / 14, 6 / 8, 1 - 0.7954], atol=5e-5
    )


def test_tennis_with_joint_columns():
    model = bm.NaiveBayes(joint=[("Humidity", "Wind")]).fit(WEATHER, PLAYED)
    days = pd.concat(
        [
            create_day(Humidity="High", Wind="Weak"),
            create_day(Humidity="High", Wind="Strong"),
            create_day(Wind="Weak"),
        ]
    )
    np.testing.assert_allclose(
        model.predict_proba(days, estimate="mle")[:, 1], [2 / 4, 1 / 3, 6 / 8]
    )
    assert list(model.explain(days)) == ["(prior)", "Outlook", "Temp", "Humidity & Wind"]


def test_one_joint_group_learns_xor_which_naive_bayes_cannot():
    X, y = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}), [0, 1, 1, 0]
    assert bm.NaiveBayes(joint=[("a", "b")]).fit(X, y).predict(X).tolist() == y
    np.testing.assert_allclose(bm.NaiveBayes().fit(X, y).predict_proba(X), 0.5)


def test_an_unseen_level_is_missing_unless_declared():
    X, model = create_column("a", "a", "b", "b"), bm.CategoricalNB(class_alpha=0)
    assert model.fit(X, Y4).predict_proba(create_column("c"))[0, 0] == pytest.approx(3 / 4)
    declared = X.astype(pd.CategoricalDtype(list("abc")))
    assert model.fit(declared, Y4).predict_proba(create_column("c"))[0, 0] == pytest.approx(2 / 3)


@pytest.mark.parametrize("model", [bm.BernoulliNB(class_alpha=0), bm.NaiveBayes(class_alpha=0)])
def test_missing_flags_are_skipped(model):
    proba = model.fit(create_column(0, np.nan, 1, 1), Y4).predict_proba(create_column(1, np.nan))
    np.testing.assert_allclose(proba[:, 0], [9 / 13, 3 / 4])


@pytest.mark.parametrize("estimate", ESTIMATES)
def test_constant_gaussian_column_is_ignored(estimate):
    model = bm.GaussianNB(class_alpha=0).fit(create_column(0.1, 0.1, 0.1, 0.1), Y4)
    np.testing.assert_allclose(
        model.predict_proba(create_column(0.1, 7), estimate=estimate)[:, 0], 3 / 4
    )


def test_a_one_row_gaussian_class():
    model = bm.GaussianNB(class_alpha=0).fit(create_column(0, 1, 2, 5), Y4)
    exact, nearby = model.predict_proba(create_column(5, 5.01))[:, 0]
    assert 0 < exact < 0.5
    assert nearby == pytest.approx(exact, rel=0.02)
    assert model.predict_proba(create_column(5, 5.01), estimate="mle")[:, 0].tolist() == [0, 1]


@pytest.mark.parametrize("estimate", ESTIMATES)
def test_gaussian_predictions_are_invariant_to_units(estimate):
    X, y = load_wine(return_X_y=True)
    expected = bm.GaussianNB().fit(X, y).predict_proba(X, estimate=estimate)
    for transformed, tolerance in ((X * 1e6, 1e-12), (X + 1e9, 1e-5)):
        actual = bm.GaussianNB().fit(transformed, y).predict_proba(transformed, estimate=estimate)
        np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_kinds_follow_from_all_chunks_together():
    X, y = (
        pd.DataFrame({"x": [1, 1, 2, 4], "flag": [0, 1, 1, 0], "late": [np.nan, np.nan, "u", "v"]}),
        [0, 0, 1, 1],
    )
    model = bm.NaiveBayes()
    for row in range(4):
        model.partial_fit(X.iloc[[row]].infer_objects(), y[row : row + 1])
    assert model.kinds_ == {"x": "gaussian", "flag": "bernoulli", "late": "categorical"}
    assert_same_model(model, bm.NaiveBayes().fit(X, y))


def test_multinomial_cases():
    model = bm.MultinomialNB(class_alpha=0)
    assert model.fit([[2, 0], [1, 1]], [0, 1]).predict_proba([[1, 0]], estimate="mle")[
        0, 0
    ] == pytest.approx(2 / 3)
    model.fit([[3, 1], [1, 3]], [0, 1])
    assert model.predict_proba([[10, 0]])[0, 0] == pytest.approx(26 / 27)
    assert model.predict_proba([[10, 0]], estimate="mean")[0, 0] == pytest.approx(1024 / 1025)


@pytest.mark.parametrize(("n_classes", "alpha"), [(2, 0.5), (11, 1e-40)])
def test_full_bayes_is_scipys_dirichlet_multinomial_for_long_documents(n_classes, alpha):
    rng = np.random.default_rng(0)
    X, y = rng.poisson(rng.gamma(0.5, 30, (22, 300))), np.arange(22) % n_classes
    likelihoods = [
        stats.dirichlet_multinomial.logpmf(X, alpha + X[y == c].sum(axis=0), X.sum(axis=1))
        for c in range(n_classes)
    ]
    joint = bm.MultinomialNB(alpha).fit(X, y).predict_joint_log_proba(sparse.csr_array(X))
    np.testing.assert_allclose(np.diff(joint), np.diff(likelihoods, axis=0).T, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1e-9, 0.3, 1e4])
def test_full_bayes_on_fractions_is_a_ratio_of_gamma_functions(alpha):
    rng, y = np.random.default_rng(0), np.arange(20) % 5
    X = rng.lognormal(-1, 2, (20, 60)) * (rng.random((20, 60)) < 0.3)
    a = alpha + np.array([X[y == c].sum(axis=0) for c in range(5)])
    expected = (special.gammaln(a + X[:, None]) - special.gammaln(a)).sum(axis=2)
    expected -= special.gammaln((a + X[:, None]).sum(axis=2)) - special.gammaln(a.sum(axis=1))
    actual = bm.MultinomialNB(alpha).fit(X, y).predict_joint_log_proba(sparse.csr_array(X))
    np.testing.assert_allclose(actual, expected + np.log(1 / 5), rtol=1e-9)


def test_explanations_behind_a_vectoriser_name_the_words_that_occur():
    texts = ["win cash now", "cash prize", "lunch at noon?", "see you at lunch"]
    model = make_pipeline(CountVectorizer(), bm.MultinomialNB()).fit(texts, [1, 1, 0, 0])
    contributions = bm.explain(model, ["cash for lunch"], estimate="mean").iloc[0]
    # Each class has 9 prior words, and 5 or 7 of its own.
    expected = {"(prior)": 0, "cash": np.log(3 / 14 * 16), "lunch": np.log(16 / 3 / 14)}
    assert contributions.to_dict() == pytest.approx(expected)


def test_full_bayes_is_the_integral_over_a_gaussians_mean_and_variance():
    cells = np.array([0.3, 1.1, 2.9])
    variance, mean = np.exp(np.linspace(-6, 12, 1201))[:, None], np.linspace(-9, 9, 1201)
    mean = 1.4 + mean * np.sqrt(variance)
    density = stats.invgamma.pdf(variance, 1.5, scale=2**2 / 2) * stats.norm.pdf(
        mean, 1, 10 * np.sqrt(variance)
    )
    density = (
        density
        * variance**1.5
        * stats.norm.pdf(cells[:, None, None], mean, np.sqrt(variance)).prod(axis=0)
    )
    predictive = (density * stats.norm.pdf(4, mean, np.sqrt(variance))).sum() / density.sum()
    model = bm.GaussianNB(gaussian_prior=(1, 2)).fit(cells[:, None], [0, 0, 0])
    assert np.exp(model.predict_joint_log_proba([[4]])[0, 0]) == pytest.approx(predictive, rel=1e-8)
    assert integrate.quad(
        lambda x: np.exp(model.predict_joint_log_proba([[x]])[0, 0]), -np.inf, np.inf
    )[0] == pytest.approx(1)


def test_fractions_are_levels_and_counts_and_are_never_truncated():
    assert bm.CategoricalNB().fit([[0.2], [0.9]], [0, 1]).predict([[0.9], [0.2]]).tolist() == [1, 0]
    X, y = np.array([[1.5, 0.25, 0], [0.5, 1.25, 1e-4]]), [0, 1]
    model = bm.MultinomialNB().fit(X, y)
    np.testing.assert_allclose(
        model.find_map()["word_prob"], X / X.sum(axis=1, keepdims=True), atol=1e-7
    )
    assert model.check().passed
    with pytest.raises(ValueError, match="truncate"):
        model.to_pymc(X, y)


def test_an_unbounded_dirichlet_has_its_mode_on_the_face():
    model = bm.MultinomialNB(0.5).fit([[3, 1, 0], [1, 1, 1]], [0, 1])
    for point in (model.estimate("map"), model.find_map()):
        np.testing.assert_allclose(point["word_prob"][0], [5 / 6, 1 / 6, 0], rtol=1e-7, atol=0)
    assert "unbounded" in model.check().note


def test_zero_likelihood_for_every_class_is_the_limit_of_vanishing_smoothing():
    X, y = pd.DataFrame({"a": list("ppqqq"), "b": list("uuvvv")}), [0, 0, 1, 1, 1]
    row = pd.DataFrame({"a": ["p"], "b": ["v"]})
    limit = bm.CategoricalNB(1e-10, class_alpha=0).fit(X, y).predict_proba(row)
    model = bm.CategoricalNB().fit(X, y)
    np.testing.assert_allclose(model.predict_proba(row, estimate="mle"), limit, atol=1e-8)
    assert (model.predict_joint_log_proba(row, estimate="mle") == -np.inf).all()


@pytest.mark.parametrize("n_rows", [60, 30_000], ids=["interpreted", "compiled blocks"])
@pytest.mark.parametrize(
    ("name", "options", "wrap"),
    [
        ("CategoricalNB", {"min_categories": 9}, np.asarray),
        ("CategoricalNB", {"min_categories": 9}, pd.DataFrame),
        ("BernoulliNB", {"binarize": 1.0}, np.asfortranarray),
        ("BernoulliNB", {"class_prior": [0.2, 0.3, 0.5]}, sparse.csc_matrix),
        ("MultinomialNB", {}, np.float32),
        ("MultinomialNB", {}, sparse.csr_array),
    ],
)
def test_mean_without_a_class_prior_matches_scikit_learn(name, options, wrap, n_rows):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(3, size=n_rows), rng.random(n_rows)
    X = rng.binomial(6, 0.1 + 0.02 * y[:, None] * (np.arange(20) % 3))
    model = getattr(bm, name)(alpha=0.7, class_alpha=0, **options).fit(wrap(X), y, weights)
    reference = getattr(sklearn_nb, name)(alpha=0.7, **options).fit(X, y, weights)
    np.testing.assert_allclose(
        model.predict_joint_log_proba(wrap(X), estimate="mean"),
        reference.predict_joint_log_proba(X),
        atol=1e-9,
        rtol=0,
    )
    np.testing.assert_allclose(
        model.predict_proba(wrap(X), estimate="mean"), reference.predict_proba(X), atol=1e-9, rtol=0
    )


def test_sparse_words_of_many_classes_match_scikit_learn():
    X = sparse.random_array((110, 50), density=0.2, rng=0, format="csr")
    y = np.arange(110) % 11
    np.testing.assert_allclose(
        bm.MultinomialNB().fit(X, y).predict_proba(X, estimate="mean"),
        sklearn_nb.MultinomialNB().fit(X, y).predict_proba(X),
    )


def test_gaussian_mle_matches_scikit_learn_without_smoothing():
    X, y = (np.repeat(part, 200, axis=0) for part in load_wine(return_X_y=True))
    reference = sklearn_nb.GaussianNB(var_smoothing=0).fit(X, y)
    np.testing.assert_allclose(
        bm.GaussianNB().fit(X, y).predict_log_proba(X, estimate="mle"),
        reference.predict_log_proba(X),
        rtol=1e-9,
        atol=1e-9,
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
@pytest.mark.parametrize("kind", [bm.MultinomialNB, bm.BernoulliNB, bm.CategoricalNB])
def test_compiled_loops_take_any_dtype(kind, dtype, monkeypatch):
    monkeypatch.setattr(compiled_loop, "_COMPILATION_THRESHOLD", 0)
    X, y = np.random.default_rng(0).random((30, 4)) < 0.4, np.arange(30) % 2
    actual, expected = (
        kind().fit(X.astype(d), y).predict_proba(X.astype(d)) for d in (dtype, float)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("estimate", ["map", "bayes"])
@pytest.mark.parametrize("name", ["categorical", "bernoulli", "multinomial", "gaussian", "mixed"])
def test_explanations_add_up_to_the_log_odds(name, estimate):
    model, X = SAMPLES[name].fit(), SAMPLES[name].X
    logs = model.predict_log_proba(X, estimate=estimate)
    chosen = model.explain(X, label="oak", against="ash", estimate=estimate)
    np.testing.assert_allclose(chosen.sum(axis=1), logs[:, 2] - logs[:, 0], atol=1e-10)
    best = model.explain(X, estimate=estimate)
    np.testing.assert_allclose(best.sum(axis=1), np.diff(np.sort(logs))[:, -1], atol=1e-10)


def test_contribution_is_the_change_in_log_odds():
    model = bm.NaiveBayes().fit(WEATHER, PLAYED)
    with_it, without = (
        np.diff(model.predict_log_proba(X))[:, 0] for X in (WEATHER, WEATHER.assign(Temp=None))
    )
    np.testing.assert_allclose(model.explain(WEATHER)["Temp"], with_it - without)


def test_a_single_class_and_a_class_without_rows():
    single = bm.CategoricalNB().fit(WEATHER, ["Yes"] * 14)
    assert (single.predict_proba(WEATHER) == 1).all()
    assert single.check().passed
    model = bm.CategoricalNB().partial_fit(WEATHER, PLAYED, classes=["Maybe", "No", "Yes"])
    assert model.predict_proba(create_day())[0].tolist() == pytest.approx([1 / 17, 6 / 17, 10 / 17])
    assert (model.predict_proba(WEATHER, estimate="mle")[:, 0] == 0).all()
    assert "flat" in model.check().note


def test_class_alpha_zero_is_a_constant_without_evidence():
    model = bm.CategoricalNB(class_alpha=0).fit(WEATHER, PLAYED)
    np.testing.assert_allclose(model.find_map()["class_prob"], [5 / 14, 9 / 14])
    assert model.check(model.sample(method="exact", random_seed=0)).passed
    with pytest.raises(ValueError, match="class_alpha=0"):
        model.log_evidence_  # noqa: B018


def test_large_vocabulary_stays_sparse_and_exceeds_the_nuts_limit():
    rng = np.random.default_rng(0)
    X, y = (
        sparse.random_array((200_000, 100_000), density=1e-5, rng=rng, format="csr"),
        np.arange(200_000) % 2,
    )
    for model in (
        bm.MultinomialNB().fit(X, y),
        bm.BernoulliNB().fit(X, y),
    ):  # dense, X would be 160 GB
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        with pytest.raises(ValueError, match=r'fewer features.*method="exact"'):
            model.sample(10)
        assert model.sample(2, method="exact")["posterior"].sizes["draw"] == 2


def test_the_declaration_has_as_many_variables_for_any_number_of_columns():
    counts = [
        len(bm.CategoricalNB().fit(WEATHER.iloc[:, :k], PLAYED).to_pymc().named_vars)
        for k in (1, 4)
    ]
    assert counts[0] == counts[1]


def test_the_declared_level_probabilities_are_dirichlet():
    import pymc as pm

    declared = bm.CategoricalNB(2).fit(WEATHER[["Outlook", "Wind"]], PLAYED).to_pymc()["level_prob"]
    value = np.array([[0.2, 0.3, 0.5, 0.9, 0.1], [0.6, 0.3, 0.1, 0.4, 0.6]])
    expected = [
        stats.dirichlet.logpdf(v[:3], [2] * 3) + stats.dirichlet.logpdf(v[3:], [2] * 2)
        for v in value
    ]
    np.testing.assert_allclose(pm.logp(declared, value).eval(mode="FAST_COMPILE"), expected)
    draws = pm.draw(declared, 2000, random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(draws[:, 1, 0], stats.beta(2, 4).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("model", "X", "named"),
    [
        (bm.MultinomialNB(), create_column(1, -2, 0, 1), "'x' holds -2"),
        (bm.BernoulliNB(binarize=None), create_column(1, 2, 0, 1), "'x' must hold only 0 and 1"),
        (bm.GaussianNB(), create_column(*"abcd"), "'x' must hold numbers"),
        (bm.CategoricalNB(alpha=0), create_column(*"abcd"), 'estimate="mle"'),
        (bm.NaiveBayes(kinds={"z": "gaussian"}), create_column(*"abcd"), "lacks: 'z'"),
        (bm.NaiveBayes(kinds={"x": "poisson"}), create_column(*"abcd"), "poisson"),
        (bm.NaiveBayes(joint=["x"]), create_column(*"abcd"), "list of groups"),
        (bm.NaiveBayes(class_prior=[0.5, 0.6]), create_column(*"abcd"), "add up to 1"),
    ],
)
def test_invalid_input_is_named(model, X, named):
    with pytest.raises((ValueError, TypeError), match=named):
        model.fit(X, Y4)


def test_different_kinds_do_not_merge():
    numbers, text = (
        bm.NaiveBayes().fit(X, Y4) for X in (create_column(1.5, 2, 3, 4), create_column(*"abcd"))
    )
    with pytest.raises(ValueError, match=r"'x'.*kinds differ"):
        numbers.merge(text)


@pytest.mark.parametrize("model", [bm.MultinomialNB(), bm.BernoulliNB()])
def test_duplicate_sparse_entries_are_summed(model):
    tokens = sparse.csr_array((np.ones(7), [2, 0, 2, 1, 1, 1, 0], [0, 3, 7]), shape=(2, 3))
    counts = [[1, 0, 2], [1, 3, 0]]
    expected = model.fit(counts, [0, 1]).predict_proba(counts)
    np.testing.assert_allclose(model.fit(tokens, [0, 1]).predict_proba(tokens), expected)
    assert tokens.nnz == 7


@pytest.mark.parametrize("name", ["class_prob", "level_prob", "flag_prob", "word_prob", "gaussian"])
def test_a_fault_in_the_closed_form_fails_check(name, monkeypatch):
    sample = SAMPLES["multinomial" if name == "word_prob" else "mixed"]
    if name == "gaussian":
        original_init = NormalPosterior.__init__
        monkeypatch.setattr(
            NormalPosterior,
            "__init__",
            lambda self, names, moments, prior: original_init(
                self, names, moments, prior._replace(rate=prior.rate + 3)
            ),
        )
    else:
        original_init = Dirichlet.__init__
        monkeypatch.setattr(
            Dirichlet,
            "__init__",
            lambda self, variable, prior, *rest: original_init(
                self, variable, prior + 3 * (variable == name), *rest
            ),
        )
    model = sample.fit()
    report = model.check(model.sample(100, method="exact", random_seed=0))
    assert not report.table["passed"]["density"]


@pytest.mark.parametrize("model", [bm.GaussianNB(), bm.NaiveBayes()], ids=repr)
def test_class_with_zero_weight_stays_in_classes(model):
    X, y = load_wine(return_X_y=True)
    voters = VotingClassifier([("only", model)], voting="soft")
    voters.fit(X, y, sample_weight=1.0 * (y != 0))
    assert voters.estimators_[0].classes_.tolist() == [0, 1, 2]
    assert voters.score(X[y != 0], y[y != 0]) > 0.95


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (bm.BernoulliNB(), {"binarize": 2}),
        (bm.NaiveBayes(), {"kinds": "multinomial"}),
        (bm.CategoricalNB(), {"joint": [(0, 1)]}),
    ],
)
def test_partial_fit_rejects_changed_encoding_settings(model, change):
    X = np.arange(8).reshape(4, 2)
    model.fit(X, Y4).set_params(alpha=2).partial_fit(X, Y4)
    with pytest.raises(ValueError, match=f"counted with {next(iter(change))}="):
        model.set_params(**change).partial_fit(X, Y4)
    assert model.class_count_.sum() == 8


def test_classes_attribute_is_a_copy():
    model = bm.CategoricalNB().fit(WEATHER, PLAYED)
    model.classes_[:] = "?"
    assert set(model.predict(WEATHER)) == set(model.classes_) == {"No", "Yes"}


def test_score_does_not_allocate_the_probability_matrix():
    X, y = np.arange(20_000.0)[:, None], np.arange(20_000) // 10
    model = bm.GaussianNB().fit(X, y)
    model.predict(X[:500])
    tracemalloc.start()
    accuracy, peak_bytes = model.score(X, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert accuracy == 1
    assert peak_bytes < 8 * 20_000 * 2_000 / 4


@pytest.mark.parametrize("model", [bm.MultinomialNB(), bm.BernoulliNB()], ids=repr)
@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.DataFrame, lambda t: pd.DataFrame({"n": 1, "text": t})]
)
def test_raw_text_error_suggests_a_vectorizer(model, wrap):
    with pytest.raises(ValueError, match="CountVectorizer"):
        model.fit(wrap(["win cash now", "cash prize", "lunch at noon?", "see you"]), Y4)
