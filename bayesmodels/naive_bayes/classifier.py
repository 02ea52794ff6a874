"""The base class of the naive Bayes classifiers: fitting, prediction and explanation."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Self, override

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils import Tags

from bayesmodels import targets
from bayesmodels.core import settings
from bayesmodels.core.equations import Equations
from bayesmodels.core.fit import cache_per_fit
from bayesmodels.core.layout import Layout, build_coordinate
from bayesmodels.core.loo import LeaveOneOut
from bayesmodels.core.observations import Observations
from bayesmodels.core.row_arguments import record_row_arguments
from bayesmodels.core.summary import select_strongest_effects
from bayesmodels.core.tabular import TabularModel
from bayesmodels.core.target import Dataset, Fingerprint, InputData, Totals
from bayesmodels.diagnosis.predictions import Predictions
from bayesmodels.naive_bayes.column_spec import ColumnSpec, Settings, validate_same_encoding
from bayesmodels.naive_bayes.effects import compute_likelihood_ratios
from bayesmodels.naive_bayes.equations import build_classifier_equations
from bayesmodels.naive_bayes.exact.joint import (
    compute_joint_log_likelihood,
    distribute_feature_likelihood,
)
from bayesmodels.naive_bayes.exact.posterior import NaiveBayesPosterior
from bayesmodels.naive_bayes.exact.scores import find_best_classes, normalize_scores
from bayesmodels.naive_bayes.explanation import Contributions, choose_class_pairs
from bayesmodels.naive_bayes.layout import build_classifier_layout
from bayesmodels.naive_bayes.parts import Cells
from bayesmodels.naive_bayes.priors.columns import Features, read_class_prior, validate_priors
from bayesmodels.naive_bayes.priors.gaussian import read_gaussian_prior
from bayesmodels.naive_bayes.reader import CellReader
from bayesmodels.naive_bayes.statistics.classes import ClassStatistics
from bayesmodels.naive_bayes.statistics.reduction import reduce_rows
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import ESTIMATES, Array, Values
from bayesmodels.runtime.blocks import stack_blocks
from bayesmodels.runtime.types import Estimate, Label, RowArgument, Seed, TableLike, VectorLike
from bayesmodels.tables.labels import Columns, Levels, format_labels, get_class_pair_indices
from bayesmodels.tables.rows import Rows, validate_has_rows
from bayesmodels.tables.table import Table
from bayesmodels.targets.classifier import ClassPredictions

if TYPE_CHECKING:
    import pymc as pm

    from bayesmodels.naive_bayes.ppl.declaration import NaiveBayesDeclaration


class Classifier(ClassPredictions, TabularModel[ClassStatistics]):
    """p(class | row) ∝ p(class) · Π p(cell | class). Subclasses specify the column kinds."""

    target = targets.Classes()

    @staticmethod
    @abstractmethod
    def _build_spec(parameters: Settings) -> ColumnSpec: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_settings(self) -> None:
        parameters = self._get_settings()
        self._build_spec(parameters).validate()
        validate_priors(parameters)

    def fit(self, X: TableLike, y: VectorLike, sample_weight: RowArgument | None = None) -> Self:
        """Compute the posterior from labeled rows. Missing values are skipped.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features: an array, a sparse array, or a pandas, Polars or Arrow table.
        y : array-like of shape (rows,)
            The class label of each row.
        sample_weight : array-like, float or str, optional
            The frequency of each row, or the name of its column in `X`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NaiveBayes().fit([["sun"], ["sun"], ["rain"]], ["walk", "walk", "bus"]).class_count_
        array([1., 2.])
        """
        self._validate_settings()
        statistics = validate_has_rows(
            self._compute_statistics(X, y, sample_weight, None), sample_weight
        )
        parameters = self._get_settings()
        read_class_prior(parameters["class_prior"], statistics.labels)
        read_gaussian_prior(parameters.get("gaussian_prior", "auto"), statistics.numbers.names)
        return self._set_fit(statistics, record_row_arguments(sample_weight=sample_weight))

    def partial_fit(
        self,
        X: TableLike,
        y: VectorLike,
        classes: Iterable[Label] | None = None,
        sample_weight: RowArgument | None = None,
    ) -> Self:
        """Update the posterior with more rows, which may have new classes and levels.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The class label of each row.
        classes : array-like, optional
            All labels, so that a class without rows so far has its prior probability.
        sample_weight : array-like, float or str, optional
            As in `fit`.

        Returns
        -------
        self
            The updated model, equal to a `fit` of all the rows so far.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().partial_fit([["sun"]], ["walk"])
        >>> model.partial_fit([["rain"]], ["bus"]).classes_.tolist()
        ['bus', 'walk']
        """
        if self.__sklearn_is_fitted__():
            validate_same_encoding(self._fit.settings, self._get_settings())
        self._validate_settings()
        sample_weight = self._resolve_row_arguments(
            X, {"sample_weight": sample_weight}, optional=["sample_weight"]
        )["sample_weight"]
        statistics = self._compute_statistics(X, y, sample_weight, self._current_schema, classes)
        return self._add_statistics(statistics, record_row_arguments(sample_weight=sample_weight))

    def _compute_statistics(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: RowArgument | None,
        previous: ClassStatistics | None,
        classes: Iterable[Label] | None = None,
    ) -> ClassStatistics | None:
        columns = previous.columns if previous else None
        rows = self._read_training_rows(X, y, sample_weight, columns)
        if classes is None and rows.selected_indices is not None and rows.weights is not None:
            # A class whose weights are all 0 stays in `classes_`, as ensembles expect.
            classes = self._read_training_rows(X, y, None, columns).encode_classes()[0].values
        if previous and rows.table.matrix is None:
            axes = previous.level_counts.axes
            rows.table.previous_levels = {group[0]: levels[0] for group, levels in axes.items()}
        return (
            reduce_rows(rows, self._build_spec(self._get_settings()), classes)
            if rows.table.row_count
            else None
        )

    @override
    def is_fitted_to(self, X: TableLike, y: VectorLike) -> bool:
        statistics = self._copy_with_fitted_settings()._compute_statistics(
            X, y, None, self._fit.statistics
        )
        return statistics is not None and self._fit.statistics.matches(statistics)

    @override
    def compute_fingerprint(self) -> Fingerprint:
        counts = self._fit.statistics.class_counts
        target = Totals(("classes", self._classes[counts > 0].tolist()), counts[counts > 0])
        totals = self._features.parts.compute_totals()
        return Fingerprint(target, self.kinds_, Totals(None, totals, np.abs(totals)))

    @property
    def _columns(self) -> Columns:
        return self._fit.statistics.columns

    @property
    def _labels(self) -> Levels:
        return self._fit.statistics.labels

    @property
    def class_count_(self) -> Array:
        """The weighted number of rows of each class."""
        return self._fit.statistics.class_counts.copy()

    @property
    def kinds_(self) -> dict[Label, str]:
        """The kind of each column."""
        return dict(zip(self._columns.names, self._features.kinds, strict=True))

    @cache_per_fit
    def _features(self) -> Features:
        return Features.from_statistics(
            self._fit.statistics, self._build_spec(self._fit.settings), self._fit.settings
        )

    @cache_per_fit
    def _reader(self) -> CellReader:
        return CellReader(self._features, self._build_spec(self._fit.settings))

    @cache_per_fit
    def _contributions(self) -> Contributions:
        return Contributions(self._columns, self._features.parts)

    @cache_per_fit
    def _posterior(self) -> NaiveBayesPosterior:
        return NaiveBayesPosterior(self._features.parts)

    @property
    def _declaration(self) -> NaiveBayesDeclaration:
        from bayesmodels.naive_bayes.ppl.declaration import NaiveBayesDeclaration

        return NaiveBayesDeclaration(self._features.parts)

    @property
    def is_empirical_bayes_(self) -> bool:
        """Whether the priors or bins of the numeric columns were estimated from the rows."""
        return self._features.numbers.depends_on_data

    @cache_per_fit
    @override
    def layout_(self) -> Layout:
        return build_classifier_layout(self._fit.statistics, self._features)

    def _map_row_blocks(
        self,
        table: Table,
        process_block: Callable[[Cells, slice], Array],
        *shape: int,
        cost: int = 0,
    ) -> Array:
        """Stack `process_block(cells, rows)` over the blocks; each row's result has `shape`."""
        read = self._reader(table)
        # A sparse table's entries are not copied, so its blocks can be longer.
        size = table.estimate_row_size(self._columns.names) / (4 if table.is_sparse else 1)
        size += 2 * self._classes.size + cost
        return stack_blocks(
            lambda rows: process_block(read(rows), rows), (table.row_count, *shape), size
        )

    def _create_proba_function(
        self, estimate: Estimate, *, log: bool
    ) -> Callable[[Cells, slice], Array]:
        score_joint = self._posterior.get_joint_scorer(
            settings.validate_choice(estimate, "estimate", ESTIMATES)
        )
        return lambda cells, _: normalize_scores(
            score_joint(cells).compute_relative_limit(), log=log
        )

    def predict_joint_log_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Compute the joint log density of each row and each class.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features. Missing values and unseen levels are skipped.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            log p(class, row), in the order of `classes_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.predict_joint_log_proba([["sun"]]).round(2)
        array([[-1.79, -1.1 ]])
        """
        table, posterior = self._read_table(X), self._posterior
        score_joint = posterior.get_joint_scorer(
            settings.validate_choice(estimate, "estimate", ESTIMATES)
        )

        def process_block(cells: Cells, _: slice) -> Array:
            return sum(
                (part.compute_row_log_jacobians(cells) for part in posterior.gaussian),
                score_joint(cells).compute_limit(),
            )

        return self._map_row_blocks(table, process_block, self._classes.size)

    @override
    def predict_log_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Predict the log probability of each class.

        Parameters
        ----------
        X, estimate
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The log probabilities, in the order of `classes_`.
        """
        return self._map_row_blocks(
            self._read_table(X), self._create_proba_function(estimate, log=True), self._classes.size
        )

    @override
    def predict_proba(self, X: TableLike, *, estimate: Estimate = "bayes") -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The features.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            "bayes" uses the posterior predictive; the others plug in that point estimate.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"])
        >>> model.predict_proba([[1, 0]]).round(2).tolist()
        [[0.8, 0.2]]
        """
        return self._map_row_blocks(
            self._read_table(X),
            self._create_proba_function(estimate, log=False),
            self._classes.size,
        )

    def _predict_class_indices(self, X: TableLike, estimate: Estimate) -> Array:
        table = self._read_table(X)
        score_joint = self._posterior.get_joint_scorer(
            settings.validate_choice(estimate, "estimate", ESTIMATES)
        )
        return self._map_row_blocks(
            table, lambda cells, _: find_best_classes(score_joint(cells).compute_relative_limit())
        ).astype(int)

    def _predict_label_log_proba(self, X: TableLike, indices: Array, estimate: Estimate) -> Array:
        logs = self._create_proba_function(estimate, log=True)
        return self._map_row_blocks(
            self._read_table(X),
            lambda cells, block: logs(cells, block)[np.arange(cells.row_count), indices[block]],
        )

    def explain(
        self,
        X: TableLike,
        *,
        label: Label | None = None,
        against: Label | None = None,
        estimate: Estimate = "bayes",
    ) -> pd.DataFrame:
        """Split the log odds of one class against another into each column's contribution.

        Parameters
        ----------
        X : table of shape (rows, columns)
            The rows to explain.
        label, against
            As in `bayesmodels.explain`.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predict_proba`. A plug-in probability of 0 gives an infinite contribution.

        Returns
        -------
        pandas.DataFrame
            A row for each row of `X`, indexed by (row, label, against). Its columns, "(prior)" and
            then each feature or joint group, sum to the log odds.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> model = bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"])
        >>> model.explain([["sun"]]).iloc[0].round(2).to_dict()
        {'(prior)': 0.0, 'x0': 0.69}
        """
        table = self._read_table(X)
        size = 8 * table.row_count * self.n_features_in_
        limits.POINTWISE_BYTES.enforce(
            size, "A contribution for every cell of X", "Explain fewer rows at a time."
        )
        log_proba = self.predict_log_proba(table, estimate=estimate)
        pairs = choose_class_pairs(log_proba, self._labels, label, against)
        terms, contributions = self._posterior.create_odds_function(estimate), self._contributions
        size = len(contributions.titles)
        result = self._map_row_blocks(
            table,
            lambda cells, block: contributions.combine_terms(terms(cells, pairs[:, block])),
            size,
            cost=4 * size,
        )
        return contributions.build_frame(result, table.index, self._classes, pairs)

    def feature_effects(
        self,
        prob: float = 0.95,
        *,
        top: int = 20,
        label: Label | None = None,
        against: Label | None = None,
    ) -> pd.DataFrame:
        """Summarize the log likelihood ratios of the most informative features.

        Parameters
        ----------
        prob : float, default 0.95
            The probability of the credible intervals.
        top : int, default 20
            The maximum number of features.
        label, against : label, optional
            The classes in the numerator and the denominator; see `plots.features`.

        Returns
        -------
        pandas.DataFrame
            The posterior median and interval of each ratio. A numeric column has a row for a low
            and for a high value. `attrs["classes"]` holds the two classes.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> days = bm.datasets.tennis()
        >>> model = bm.NaiveBayes().fit(days[["Outlook"]], days["PlayTennis"])
        >>> model.feature_effects(top=1).index.tolist()
        ['Outlook=Overcast']
        """
        low, high = settings.compute_tail_levels(prob)
        pair = list(get_class_pair_indices(self._classes.tolist(), label, against))
        levels = [low, 0.5, high]
        numbers = self._features.parts.numbers, self._columns
        parts = list(
            compute_likelihood_ratios(
                self._posterior, *numbers, self.layout_, pair, np.array(levels), top
            )
        )
        if not parts:
            raise ValueError("The model has no feature effects: every column is empty or constant.")
        table = select_strongest_effects(parts, top, "log likelihood ratio")
        table.attrs["classes"] = self._classes[pair].tolist()
        return table

    def _read_class_indices(self, rows: Rows) -> Array:
        if ((indices := self._find_class_indices(rows)) < 0).any():
            raise ValueError(
                f"{rows.display_name} holds a label other than {format_labels(self.classes_)}."
            )
        return indices

    def _read_labeled_rows(self, X: TableLike, y: VectorLike) -> tuple[Cells, Array]:
        """Read all rows as one block, and return it with their class indices."""
        indices = self._read_class_indices(rows := self._read_scored_rows(X, y))
        return self._reader(rows.table)(slice(0, indices.size)), indices

    def to_pymc(
        self,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        sample_weight: RowArgument | None = None,
    ) -> "pm.Model":  # noqa: UP037
        """Export the model to PyMC. Before `fit`, it needs a specified prior, `X` and `y`.

        Parameters
        ----------
        X : table of shape (rows, columns), optional
            The features, which become observed variables. By default, the likelihood consists of
            potentials of the fitted counts and moments.
        y : array-like of shape (rows,), optional
            The class label of each row of `X`.
        sample_weight : array-like, float or str, optional
            The integer frequency of each row, or the name of its column in `X`.

        Returns
        -------
        pymc.Model
            A new model, with the variables of `summary`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.CategoricalNB().fit([["sun"], ["rain"]], ["walk", "bus"]).to_pymc().free_RVs
        [class_prob, level_prob]
        """
        return self._export_declaration(X, y, {"sample_weight": sample_weight})

    def _build_equations(self) -> Equations:
        return build_classifier_equations(self.layout_, self._features.parts)

    @override
    def _create_placeholders(
        self, X: InputData, y: VectorLike | None
    ) -> tuple[InputData, VectorLike | None]:
        if X is None or y is None:
            raise ValueError(f"{type(self).__name__} needs X and y, for its levels and classes.")
        return X, y

    def _declare_rows(self, X: InputData, y: VectorLike | None) -> pm.Model:
        rows = None if X is None and y is None else self._read_labeled_rows(X, y)
        return self._declaration.to_pymc(self.layout_.coords, rows)

    def _build_observations(self, X: TableLike, y: VectorLike) -> Observations:
        cells, indices = self._read_labeled_rows(X, y)

        def simulate(draws: Values, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
            logs = self._posterior.compute_draw_log_proba(draws, size, cells)
            replicates = (
                np.exp(logs[..., :-1]).cumsum(axis=2) < rng.random((*logs.shape[:2], 1))
            ).sum(axis=2)
            return logs[np.arange(indices.size), :, indices].T, replicates.T

        constant_data = xr.Dataset(
            {"row_label": ("row", build_coordinate(self.classes_.tolist())[indices])}
        )
        cost = 2 * indices.size * self.classes_.size + self.layout_.count_parameters()
        return Observations("y", indices.astype(int), constant_data, simulate, cost)

    def attach_data(
        self,
        idata: xr.DataTree,
        X: TableLike | None = None,
        y: VectorLike | None = None,
        *,
        random_seed: Seed = 0,
        **keywords: RowArgument | None,
    ) -> xr.DataTree:
        """Add the groups that ArviZ needs to evaluate the model on some rows.

        `log_likelihood` holds log p(y | x). For the fitted rows, each also carries an equal
        fraction of the features' log likelihood, so that `az.psense` scales the joint likelihood.

        Parameters
        ----------
        idata : xarray.DataTree
            The result of `sample`. It is not modified.
        X : table of shape (rows, columns)
            The features.
        y : array-like of shape (rows,)
            The class label of each row.
        random_seed : int or numpy.random.Generator, default 0
            Seeds the posterior predictive draws.
        **keywords
            `sample_weight`, the integer frequency of each row or the name of its column.

        Returns
        -------
        xarray.DataTree
            A copy of `idata` with the groups that `Model.attach_data` lists.
        """
        tree = super().attach_data(idata, X, y, random_seed=random_seed, **keywords)
        X, y, _ = self._expand_rows(X, y, keywords)
        logs = tree["log_likelihood"]["y"].to_numpy()
        if np.isclose(logs.shape[2], self.class_count_.sum()) and self.is_fitted_to(X, y):
            joint_logs = compute_joint_log_likelihood(
                self._features.parts, self.layout_.read_draws(idata)
            )
            logs[...] = distribute_feature_likelihood(logs, joint_logs)
        return tree

    def _read_observed_values(self, X: TableLike, y: VectorLike, **_: object) -> Array:
        return self._find_class_indices(self._read_scored_rows(X, y))

    def _map_loo_blocks(
        self, rows: Rows, select: Callable[[Array, Array], Array], *shape: int
    ) -> Array:
        """Stack `select(leave-one-out log probabilities, class indices)` over the blocks."""
        indices, parts = self._find_class_indices(rows), self._features.parts
        is_dense = (
            not rows.table.is_sparse or parts.levels.positions.size or parts.numbers.positions.size
        )
        self._posterior.get_joint_scorer("bayes")  # build it before the threads start

        def process_block(cells: Cells, block: slice) -> Array:
            return select(self._posterior.compute_loo(cells, indices[block]), indices[block])

        cost = 4 * self.n_features_in_ if is_dense else 0
        return self._map_row_blocks(rows.table, process_block, *shape, cost=cost)

    def _compute_loo(self, X: TableLike, y: VectorLike) -> LeaveOneOut:
        rows = self._read_scored_rows(X, y)
        return LeaveOneOut(self._map_loo_blocks(rows, lambda logs, k: logs[np.arange(k.size), k]))

    @override
    def _get_diagnostic_draws(self) -> Values:
        return {}  # leave-one-out is exact, and no single parameter is of interest

    @override
    def _predict_at_draws(
        self, dataset: Dataset, draws: Values, rng: np.random.Generator, *, is_fitted: bool
    ) -> Predictions:
        rows = self._read_scored_rows(dataset.X, dataset.y)
        if is_fitted:
            logs = self._map_loo_blocks(rows, lambda logs, _: logs, self._classes.size)
        else:
            logs = self.predict_log_proba(rows.table)
        return Predictions.from_classes(self._read_class_indices(rows), np.exp(logs.T[:, None]))
