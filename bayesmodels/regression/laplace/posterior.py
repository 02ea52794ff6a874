"""The reference posterior of a generalized linear model: exact modes, then validated draws."""

import functools
import itertools
import warnings
from typing import override

import numpy as np
from scipy import special

from bayesmodels.core.declaration import Chains
from bayesmodels.core.posterior import ReferencePosterior, UndefinedError
from bayesmodels.distributions.importance import IMPORTANCE, Sample
from bayesmodels.distributions.triangular import invert_factor
from bayesmodels.regression.families.base import Outcomes
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.laplace.likelihood import Expansion, Likelihood
from bayesmodels.regression.laplace.newton import Mode, Penalty, find_mode, start_search
from bayesmodels.regression.laplace.sampling import sample_near_mode
from bayesmodels.regression.prediction.draws import DrawsPosterior
from bayesmodels.regression.prediction.mixture import compute_log_mean_exp
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.regression.statistics.least_squares import LeastSquares
from bayesmodels.regression.weights import Draws
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.tables.labels import format_labels

# A tall table's posterior is nearly normal, so fewer draws are as accurate.
_DRAW_COUNTS, _ROW_COUNT_EDGES = (4096, 2048, 1024), (25_000, 50_000)
_MIN_DRAW_COUNT = 1024
_MAX_LOG_DEVIATION = 25  # of a parameter from its prior median; beyond it, residuals are rounding
_MAX_INVERSE_NORM = 1e6
_MAX_NORMAL_SKEWNESS = 0.1  # moves a 2.5% quantile by less than its Monte Carlo error
_MAX_DRAW_EFFICIENCY = 0.7  # a margin for the error of the estimated effective size
_MAX_EVIDENCE_ERROR = 0.5
_MIN_EFFECTIVE_LOO_FRACTION = 0.2  # a Monte Carlo error of about 0.03 nats


