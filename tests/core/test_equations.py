"""The displayed mathematics: it is read back from the LaTeX, and evaluated with SciPy."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from IPython.core.formatters import DisplayFormatter
from scipy import special, stats
from sklearn.base import clone

import bayesmodels as bm
from tests.samples import N_ROWS, SAMPLES, Sample


def build_log_pdf(distribution):
    return distribution.logpdf if hasattr(distribution.dist, "pdf") else distribution.logpmf


def build_ordered_logistic(eta, thresholds):
    cdf = special.expit(np.r_[-np.inf, thresholds, np.inf] - eta[:, None])
    return lambda y: np.log(np.diff(cdf)[np.arange(y.size), y])


SCIPY = {
    "Normal": stats.norm,
    "Laplace": stats.laplace,
    "StudentT": stats.t,
    "Bernoulli": stats.bernoulli,
    "Binomial": stats.binom,
    "BetaBinomial": stats.betabinom,
    "Poisson": stats.poisson,
    "NegativeBinomial": lambda mean, size: stats.nbinom(size, size / (size + mean)),
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "LogNormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "Weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "Exponential": lambda rate: stats.expon(scale=1 / rate),
}
FUNCTIONS = {name: lambda *a, f=f: build_log_pdf(f(*a)) for name, f in SCIPY.items()} | {
    "HalfStudentT": lambda df, scale: lambda x: np.log(2 * stats.t.pdf(x, df, 0, scale)),
    "OrderedLogistic": build_ordered_logistic,
    "Censored": lambda f, event: lambda y: np.where(event, f(y), f.__self__.logsf(y)),
    "Hurdle": lambda p, f: lambda y: np.where(y == 0, np.log(p), np.log1p(-p) + f(y)),
    "ZeroInflated": lambda p, f: lambda y: np.log(p * (y == 0) + (1 - p) * np.exp(f(y))),
    "logistic": special.expit,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
}


def to_python(latex):
    text = re.sub(r"\\(?:text|operatorname)\{([^{}]*)\}", r"\1", latex).replace(r"\_", "_")
    for pattern, replacement in {
        r"\\sum_j (\w+)_\{j\} \\cdot (\w)_(\{ij\}|j)": r"\2 @ \1",
        r" \\times 10\^\{(-?\d+)\}": r"e\1",
        r"\\sqrt\{(.*)\}": r"sqrt(\1)",
        r"threshold_\{1\}": "threshold[0]",
        r"threshold_\{k\+1\} - threshold_\{k\}": "threshold[1:] - threshold[:-1]",
        r"_\{[ij]\}|_i\b": "",
        r"_\{([\w=]+)\}": r"_by_name['\1']",
        r"\(([\w=]+=\w+)\)": r"features['\1']",
        r"\\cdot": "*",
        r"[\\{}]": "",
    }.items():
        text = re.sub(pattern, replacement, text)
    return text.strip()


def read_rows(latex):
    """Return the (left, relation, right) of the lines of each section."""
    sections, heading = {}, None
    for line in latex.splitlines():
        if len(cells := line.split(" & ")) == 5:
            heading = to_python(cells[0]) or heading
            sections.setdefault(heading, []).append(tuple(cells[1:4]))
    return sections


def evaluate_section(rows, variables):
    """Return the sum of the log densities that these lines state."""
    for left, relation, right in rows:
        if relation == "=":
            variables[to_python(left)] = np.array(eval(to_python(right), variables))
    statements = [map(to_python, row[::2]) for row in rows if row[1] == r"\sim"]
    return sum(eval(f"{right}({left})", variables).sum() for left, right in statements)


def build_regression_samples():
    names = ["regression", "ridge", "intercept only", "logistic", "poisson", "negative binomial"]
    names += ["gamma", "beta-binomial", "ordinal", "zero-inflated", "hurdle", "survival"]
    samples = {name: SAMPLES[name] for name in [*names, "lasso", "robust"]}
    for name in ("regression", "gamma", "ordinal"):
        sample = SAMPLES[name]
        samples[f"default {name}"] = sample._replace(model=type(sample.model)())
        samples[f"short {name}"] = Sample(type(sample.model)(), sample.X[["a", "b"]] - 2, sample.y)
    for name, source, changes in [
        ("binomial", "beta-binomial", {"noise": "binomial"}),
        ("exponential", "survival", {"distribution": "exponential"}),
        ("lognormal", "survival", {"distribution": "lognormal"}),
        ("laplace", "robust", {"noise": "laplace"}),
    ]:
        samples[name] = SAMPLES[source]._replace(
            model=clone(SAMPLES[source].model).set_params(**changes)
        )
    errors = np.linspace(1, 3, N_ROWS)
    samples["variance_weight"] = SAMPLES["regression"]._replace(
        keywords={"variance_weight": errors}
    )
    samples["standard_error"] = samples["default regression"]._replace(
        keywords={"standard_error": errors}
    )
    return samples


REGRESSIONS = build_regression_samples()


@pytest.mark.parametrize("name", REGRESSIONS)
def test_a_regression_displays_the_density_that_it_computes(name):
    sample = REGRESSIONS[name]
    model = sample.fit() if sample.model.has_reference_posterior else None
    model = model or sample.call(sample.model._resolve_prior)  # avoids running NUTS
    draws = model.sample_prior(draws=1, random_seed=0)["prior"].to_dataset()
    # Values near 1 keep the densities moderate under a wide prior.
    draws = draws.map(lambda v: 0.3 + 0.2 * np.arange(v.size).reshape(v.shape) + 0 * v)
    tree = sample.call(
        lambda *rows, **keywords: model.attach_data(
            xr.DataTree.from_dict({"posterior": draws}), *rows, **keywords
        )
    )
    constants = tree["constant_data"]
    x = constants["x"].to_pandas().T
    zero_x = pd.get_dummies(sample.X, prefix_sep="=", dtype=float)
    variables = FUNCTIONS | {"y": sample.y, "x": x.to_numpy(), "features": zero_x}
    variables |= dict(sample.keywords) | {name: zero_x[name].to_numpy() for name in "ab"}
    for variable, values in draws.isel(chain=0, draw=0).items():
        variables[variable] = values.to_numpy()
        variables[f"{variable}_by_name"] = values.to_pandas()
    sections = read_rows(model.to_latex())
    for section, group in {"Likelihood": "log_likelihood", "Prior": "log_prior"}.items():
        expected = sum(values.sum().item() for values in tree[group].values())
        assert evaluate_section(sections[section], variables) == pytest.approx(expected, rel=1e-3)


def list_statements(model, section):
    return [tuple(map(to_python, row[::2])) for row in read_rows(model.to_latex())[section]]


def list_distributions(model, section):
    return [right for _, right in list_statements(model, section)]


def test_conjugate_models_display_the_textbook_updates():
    coin = bm.BetaBernoulli(2, 2).fit([1, 1, 0, 1, 1])
    assert "5 observations" in coin.to_latex()
    assert list_distributions(coin, "Prior") + list_distributions(coin, "Posterior") == [
        "Beta(2, 2)",
        "Beta(6, 3)",
    ]
    events = bm.GammaPoisson(2, 1, dispersion=1).fit([3, 4], exposure=[2, 0.5])
    assert list_distributions(events, "Likelihood") == ["Poisson(exposure * rate)"]
    assert list_distributions(events, "Posterior") == ["Gamma(9, 3.5)"]
    dice = bm.FiniteHypotheses({"a": {1: 0.5, 2: 0.5}, "b": {1: 1}}, {"a": 0.8, "b": 0.2}).fit([1])
    assert list_distributions(dice, "Posterior") == ["0.6667", "0.3333"]
    # One observation of 2 with sd 1, and a standard normal prior.
    ridge = bm.LinearRegression(prior_scale=1, noise_scale=1, fit_intercept=False).fit([[1]], [2])
    assert list_distributions(ridge, "Posterior") == ["Normal(1, 0.7071)"]


def test_a_default_normal_mean_displays_students_interval():
    values = [4.1, 5.3, 7.2, 5.9, 6.4]
    distribution = eval(list_distributions(bm.NormalMean().fit(values), "Posterior")[0], SCIPY)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(distribution.interval(0.95), expected, rtol=2e-3)


def test_naive_bayes_displays_its_counts_plus_the_pseudo_counts():
    days = bm.datasets.tennis()
    model = bm.NaiveBayes().fit(days[["Outlook"]].assign(w=days.Wind == "Weak"), days.PlayTennis)
    assert list_distributions(model, "Posterior") == [
        *("Dirichlet(6, 10)", "Dirichlet(1, 3, 4)", "Dirichlet(5, 4, 3)"),
        *("Beta(3, 4)", "Beta(7, 4)"),
    ]


@pytest.mark.parametrize("name", ["multilevel", "grouped counts"])
def test_displayed_group_priors_have_the_median_of_the_prior_draws(name):
    model = clone(SAMPLES[name].model).set_params(group_prior=(5, [0.5, 2]))
    rows = read_rows(model.to_latex(SAMPLES[name].X))["Prior"]
    displayed = [right for left, _, right in rows if left.startswith(r"\tau")]
    medians = [
        eval(to_python(right), {"HalfStudentT": lambda df, s: stats.t.ppf(0.75, df) * s})
        for right in displayed
    ]
    draws = model.sample_prior(SAMPLES[name].X[:4], draws=4000, random_seed=0)["prior"]
    np.testing.assert_allclose(draws["group_sd"].median(["chain", "draw"]), medians, rtol=0.08)


def test_users_text_stays_text():
    latex = bm.BetaBernoulli().fit([1], [r"$a_b^c\x{<i>%&#~"]).to_latex()
    assert (
        r"\$\text{a}\_\text{b}{\hat{\ }}\text{c}{\backslash}\text{x}\{{<}\text{i}{>}\%\&\#{\sim}"
    ) in latex


def test_a_long_list_is_truncated():
    latex = bm.BetaBernoulli(1, 1).fit_counts(pd.Series(range(5000)), 5000).to_latex()
    assert "4,994 more" in latex
    assert len(latex) < 2000


def test_a_notebook_shows_the_mathematics_or_else_the_settings():
    def list_formats(model):
        return set(DisplayFormatter().format(model)[0]) - {"text/plain"}

    assert list_formats(SAMPLES["coin"].fit()) == list_formats(bm.BetaBernoulli()) == {"text/latex"}
    assert list_formats(bm.LinearRegression()) == list_formats(bm.NaiveBayes()) == {"text/html"}
    assert list_formats(bm.BetaBernoulli(alpha="a")) == {"text/html"}
    with sklearn.config_context(display="text"):
        assert not list_formats(bm.BetaBernoulli())


@pytest.mark.slow
def test_every_model_displays_without_pymc_or_draws():
    script = """
