"""Point prediction and scoring for the regressions whose y is a number."""

from typing import ClassVar, override

import numpy as np
import sklearn
from sklearn.base import RegressorMixin

from bayesmodels import decisions, targets
from bayesmodels.core import settings
from bayesmodels.core.target import Target
from bayesmodels.regression.estimator import Regression
from bayesmodels.regression.inputs import Block, Observed, RowKeywords
from bayesmodels.regression.prediction.posterior import MIXTURE_FLOATS_PER_ROW
from bayesmodels.regression.protocols import DesignStatistics, NumericLoss
from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.types import Estimate, RowArgument, TableLike, VectorLike
from bayesmodels.tables.design import Design
from bayesmodels.targets.amount import choose_best_amount
from bayesmodels.targets.count import choose_best_count


class NumericRegression[S: DesignStatistics](RegressorMixin, Regression[S]):
    """A regression whose y is a real number or a count."""

    target: ClassVar[Target] = targets.Real()

    @override
    def _read_training_data(
        self, X: TableLike, y: object, keywords: RowKeywords, design: Design | None = None
    ) -> Observed | None:
        if observed := super()._read_training_data(X, y, keywords, design):
            observed.validate_numeric_target(type(self).__name__)
        return observed

    def predict(
        self,
        X: TableLike,
        return_std: bool = False,
        *,
        estimate: Estimate = "bayes",
        loss: NumericLoss = "squared",
        **row_data: RowArgument,
    ) -> Array | tuple[Array, ...]:
        """Predict each row's outcome.

        Parameters
        ----------
        X : table
            The rows to predict.
        return_std : bool, default=False
            Whether to return the predictive standard deviation too, which includes the noise.
        estimate : {"bayes", "mle", "map", "mean"}, default="bayes"
            As in `predict_interval`.
        loss : {"squared", "absolute"}, Pinball or callable, default="squared"
            The prediction minimizes its expectation. A function `loss(action, y)` must broadcast.
            "squared" gives the expected outcome: its posterior mean, or under a log link its
            posterior median, which does not depend on the tail of the prior.
        **row_data
            As in `predict_interval`.

        Returns
        -------
        ndarray of shape (rows,), or a pair of them
            The predictions, and with `return_std` their standard deviations.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.LinearRegression().fit([[1], [2], [3], [4]], [2.1, 3.9, 6.1, 7.9])
        >>> model.predict([[5]], estimate="mle").round(1).tolist()
        [9.9]
        """
        posterior, is_mean = self._posterior, settings.equals_string(loss, "squared")
        minimize = choose_best_count if posterior.family.is_discrete else choose_best_amount
        if not (posterior.family.is_discrete or posterior.family.has_zero_part):
            minimize = decisions.compute_best_prediction

        def predict_block(block: Block, _: slice) -> Array:
            if is_mean:
                predictions = posterior.predict_mean(block, estimate)
            else:
                predictions = minimize(posterior.predict_distribution(block, estimate), loss)
            if return_std:
                return np.column_stack([predictions, posterior.predict_sd(block, estimate)])
            return predictions

        is_function = callable(loss) and not isinstance(loss, decisions.Pinball)
        floats_per_row = (
            0 if is_mean else MIXTURE_FLOATS_PER_ROW + 4 * is_function * decisions.OUTCOME_POINTS
        )
        inputs = self._read_inputs(X, row_data, needs_noise=return_std or not is_mean)
        results = posterior.map_blocks(
            inputs, estimate, predict_block, 2 * bool(return_std), floats_per_row
        )
        return tuple(results.T) if return_std else results

    def predictive_cdf(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        *,
        estimate: Estimate = "bayes",
        **row_data: RowArgument,
    ) -> Array:
        """Return the probability that a new outcome at each row is y or less.

        Parameters
        ----------
        X, y, estimate, **row_data
            As in `log_predictive`.

        Returns
        -------
        ndarray of shape (rows,)
            NaN for a row that `missing="drop"` excludes.
        """
        return self._evaluate_predictive("cdf", X, y, estimate, row_data)

    @override
    def score(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        sample_weight: RowArgument | None = None,
        **row_data: RowArgument,
    ) -> float:
        """Return the coefficient of determination, R², of `predict`.

        Parameters
        ----------
        X, y, sample_weight, **row_data
            As in `fit`. A row argument defaults to the column that `fit` named.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is as good as the mean of y.
        """
        weights = self._resolve_row_arguments(
            X, {"sample_weight": sample_weight}, ["sample_weight"]
        )
        observed = self._read_observed(X, y, row_data, **weights, needs_noise=False)
        posterior = self._posterior
        means = posterior.map_blocks(
            observed,
            "bayes",
            lambda block, _: posterior.predict_mean(block, "bayes"),
            floats_per_row=0,
        )
        return float(
            sklearn.metrics.r2_score(
                observed.rows.get_numeric_target(), means, sample_weight=observed.rows.weights
            )
        )

    def assess(
        self,
        X: TableLike,
        y: VectorLike | None = None,
        prob: float = 0.95,
        *,
        estimate: Estimate = "bayes",
        **row_data: RowArgument,
    ) -> Array:
        """Return `log_predictive`, `predict` and `predict_interval` as four rows, for tools."""
        q = np.array(settings.compute_tail_levels(prob))
        observed = self._read_observed(X, y, row_data)
        posterior, target = self._posterior, self._read_y(observed)

        def assess_block(block: Block, rows: slice) -> Array:
            predictive = posterior.predict_distribution(block, estimate)
            logs, means = predictive.log_pdf(target[rows]), predictive.mean()
            return np.array([logs, means, *predictive.ppf(q[:, None])]).T

        return posterior.map_blocks(observed, estimate, assess_block, 4).T