class GlmPosterior(DrawsPosterior, ReferencePosterior):
    """The posterior of any family, whose parts are computed when they are first needed."""

    prior: GlmPrior
    has_pareto_k = accepts_csr = True

    def __init__(
        self, prior: GlmPrior, statistics: GlmStatistics, pilot: Expansion | None = None
    ) -> None:
        super().__init__(prior, prior.family)
        self._statistics, self._pilot = statistics, pilot

    @functools.cached_property
    def _likelihood(self) -> Likelihood:
        if self._pilot:
            return self._pilot.likelihood
        designs = self.prior.build_designs(self._statistics.compact_block)
        outcomes = self._statistics.get_outcomes(self.family)
        return Likelihood.from_designs(self.family, designs, outcomes)

    def _start_search(self) -> tuple[Expansion, Penalty]:
        if self._pilot:
            return self._pilot, Penalty(*self.prior.stack_normal_moments())
        return start_search(self._likelihood, self.prior)

    def _is_clearly_identified(self, expansion: Expansion) -> bool:
        """Return whether the curvature has full rank, which spares a QR of the rows."""
        with np.errstate(all="ignore"):
            origin, lengths = self.prior.centering.origin, np.hypot.reduce(expansion.root)
            if origin is not None:
                lengths[1:] += np.abs(origin * expansion.root[0, 0])
            inverse, is_singular = invert_factor(expansion.root / lengths)
            return not is_singular and bool(np.linalg.norm(inverse) < _MAX_INVERSE_NORM)

    def _find_finite_mode(self, start: Expansion, penalty: Penalty, consequence: str) -> Mode:
        """Find the mode, or raise an error that says why a flat prior leaves none."""
        design, first_coef = start.likelihood.design, self.prior.first_coef_index
        is_flat = np.isinf(penalty.sd[: design.shape[1]])
        features = self._statistics.design.get_feature_names()
        if is_flat[first_coef:].any() and start.likelihood.is_wide:
            raise UndefinedError(
                f"Flat priors and the MLE take at most {limits.GLM_COLUMNS.maximum:,} "
                'coefficients. Give finite prior scales, and use estimate("map").'
            )
        if is_flat[first_coef:].any() and not self._is_clearly_identified(start):
            system = LeastSquares(self._statistics.scatter, self.prior.centering, features)
            system.validate_identified(is_flat, consequence)
        mode = find_mode(start, penalty)
        if np.isinf(penalty.sd).any() and (divergent := mode.find_divergent_entries()).size:
            raise UndefinedError(
                f"{consequence}: {self._explain_divergence(divergent)}, so the likelihood "
                "increases without a maximum."
            )
        return mode

    def _explain_divergence(self, indices: Array) -> str:
        """Name the features, or else the variables, at these indices of a point."""
        design, variables = self._statistics.design, np.array(self.prior.list_entry_variables())
        names: list[object] = []
        for variable, part in (("coef", design), ("zero_coef", design.zero or design)):
            entries = np.flatnonzero(variables == variable)
            features = itertools.cycle(part.get_feature_names())  # once for each predictor
            names += itertools.compress(features, np.isin(entries, indices))
        if names:
            subject, features_text = (
                self.family.separation_description,
                format_labels(dict.fromkeys(names)),
            )
            return f"the data separate the {subject}, wholly or in part, by {features_text}"
        if np.ptp(self._likelihood.outcomes.y) == 0:
            return "every outcome is the same"
        return f"{variables[indices[-1]]} tends to the end of its range"

    @functools.cached_property
    def mode(self) -> Mode:
        """The mode on the unconstrained scale. Raises if the posterior is improper."""
        consequence = "Under this flat prior the posterior is improper; give finite prior scales"
        mode = self._find_finite_mode(*self._start_search(), consequence)
        row_count = self.family.select_informative(self._likelihood.outcomes).weights.sum()
        if row_count <= self._likelihood.design.shape[1]:
            return mode  # any y is fitted exactly, which says nothing about the noise
        logs = (mode.point - mode.penalty.mean)[self.prior.weight_count :]
        for name in itertools.compress(self.prior.parameters, ~(np.abs(logs) < _MAX_LOG_DEVIATION)):
            raise UndefinedError(
                f"The terms fit y exactly, as when y is constant, so {name} has no finite "
                f"estimate. Remove terms, or narrow {name}_prior."
            )
        return mode

    def validate_proper(self) -> None:
        """Raise if a flat prior leaves the posterior improper."""
        if not self.prior.is_proper:
            _ = self.mode

    def _find_map(self) -> Array:
        (mean, sd), width = self.mode.penalty, self.prior.weight_count
        if width == mean.size:
            return self.mode.point
        # Without the Jacobian of the log, a lognormal prior's mode moves down by its variance.
        shifted = np.append(mean[:width], mean[width:] - sd[width:] ** 2)
        return find_mode(self.mode.expansion, Penalty(shifted, sd)).point

    def _find_mle(self) -> Array:
        if self.prior.is_proper and not self._pilot:
            start, (mean, sd) = self.mode.expansion, self.mode.penalty
        else:
            start, (mean, sd) = self._start_search()
        flat, width, consequence = np.inf * sd, self.prior.weight_count, "There is no MLE"
        if (empty := self._statistics.list_empty_classes()) and self.family.class_count:
            raise UndefinedError(f"{consequence}: no row holds the class {format_labels(empty)}.")
        if (limit := self.family.boundary_family) is not None:
            outcomes = self._likelihood.outcomes
            designs = self._likelihood.designs[: limit.predictor_count]
            likelihood = Likelihood(limit, designs, outcomes)
            boundary = self._find_finite_mode(
                Expansion(likelihood, start.point[:width]),
                Penalty(mean[:width], flat[:width]),
                consequence,
            )
            eta, others = boundary.expansion.eta, likelihood.compute_parameters(boundary.point)
            score = outcomes.weights @ self.family.compute_boundary_scores(outcomes, eta, others)
            if score <= 0 and boundary.expansion.value >= start.value:
                return np.append(boundary.point, -flat[width:])
        return self._find_finite_mode(start, Penalty(mean, flat), consequence).point

    @override
    def find_mode(self, kind: str) -> Values:
        return self.prior.from_points(self._find_map() if kind == "map" else self._find_mle())

    @functools.cached_property
    def sample(self) -> Sample:
        """The draws behind summaries and predictions, with their diagnostics."""
        size = _DRAW_COUNTS[np.searchsorted(_ROW_COUNT_EDGES, self._likelihood.row_count)]
        size = _MIN_DRAW_COUNT if self._likelihood.is_wide else size
        return self._draw_sample(size, np.random.default_rng(self._statistics.seed))

    def _draw_sample(self, size: int, rng: np.random.Generator) -> Sample:
        limits.GLM_POSTERIOR_COEFFICIENTS.enforce(
            self._statistics.count_coefficients(self.family),
            "The posterior of this regression",
            'Use estimate("map"), and predict with estimate="map". Or choose fewer columns.',
        )
        return sample_near_mode(self.mode, size, rng)

    @override
    def find_draws(self) -> Draws:
        weights, logs = np.split(self.sample.draws, [self.prior.weight_count], axis=-1)
        return Draws(weights, np.exp(logs), self.prior.splits)

    @property
    def draw_efficiency(self) -> float:  # type: ignore[override]
        """The effective size of one draw."""
        return min(self.sample.effective_size / len(self.sample.draws), _MAX_DRAW_EFFICIENCY)

    @property
    def mode_note(self) -> str:  # type: ignore[override]
        """What `check` could and could not test."""
        reason = (
            "" if self.sample.method == IMPORTANCE else ", as importance weights were too uneven"
        )
        return (
            f"The reference draws are by {self.sample.method}{reason}. So the density and the mode "
            "were tested exactly, and the draws within Monte Carlo error, but not the far tails."
        )

    def _sample_thinned(self, size: int, rng: np.random.Generator) -> tuple[Values, Sample]:
        """Draw anew, with thinning so that few resampled points repeat. Chains keep their order."""
        sample = self._draw_sample(max(2 * size, _MIN_DRAW_COUNT), rng)
        return self.prior.from_points(sample.draws[:: len(sample.draws) // size][:size]), sample

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return self._sample_thinned(size, rng)[0]

    @override
    def draw_chains(self, chain_count: int, draw_count: int, rng: np.random.Generator) -> Chains:
        shape = chain_count, draw_count
        draws, sample = self._sample_thinned(chain_count * draw_count, rng)
        values = {name: value.reshape(*shape, *value.shape[1:]) for name, value in draws.items()}
        return Chains(values, {"diverging": np.zeros(shape, bool)}, {"algorithm": sample.method})

    @override
    def compute_log_density(self, point: Values) -> float:
        position = self.prior.to_points(point)
        log_jacobian = position[self.prior.weight_count :].sum()
        log_prior = self.mode.penalty.compute_log_kernel(position) - log_jacobian
        return Expansion(self._likelihood, position).value + float(log_prior)

    @override
    def compute_log_evidence(self) -> float:
        self.prior.validate_proper()
        if (error := self.sample.evidence_error) > _MAX_EVIDENCE_ERROR:
            warnings.warn(f"The log evidence is known only to about ±{error:.1f}.", stacklevel=3)
        return self.sample.log_evidence

    @functools.cached_property
    def _is_normal(self) -> bool:
        return self.mode.bound_skewness() < _MAX_NORMAL_SKEWNESS

    @override
    def compute_eta_quantiles(self, rows: Array, q: Array) -> Array:
        if self._is_normal:
            return self.get_draws().compute_normal_quantiles(rows, q)
        return super().compute_eta_quantiles(rows, q)

    def compute_loo(self, block: Block, y: Array) -> Array:
        """Return each fitted row's log predictive given the others, beside its Pareto k."""
        return (
            self.predict_distribution(block, "bayes").compute_loo(y, _MIN_EFFECTIVE_LOO_FRACTION).T
        )

    def score_held_out(self, statistics: GlmStatistics, block: Block, y: Array) -> float:
        """Return the log predictive of one row, under this prior and the other rows' statistics."""
        others = GlmPosterior(self.prior, statistics)
        sample = sample_near_mode(
            others.mode, _MIN_DRAW_COUNT, np.random.default_rng(self._statistics.seed)
        )
        outcomes = Outcomes(y, block.row_data, np.ones(1))
        row = Likelihood.from_designs(self.family, self.prior.build_designs(block), outcomes)
        eta, parameters = row.compute_eta(sample.draws), row.compute_parameters(sample.draws)
        logs = self.family.compute_log_likelihood(y, eta, parameters, block.row_data)[:, 0]
        # An outlier's probability rests on few draws, so the ratio of evidences is more precise.
        evidence_error = np.hypot(sample.evidence_error, self.sample.evidence_error)
        if np.linalg.norm(special.softmax(logs)) > evidence_error:
            return self.sample.log_evidence - sample.log_evidence
        return float(compute_log_mean_exp(logs))
