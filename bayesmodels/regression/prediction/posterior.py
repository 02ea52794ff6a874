"""The interface of every regression's posterior, and the predictions that follow from it."""

import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Protocol, override

import numpy as np
import xarray as xr

from bayesmodels.core import settings
from bayesmodels.core.layout import Layout
from bayesmodels.core.observations import Observations
from bayesmodels.core.posterior import Marginals, Posterior, UndefinedError
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.inputs import Block, Inputs
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.runtime.arrays import ESTIMATES, Array, Values
from bayesmodels.runtime.blocks import stack_blocks

MIXTURE_FLOATS_PER_ROW = 128
_DRAW_COUNT = 4000


class Predictive(Marginals, Protocol):
    """The distribution of y at each of some rows."""

    def log_pdf(self, y: Array) -> Array:
        """Return the log probability or density of each row's y."""


class RegressionPosterior(Posterior):
    """Predicts blocks of rows. `estimate` is "bayes", or the point estimate to plug in.

    The methods that are not abstract use draws, and a closed form overrides them.
    """

    family: Family
    prior: Prior
    has_pareto_k = False
    """Whether `compute_loo` reweights draws, and returns Pareto k as a second column."""
    accepts_csr = False
    """Whether the design of a block to predict may be a CSR array."""
    min_floats_per_row = 0
    """The floats that any prediction of a row takes, which bounds the size of a block."""

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        """Draw every variable."""

    @abstractmethod
    def predict_distribution(self, block: Block, estimate: str) -> Predictive:
        """Return the distribution of y at each row."""

    @abstractmethod
    def compute_mean_quantiles(self, block: Block, q: Array) -> Array:
        """Return quantiles of each row's expected outcome, with the axes (quantile, row)."""

    def prepare(self, estimate: str) -> None:
        """Compute what all blocks share, or raise if the estimate is undefined."""
        self.compute_estimate("mean" if estimate == "bayes" else estimate)

    def count_predictive_cells(self, estimate: str) -> int:
        """Return about how many floats a row's predictive distribution takes, to size blocks."""
        return MIXTURE_FLOATS_PER_ROW

    def map_blocks(
        self,
        inputs: Inputs,
        estimate: str,
        function: Callable[[Block, slice], Array],
        column_count: int = 0,
        floats_per_row: int | None = None,
    ) -> Array:
        """Stack `function(block, rows)` over all blocks: a vector, or `column_count` columns."""
        self.prepare(settings.validate_choice(estimate, "estimate", ESTIMATES))
        floats_per_row = (
            self.count_predictive_cells(estimate) if floats_per_row is None else floats_per_row
        )
        shape = (inputs.row_count, column_count) if column_count else (inputs.row_count,)
        design, table = inputs.design, inputs.table
        as_csr = self.accepts_csr and design.is_sparse(table)
        read_block = inputs.create_block_reader(as_csr=as_csr)
        row_size = int(design.estimate_row_size(table)) if as_csr else design.feature_indices.size
        floats_per_row += 2 * row_size + self.min_floats_per_row
        return stack_blocks(lambda rows: function(read_block(rows), rows), shape, floats_per_row)

    def predict_mean(self, block: Block, estimate: str) -> Array:
        """Return the point prediction of each row."""
        return self.predict_distribution(block, estimate).mean()

    def predict_sd(self, block: Block, estimate: str) -> Array:
        """Return the predictive standard deviation of each row."""
        return self.predict_distribution(block, estimate).std()

    def predict_quantiles(self, block: Block, q: Array, of: str, estimate: str) -> Array:
        """Return quantiles of each row's "outcome" or "mean", broadcastable to (row, quantile)."""
        if of == "outcome":
            return self.predict_distribution(block, estimate).ppf(q[:, None]).T
        if estimate == "bayes":
            return self.compute_mean_quantiles(block, q).T
        return self.predict_mean(block, estimate)[:, None]

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values | None:
        return self.prior.draw(size, rng)

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return self.prior.compute_log_densities(draws)

    def compute_predictors(
        self, block: Block, draws: Values, rng: np.random.Generator
    ) -> list[Array]:
        """Return each linear predictor with the axes (draw, row). `rng` draws any new groups."""
        parts = np.split(self.prior.to_weights(draws), self.prior.splits, axis=-1)
        designs = self.prior.build_designs(block)
        return [weights @ design.T for weights, design in zip(parts, designs, strict=True)]

    def draw_prior_means(self, block: Block, size: int, rng: np.random.Generator) -> Array:
        """Draw the expected outcomes from the prior, with the axes (any class, draw, row)."""
        if (draws := self.draw_prior(size, rng)) is None:
            raise UndefinedError("A flat prior has no draws. Set finite prior scales.")
        eta, *parameters = self.compute_predictors(block, draws, rng)
        parameters += [value.reshape(-1, 1) for value in self.family.get_parameters(draws)]
        with np.errstate(over="ignore"):
            return self.family.compute_mean(eta, parameters, block.row_data)

    def create_observations(self, block: Block, y: Array, layout: Layout) -> Observations:
        """Return these rows with a function that scores and simulates their y at any draws."""
        family, row_data = self.family, block.row_data

        def simulate(draws: Values, size: int, rng: np.random.Generator) -> tuple[Array, ...]:
            eta, *parameters = self.compute_predictors(block, draws, rng)
            parameters += [value.reshape(-1, 1) for value in family.get_parameters(draws)]
            with np.errstate(over="ignore"):
                logs = family.compute_log_likelihood(y, eta, parameters, row_data)
                replicates = family.draw_outcomes(eta, parameters, row_data, rng)
            means = [] if family.class_count else [family.compute_mean(eta, parameters, row_data)]
            return logs, replicates, *means

        features = {"feature": layout.coords["feature"]}
        # `az.plot_lm` plots along the last dimension.
        constant = xr.Dataset({"x": (("feature", "row"), block.design.T)}, features)
        constant.update({name: ("row", v) for name, v in row_data.items() if v.ndim == 1})
        cost = 4 * y.size * max(family.class_count, 1)
        return Observations("y", y, constant, simulate, cost, has_means=not family.class_count)

    def sum_loadings(self, block: Block, weights: Array) -> Values:
        """Return each variable's multiplier in the weighted sum of η, without the intercept."""
        return {"coef": weights @ block.design}

    @functools.cached_property
    def cached_draws(self) -> Values:
        """The draws behind results that have no closed form, the same on every call."""
        return self.draw(_DRAW_COUNT, np.random.default_rng(0))

    def combine_variables(self, loadings: Values) -> Marginals:
        """Return linear combinations, for loadings with the axes (combination, *variable)."""
        terms = [
            np.inner(_flatten(self.cached_draws[name]), _flatten(loading))
            for name, loading in loadings.items()
        ]
        return Empirical(np.sum(terms, axis=0))


def _flatten(values: Array) -> Array:
    return values.reshape(len(values), -1)
