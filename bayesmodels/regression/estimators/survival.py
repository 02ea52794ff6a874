"""Survival regression."""

from typing import ClassVar, Literal, Self, override

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from bayesmodels.core.settings import validate_choice, validate_number
from bayesmodels.regression.estimators.numeric import NumericRegression
from bayesmodels.regression.families.log_location_scale import LogLocationScale, LogNormal, Weibull
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.protocols import NumericLoss, Settings
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import (
    Estimate,
    GroupPriorSetting,
    PriorSetting,
    RowArgument,
    Seed,
    TableLike,
    VectorLike,
)
from bayesmodels.targets.survival import SurvivalTime, compute_concordance

_FAMILIES = {"weibull": Weibull(), "lognormal": LogNormal(), "exponential": Weibull(False)}
_BAND_ROWS, _BAND_DRAWS = 250, 1000


class SurvivalRegression(NumericRegression[GlmStatistics]):
    """Regression of the time to an event, with right censoring: an accelerated failure time model.

    log(time) = intercept + coef·x + sigma * noise, so exp(coef) is the factor by which a unit of a
    column multiplies the time. The model keeps its distinct rows.

    Parameters
    ----------
    distribution : {"weibull", "lognormal", "exponential"}, default="weibull"
        The distribution of the time. The Weibull has the shape `1 / sigma`, and the exponential
        has no `sigma`.
    formula, missing, prior_scale, prior_mean, fit_intercept, intercept_prior
        As in `LogisticRegression`, with the log time in place of the log odds.
    group_prior, random_state
        As in `LogisticRegression`.
    sigma_prior : tuple of float, default=(0.7, 2.0)
        As in `LogNormalRegression`.

    Attributes
    ----------
    coef_, intercept_, feature_names_, prior_scale_, n_dropped_, sampler_, effective_draws_
        As in `LogisticRegression`.

    References
    ----------
    Kalbfleisch and Prentice (2002). The Statistical Analysis of Failure Time Data, 2nd edition,
    chapter 3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> rows = {"months": [5, 10, 15, 30], "failed": [True, True, True, False]}
    >>> model = bm.SurvivalRegression("exponential", formula="months ~ 1").fit(rows, event="failed")
    >>> model.predict({"months": [0]}, estimate="mle", loss="squared").round().tolist()
    [20.0]
    """

    target = SurvivalTime()
    _row_keywords = _response_keywords = LogLocationScale.row_arguments
    __metadata_request__score: ClassVar = {"event": None}

    def __init__(
        self,
        distribution: Literal["weibull", "lognormal", "exponential"] = "weibull",
        *,
        formula: str | None = None,
        missing: Literal["error", "drop"] = "error",
        prior_scale: PriorSetting | Literal["auto", "evidence"] = "auto",
        prior_mean: PriorSetting = 0,
        fit_intercept: bool = True,
        intercept_prior: tuple[float, float] | Literal["auto"] = "auto",
        sigma_prior: tuple[float, float] = (0.7, 2.0),
        group_prior: GroupPriorSetting = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.distribution = distribution
        self.formula = formula
        self.missing = missing
        self.prior_scale = prior_scale
        self.prior_mean = prior_mean
        self.fit_intercept = fit_intercept
        self.intercept_prior = intercept_prior
        self.sigma_prior = sigma_prior
        self.group_prior = group_prior
        self.random_state = random_state

    @staticmethod
    @override
    def _create_family(settings: Settings) -> LogLocationScale:
        return _FAMILIES[
            validate_choice(settings["distribution"], "distribution", tuple(_FAMILIES))
        ]

    @override
    def _describe_outcome(self) -> tuple[str, str]:
        note = "" if "event" in self._row_arguments else "no event=, so no time is censored"
        return note, super()._describe_outcome()[1]

    @override
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    @override
    def fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        event: RowArgument | None = None,
    ) -> Self:
        """Fit the model to a table of times.

        Parameters
        ----------
        X, y, sample_weight
            As in `LinearRegression.fit`. y is the time of the event, or of the last observation.
        event : array-like of shape (rows,), bool or str, optional
            True or 1 where the event was observed, and False or 0 where the time is censored; or
            the name of such a column. By default no time is censored.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit_rows(X, y, {"sample_weight": sample_weight, "event": event})

    @override
    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        event: RowArgument | None = None,
    ) -> Self:
        """Add rows to the fit. They may bring new levels.

        Parameters
        ----------
        X, y, sample_weight, event
            As in `fit`.

        Returns
        -------
        self
            The model, as if it had been fitted to all the rows so far.
        """
        return self._add_rows(X, y, {"sample_weight": sample_weight, "event": event})

    @override
    def predict(  # type: ignore[override]
        self,
        X: TableLike,
        return_std: bool = False,
        *,
        estimate: Estimate = "bayes",
        loss: NumericLoss = "absolute",
    ) -> Array | tuple[Array, ...]:
        """Predict each row's median time, or with `loss="squared"` its mean time.

        Parameters
        ----------
        X, return_std, estimate, loss
            As in `LinearRegression.predict`.

        Returns
        -------
        ndarray of shape (rows,), or a pair of them
            The predictions, and with `return_std` the predictive standard deviations.
        """
        return super().predict(X, return_std, estimate=estimate, loss=loss)

    def predict_survival(
        self, X: TableLike, times: VectorLike | float, *, estimate: Estimate = "bayes"
    ) -> pd.DataFrame:
        """Predict the probability that each row's event comes after each time.

        Parameters
        ----------
        X, estimate
            As in `predict`.
        times : array-like of shape (times,) or float
            In the units of y.

        Returns
        -------
        pandas.DataFrame
            A row for each row of X, and a column for each time.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.SurvivalRegression("exponential").fit([[0], [0], [1]], [10, 30, 5])
        >>> model.predict_survival([[0]], [0, 20], estimate="mle").round(2).to_numpy().tolist()
        [[1.0, 0.37]]
        """
        inputs, posterior = self._read_inputs(X, {}), self._posterior
        columns = pd.Index(np.atleast_1d(np.asarray(times)), name="time")
        values = np.array([validate_number(time, "times") for time in columns.tolist()])[:, None]

        def predict_block(block: Block, _: slice) -> Array:
            return 1 - posterior.predict_distribution(block, estimate).cdf(values).T

        survival = posterior.map_blocks(inputs, estimate, predict_block, columns.size)
        return pd.DataFrame(survival, inputs.table.index, columns)

    def compute_survival_band(self, X: TableLike, times: Array, q: Array) -> Array:
        """Return quantiles of the rows' average survival, as (quantile, time), for the plot."""
        block, posterior = self._read_inputs(X, {}).read_all(), self._posterior
        order = posterior.predict_mean(block, "mean").argsort()
        block = block.take(
            order[np.linspace(0, order.size, 2 * min(order.size, _BAND_ROWS) + 1)[1::2].astype(int)]
        )
        draws = {name: values[:_BAND_DRAWS] for name, values in posterior.cached_draws.items()}
        [eta] = posterior.compute_predictors(block, draws, np.random.default_rng(0))
        parameters = [values[:, None] for values in self._family.get_parameters(draws)]
        cdfs = [self._family.compute_cdf(time, eta, parameters, {}).mean(axis=1) for time in times]
        return np.quantile(1 - np.array(cdfs), q, axis=1)

    @override
    def score(  # type: ignore[override]
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        *,
        event: RowArgument | None = None,
    ) -> float:
        """Return Harrell's concordance index: how often the earlier of two events was predicted so.

        Parameters
        ----------
        X, y, sample_weight, event
            As in `fit`. A row argument defaults to the column that `fit` named.

        Returns
        -------
        float
            1 if the predictions order all comparable pairs of rows, and 0.5 for chance.
        """
        weights = self._resolve_row_arguments(
            X, {"sample_weight": sample_weight}, ["sample_weight"]
        )
        observed, posterior = (
            self._read_observed(X, y, {"event": event}, **weights),
            self._posterior,
        )
        means = posterior.map_blocks(
            observed, "mean", lambda block, _: posterior.predict_mean(block, "mean")
        )
        times, frequencies = self._read_y(observed), observed.rows.get_weights(slice(0, means.size))
        events = observed.row_data.get("event", np.ones(means.size))
        return compute_concordance(times, events, means, frequencies)