import sys
from tests.samples import EXACT, SAMPLES
for name in EXACT:
    model = SAMPLES[name].fit()
    assert "36 observations" in model._repr_mimebundle_()["text/latex"], name
    assert not {"sample", "cached_draws"} & vars(model._posterior).keys(), name
assert not {"pymc", "pytensor", "arviz", "matplotlib"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


class TestDeclarationBeforeData:
    @pytest.mark.parametrize("name", ["coin", "hierarchical", "event rates", "means", "finite"])
    def test_it_has_the_prior_alone(self, name):
        sample, fitted = SAMPLES[name], SAMPLES[name].fit()
        declaration = sample.model.to_pymc(None, sample.y)
        assert not declaration.observed_RVs + declaration.potentials
        assert set(fitted.layout_.dims) <= set(declaration.named_vars)
        assert "Likelihood" not in declaration._repr_latex_()

    def test_its_density_is_the_specified_one(self):
        declaration = bm.GammaPoisson({"a": 2, "b": 3}, 4).to_pymc()
        log_density = declaration.compile_logp(jacobian=False, mode="FAST_COMPILE")
        expected = stats.gamma.logpdf(1, [2, 3], scale=1 / 4).sum()
        assert log_density({"rate_log__": np.zeros(2)}) == pytest.approx(expected)

    @pytest.mark.parametrize("name", ["coin", "lasso", "beta-binomial", "ordinal", "mixed"])
    def test_rows_are_observed_without_a_fit(self, name):
        sample = SAMPLES[name]
        declaration = sample.call(sample.model.to_pymc)
        assert declaration.rvs_to_values[declaration.observed_RVs[0]].data.shape == (N_ROWS,)
        assert not sample.model.__sklearn_is_fitted__()

    def test_a_regression_without_y_ends_in_its_predictor(self):
        declaration = SAMPLES["logistic"].model.to_pymc(SAMPLES["logistic"].X)
        assert "eta" in declaration.named_vars
        assert not declaration.observed_RVs

    def test_a_formula_reads_its_response_from_the_table(self):
        model = clone(SAMPLES["ridge"].model).set_params(formula="log(cost) ~ x")
        declaration = model.to_pymc({"x": [1, 2], "cost": [1, np.e]})
        np.testing.assert_allclose(declaration.rvs_to_values[declaration["y"]].data, [0, 1])
        assert "log(cost)" in model.to_latex({"x": [1, 2]})

    def test_a_data_dependent_prior_is_refused(self):
        with pytest.raises(ValueError, match="State prior_scale, intercept_prior, noise_prior"):
            bm.LinearRegression().to_pymc([[1], [2]])


def test_an_extended_declaration_no_longer_displays_the_original_mathematics():
    import pymc as pm

    with bm.BetaBernoulli(2, 2).fit([1]).to_pymc() as declaration:
        assert r"\operatorname{Bernoulli}(\text{rate})" in declaration._repr_latex_()
        pm.Normal("extra")
    assert "extra" in declaration._repr_latex_()


def test_a_declaration_displays_a_graph_without_graphviz(monkeypatch):
    bundles = {}
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.setattr("IPython.display.display", lambda data, raw: bundles.update(data))
    bm.BetaBernoulli(2, 2).to_pymc([1, 0])._ipython_display_()
    assert "rate --> outcome" in bundles["text/vnd.mermaid"]
    assert "Beta}(2, 2)" in bundles["text/latex"]
