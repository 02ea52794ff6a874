"""Comparison of fitted models by Bayes factors and by leave-one-out cross-validation."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping, Set

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bayesmodels.comparison import pipelines, same_data
from bayesmodels.comparison.inputs import read_dataset
from bayesmodels.comparison.log_scale import LogScale, find_log_scale
from bayesmodels.core import settings
from bayesmodels.core.model import Model
from bayesmodels.core.posterior import UndefinedError
from bayesmodels.core.target import Dataset
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress
from bayesmodels.runtime.types import RowArgument, Seed, TableLike, VectorLike

type _Notes = dict[Hashable, list[str]]


def compare_models(
    models: Mapping[Hashable, BaseEstimator],
    X: TableLike | Mapping[Hashable, TableLike] | None = None,
    y: VectorLike | Mapping[Hashable, VectorLike] | None = None,
    *,
    random_seed: Seed = 0,
    **keywords: RowArgument,
) -> pd.DataFrame:
    """Rank models of one target by their evidence and, given their rows, by leave-one-out.

    A specified prior is used as it is. A regression's default coefficient prior is made for
    estimation, so Zellner and Siow's prior for testing replaces it. `note` names the prior, or
    says why the model has no Bayes factor. Beside a model of y, one of the formula
    `log(y) ~ ...` is converted to the scale of y by the Jacobian.

    Parameters
    ----------
    models : mapping
        Fitted models, or Pipelines that end in them, by name.
    X : table or mapping, optional
        The first argument of `fit`, or a dict with one for each name. A model that was fitted to
        named columns selects them from a wider table. Without X, only the evidence is compared.
    y : array-like or mapping, optional
        The second argument of `fit`, in the same forms.
    random_seed : int or numpy.random.Generator, default=0
        The seed of the draws of a model without a reference posterior.
    **keywords
        Row arguments, such as `exposure`. Each goes to the models that were fitted with it.

    Returns
    -------
    pandas.DataFrame
        A row for each model, the best first: by `elpd_loo` if there are rows, else by evidence.
        `log_bayes_factor` and `bayes_factor` are against the model of highest `log_evidence`.
        `elpd_diff` is from the highest `elpd_loo`, with the paired standard error `diff_se`, and
        `p_loo` is the effective number of parameters. `note` names the prior of the evidence, or
        says why a value is NaN.

    Raises
    ------
    ValueError
        If the targets differ; or if classifiers differ in their columns or kinds, so that they
        have no Bayes factor, and there are no rows for leave-one-out.

    References
    ----------
    Zellner and Siow (1980). Posterior odds ratios for selected regression hypotheses.

    Sabanés Bové and Held (2011). Hyper-g priors for generalized linear models. Bayesian Analysis 6.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12.0]}
    >>> models = {f: bm.LinearRegression(formula=f).fit(rows) for f in ("y ~ 1", "y ~ x")}
    >>> bm.compare_models(models).index.tolist()
    ['y ~ x', 'y ~ 1']
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError(f"models must be a dict of fitted models by name; got {models!r}.")
    if any(isinstance(model, tuple | list) for model in models.values()):
        raise TypeError("models holds only the models. Give each one's own rows as X={name: rows}.")
    if X is None and y is not None:
        raise ValueError("Leave-one-out needs X as well as y.")
    if X is None:
        settings.validate_unused("a call without the rows X", **keywords)
    estimators = {name: pipelines.get_last_step(model) for name, model in models.items()}
    same_data.validate_same_target(estimators)
    notes: _Notes = {name: [] for name in models}
    matched = {name: model._match_rivals(estimators.values()) for name, model in estimators.items()}
    evidence = np.array([_compute_evidence(matched[name], notes[name]) for name in models])
    scales = _find_log_scales(estimators)
    for name, scale in scales.items():
        row_count, mean, _ = estimators[name].compute_fingerprint().target.values
        evidence[list(models).index(name)] += row_count * scale.compute_log_jacobian(mean)
        notes[name].append(f"on the scale of {scale.column}")
    log_factors = evidence - np.fmax.reduce(evidence)
    if np.count_nonzero(~np.isnan(evidence)) == 1 < len(models):  # there is no rival to beat
        log_factors[:] = np.nan
    if (reason := same_data.find_feature_difference(estimators)) is not None:
        if X is None:
            raise ValueError(
                f"There is no Bayes factor: {reason}, and a classifier's evidence covers its "
                "features too. Pass X and y to compare the models by leave-one-out."
            )
        log_factors[:] = np.nan
        for model_notes in notes.values():
            if not any(note.startswith("no Bayes factor") for note in model_notes):
                model_notes.append("no Bayes factor: the features differ")
    columns = {
        "log_evidence": evidence,
        "log_bayes_factor": log_factors,
        "bayes_factor": np.exp(log_factors),
    }
    if X is not None:
        datasets = _read_datasets(models, X, y, keywords)
        columns |= _compute_loo_columns(models, datasets, scales, notes, random_seed)
    table = pd.DataFrame(columns, pd.Index(list(models), name="model", tupleize_cols=False))
    table["note"] = ["; ".join(model_notes) for model_notes in notes.values()]
    by = "log_evidence" if X is None else "elpd_loo"
    return table.sort_values(by, ascending=False, kind="stable")


def _find_log_scales(models: Mapping[Hashable, Model]) -> dict[Hashable, LogScale]:
    """Return the scales of the models of log(y), unless all models have the same scale."""
    scales = {name: find_log_scale(model) for name, model in models.items()}
    first, *others = (model.compute_fingerprint().target for model in models.values())
    return {} if all(map(first.matches, others)) else {k: v for k, v in scales.items() if v}


def _get_outcomes(dataset: Dataset, scale: LogScale | None) -> Array:
    if dataset.classes is not None:  # models may order the classes differently
        return dataset.classes[dataset.target]
    return scale.invert(dataset.target) if scale else dataset.target


def _are_equal(left: Array, right: Array) -> bool:
    if left.shape == right.shape and left.dtype.kind == right.dtype.kind == "f":
        return np.allclose(left, right, rtol=1e-10, atol=1e-12 * np.abs(left).max(initial=0))
    return np.array_equal(left, right)


def _compute_evidence(model: Model, notes: list[str]) -> float:
    """Return the log evidence for a Bayes factor or NaN, and note its prior or the reason."""
    if not model.has_reference_posterior:
        notes.append("no evidence: no closed form")
        return np.nan
    try:
        log_evidence, prior_name = model._compute_comparison_evidence()
    except UndefinedError as error:
        reason = "improper prior" if "improper" in str(error) else str(error)
        notes.append(f"no Bayes factor: {reason}")
        return np.nan
    if prior_name or model.is_empirical_bayes_:
        notes.append(prior_name or "empirical Bayes")
    return log_evidence


def _select_rows(rows: object, name: Hashable, names: Set[Hashable], argument: str) -> object:
    """Return a model's entry of a dict by model name. Any other dict is a table."""
    if not isinstance(rows, Mapping) or names.isdisjoint(rows):
        return rows
    if name not in rows:
        raise ValueError(f"{argument} is a dict by model name, but has no entry for {name!r}.")
    return rows[name]


@contextlib.contextmanager
def _prefix_errors(name: Hashable) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Model {name!r}: {error}") from None


def _read_datasets(
    models: Mapping[Hashable, BaseEstimator], X: object, y: object, keywords: dict[str, RowArgument]
) -> dict[Hashable, Dataset]:
    """Read each model's rows, without the row arguments that only other models' fits got."""
    fitted = {
        name: set(pipelines.get_last_step(model)._row_arguments) for name, model in models.items()
    }
    datasets, used = {}, set().union(*fitted.values()) - {"sample_weight"}
    for name, model in models.items():
        has_no_groups = getattr(model, "labels_", ()) is None
        table = _select_rows(X, name, models.keys(), "X")
        target = None if has_no_groups else _select_rows(y, name, models.keys(), "y")
        selected = {key: value for key, value in keywords.items() if key not in used - fitted[name]}
        with _prefix_errors(name):
            datasets[name] = read_dataset(model, table, target, **selected)
    return datasets


def _compute_loo_columns(
    models: Mapping[Hashable, BaseEstimator],
    datasets: dict[Hashable, Dataset],
    scales: dict[Hashable, LogScale],
    notes: _Notes,
    random_seed: Seed,
) -> dict[str, Array]:
    first = next(iter(models))
    pointwise = np.full((len(models), datasets[first].target.size), np.nan)
    p_loo = np.full(len(models), np.nan)
    for index, (name, model) in enumerate(
        track_progress(models.items(), len(models), "Leaving one out")
    ):
        if not _are_equal(*(_get_outcomes(datasets[k], scales.get(k)) for k in (name, first))):
            raise ValueError(
                f"The rows of {first!r} and {name!r} have different targets, or another order."
            )
        with _prefix_errors(name):
            try:
                pointwise[index], p_loo[index] = _compute_loo(
                    model, datasets[name], notes[name], random_seed
                )
            except UndefinedError:
                notes[name].append("no leave-one-out: improper without some row")
        if name in scales:
            pointwise[index] += scales[name].compute_log_jacobian(datasets[name].target)
    totals, sqrt_n = pointwise.sum(axis=1), np.sqrt(pointwise.shape[1])
    with np.errstate(invalid="ignore"):  # an impossible row makes a total -inf
        differences = pointwise - pointwise[np.argsort(-totals)[0]]
        return {
            "elpd_loo": totals,
            "loo_se": sqrt_n * pointwise.std(axis=1),
            "p_loo": p_loo,
            "elpd_diff": differences.sum(axis=1),
            "diff_se": sqrt_n * pd.DataFrame(differences.T).std(skipna=False).to_numpy(),
        }


def _compute_loo(
    model: BaseEstimator, dataset: Dataset, notes: list[str], random_seed: Seed
) -> tuple[Array, float]:
    """Return each row's log predictive given the others, and the effective number of parameters."""
    last = pipelines.get_last_step(model)
    rows = (pipelines.transform_inputs(model, dataset.X), dataset.y)
    if last.has_reference_posterior:
        held_out = last.log_predictive_loo(*rows, sample_weight=1, **dataset.row_data)
        return held_out, float((last.log_predictive(*rows, **dataset.row_data) - held_out).sum())
    if not last.is_fitted_to(*rows):
        raise ValueError("Leave-one-out needs exactly the rows that the model was fitted to.")
    idata = last.attach_data(last.sample(random_seed=random_seed), *rows, sample_weight=1)
    import arviz as az

    result = az.loo(idata, pointwise=True)
    notes.append("leave-one-out by importance sampling" + ", unreliable" * bool(result.warning))
    return result.elpd_i.to_numpy(), float(result.p)
