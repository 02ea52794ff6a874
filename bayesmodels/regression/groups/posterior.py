"""The reference posterior of a regression with group terms."""

import functools
import warnings
from typing import NamedTuple, cast, override

import numpy as np
from scipy import special

from bayesmodels.core.declaration import Chains
from bayesmodels.core.posterior import Marginals, ReferencePosterior
from bayesmodels.distributions.empirical import Empirical
from bayesmodels.distributions.importance import IMPORTANCE, Proposal
from bayesmodels.distributions.standard import NORMAL
from bayesmodels.regression.families.base import Family
from bayesmodels.regression.groups import modes
from bayesmodels.regression.groups.covariance import CovariancePrior
from bayesmodels.regression.groups.design import GroupDesign
from bayesmodels.regression.groups.leave_one_out import integrate_own_effect
from bayesmodels.regression.groups.model import GroupModel
from bayesmodels.regression.groups.prediction import GroupMixture, Predictors
from bayesmodels.regression.groups.sampling import Sample, draw_sample, fit_proposal
from bayesmodels.regression.groups.terms import GroupTerms
from bayesmodels.regression.inputs import Block
from bayesmodels.regression.laplace.likelihood import Likelihood
from bayesmodels.regression.laplace.posterior import GlmPosterior
from bayesmodels.regression.prediction.posterior import RegressionPosterior
from bayesmodels.regression.priors.densities import Prior
from bayesmodels.regression.priors.glm_density import GlmPrior
from bayesmodels.regression.statistics.glm import GlmStatistics
from bayesmodels.runtime.arrays import Array, Values

# A large model's posterior is nearly normal, so fewer draws are as accurate.
_DRAW_COUNTS, _SIZE_EDGES, _ROWS_PER_EFFECT = (4096, 2048, 1024), (25_000, 50_000), 4
_MAX_DRAW_EFFICIENCY = 0.3  # the chains of another run may be less thinned
_MAX_EVIDENCE_ERROR = 0.5
_MIN_EFFECTIVE_LOO_FRACTION = 0.4
_SUPPORTS = {"group_sd": (0.0, np.inf), "group_correlation": (-1.0, 1.0)}


class _PredictionDraws(NamedTuple):
    """The weights, the auxiliary parameters, and at z = 0 the covariance roots and the effects.

    `effects` has the axes (effect, draw), in the solver's order.
    """

    weights: Array
    auxiliary: Array
    roots: Array
    effects: Array


class GroupPosterior(RegressionPosterior, ReferencePosterior):
    """The posterior of any family and any group terms. Each part is computed on first use.

    A block's `row_data` has `group` and `z`; see `GroupTerms.read_row_data`.
    """

    has_pareto_k = True
    min_floats_per_row = _DRAW_COUNTS[0]

    def __init__(
        self,
        statistics: GlmStatistics,
        terms: GroupTerms,
        family: Family,
        prior: Prior,
        covariance: CovariancePrior,
    ) -> None:
        self._statistics, self.terms, self.family, self.prior = statistics, terms, family, prior
        designs, outcomes = prior.build_designs(statistics.block), statistics.get_outcomes(family)
        likelihood = Likelihood.from_designs(family, designs, outcomes)
        self.model = GroupModel(
            likelihood, terms.create_design(covariance.origin), prior, covariance
        )
        self._estimates, self._prediction_draws = dict[str, Values](), dict[str, _PredictionDraws]()

    @functools.cached_property
    def _ungrouped(self) -> GlmPosterior:
        return GlmPosterior(cast("GlmPrior", self.prior), self._statistics)

    def _find_center(self) -> tuple[modes.ConditionalMode, modes.Approximation]:
        """Find the posterior's center, or raise if it is improper."""
        point = self._ungrouped.prior.stack_normal_moments()[0]
        return modes.find_center(
            self.model, self._ungrouped.mode.point if self.prior.mean.size else point
        )

    def _validate_mle(self) -> None:
        """Raise if the MLE is not finite, which the same causes decide as without groups."""
        if self.prior.mean.size:
            self._ungrouped.compute_estimate("mle")

    @functools.cached_property
    def center(self) -> tuple[modes.ConditionalMode, modes.Approximation]:
        """The mode in the samplers' coordinates, and the approximation there."""
        return self._find_center()

    @functools.cached_property
    def _proposal(self) -> Proposal:
        return fit_proposal(self.center[1])

    def fit_preconditioner(self) -> modes.Approximation:
        """Return the approximation with the hyperparameters' Laplace covariance."""
        return self.center[1]._replace(axes=self._proposal.axes)

    def _draw_sample(self, size: int, rng: np.random.Generator) -> Sample:
        return draw_sample(self.center[1], self._proposal, size, rng)

    def _to_variables(self, points: Array, roots: Array, standardized: Array) -> Values:
        weights, logs = np.split(points, [self.model.weight_moments[0].size], axis=1)
        variables = self.prior.to_variables(weights, list(np.exp(logs.T)))
        return variables | self.terms.to_variables(self.model.covariance, roots, standardized)

    def _name_states(self, sample: Sample, indices: Array | slice) -> Values:
        """Return the variables at some draws, with those that only PyMC's model has."""
        points, *group_parts = sample.target.decode(sample.states[indices])
        free = self.terms.to_free_variables(self.model.covariance, *group_parts)
        return self._to_variables(points, *group_parts) | free

    @functools.cached_property
    def sample(self) -> Sample:
        """The draws behind summaries and predictions, with their diagnostics."""
        design, rng = self.model.design, np.random.default_rng(self._statistics.seed)
        size = max(design.z.shape[1], _ROWS_PER_EFFECT * design.effect_count)
        return self._draw_sample(_DRAW_COUNTS[np.searchsorted(_SIZE_EDGES, size)], rng)

    @functools.cached_property
    def cached_draws(self) -> Values:
        """The draws of each variable."""
        return self._to_variables(*self.sample.target.decode(self.sample.states))

    def find_mode(self, kind: str) -> modes.ConditionalMode:
        """Find the "mle" or the "map", with the effects integrated out."""
        if kind == "mle":
            self._validate_mle()
        return modes.find_mode(
            self.center[0], self.fit_preconditioner(), cast("modes.Objective", kind)
        )

    @override
    def compute_estimate(self, kind: str) -> Values:
        if kind not in self._estimates:
            if kind == "mean":
                draws = self.cached_draws
            else:
                mode = self.find_mode(kind)
                draws = self._to_variables(
                    mode.point[None], mode.root[None], mode.standardized[None]
                )
            self._estimates[kind] = {k: np.asarray(v.mean(axis=0) + 0.0) for k, v in draws.items()}
        return self._estimates[kind]

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return {
            name: Empirical(draws, _SUPPORTS.get(name, (-np.inf, np.inf)))
            for name, draws in self.cached_draws.items()
        }

    @property
    def draw_efficiency(self) -> float:  # type: ignore[override]
        """The effective size of one draw."""
        return min(self.sample.effective_size / len(self.sample.states), _MAX_DRAW_EFFICIENCY)

    @property
    def mode_note(self) -> str:  # type: ignore[override]
        """What `check` tested."""
        reason = "" if self.sample.method == IMPORTANCE else ", as importance weights were uneven"
        return (
            f"The reference draws are by {self.sample.method}{reason}. The density was tested "
            "exactly, the mode with the group effects integrated out, and the draws within Monte "
            "Carlo error."
        )

    def _draw_anew(self, size: int, rng: np.random.Generator) -> tuple[Values, Sample]:
        count = _DRAW_COUNTS[-1] * -(-size // _DRAW_COUNTS[-1])
        sample = self._draw_sample(count, rng)
        return self._name_states(sample, np.arange(size) * count // size), sample

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        if size > len(self.sample.states):
            return self._draw_anew(size, rng)[0]
        return self._name_states(self.sample, rng.permutation(len(self.sample.states))[:size])

    @override
    def draw_chains(self, chain_count: int, draw_count: int, rng: np.random.Generator) -> Chains:
        shape = chain_count, draw_count
        draws, sample = self._draw_anew(chain_count * draw_count, rng)
        values = {name: value.reshape(*shape, *value.shape[1:]) for name, value in draws.items()}
        attrs: dict[str, str | float] = {
            "algorithm": sample.method,
            "divergences": sample.divergences,
        }
        return Chains(values, {"diverging": np.zeros(shape, bool)}, attrs)

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values | None:
        if (draws := super().draw_prior(size, rng)) is None:
            return None
        covariance = self.model.covariance
        roots = covariance.build_roots(*covariance.draw(size, rng))
        parts = covariance, roots, rng.standard_normal((size, self.model.design.effect_count))
        return draws | self.terms.to_variables(*parts) | self.terms.to_free_variables(*parts)

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        covariance, layout = self.model.covariance, self.terms.layout
        sds, partials = self.terms.read_scales(covariance, draws)
        shape = draws["group_effect"].shape[: -len(layout.dims["group_effect"])]
        logs = {"group_sd": covariance.compute_sd_log_pdf(sds).reshape(shape)}
        if partials.size:
            logs["group_correlation"] = covariance.compute_correlation_log_pdf(partials).reshape(
                shape
            )
        return super().compute_log_prior(draws) | logs

    @override
    def compute_log_density(self, point: Values) -> float:
        """Evaluate the density of PyMC's free variables, up to a constant."""
        model, standardized = self.model, point["standardized_effect"][None]
        parameters = self.family.get_parameters(point)[: len(self.family.parameter_names)]
        points = np.append(self.prior.to_weights(point), np.log(parameters))[None]
        sds, partials = self.terms.read_scales(model.covariance, point)
        eta = model.compute_eta(points, model.covariance.build_roots(sds, partials), standardized)
        logs = model.compute_log_likelihoods(points, eta) + NORMAL.log_pdf(standardized).sum()
        logs += model.compute_log_prior(
            points, jacobian=False
        ) + model.covariance.compute_sd_log_pdf(sds)
        return float((logs + model.covariance.compute_partial_log_pdf(partials))[0])

    @override
    def compute_log_evidence(self) -> float:
        self.prior.validate_proper()
        if (error := self.sample.evidence_error) > _MAX_EVIDENCE_ERROR:
            warnings.warn(f"The log evidence is known only to about ±{error:.1f}.", stacklevel=3)
        return self.sample.log_evidence

    def _arrange_draws(self, draws: Values) -> _PredictionDraws:
        covariance, count = self.model.covariance, len(draws["group_effect"])
        roots = covariance.shift @ covariance.build_roots(
            *self.terms.read_scales(covariance, draws)
        )
        effects = self.terms.to_solver_effects(draws["group_effect"])
        parameters = [np.broadcast_to(value, count) for value in self.family.get_parameters(draws)]
        auxiliary = np.reshape(parameters, (len(parameters), count)).T
        return _PredictionDraws(self.prior.to_weights(draws), auxiliary, roots, effects)

    def _get_prediction_draws(self, estimate: str) -> _PredictionDraws:
        if estimate not in self._prediction_draws:
            if estimate == "bayes":
                draws = self.cached_draws
            else:
                draws = {
                    name: value[None] for name, value in self.compute_estimate(estimate).items()
                }
            self._prediction_draws[estimate] = self._arrange_draws(draws)
        return self._prediction_draws[estimate]

    @override
    def prepare(self, estimate: str) -> None:
        self._get_prediction_draws(estimate)

    def _split_design(self, block: Block) -> tuple[GroupDesign, Array]:
        """Return the design of the fitted groups, and z where the group is new, else 0."""
        codes, z = block.row_data["group"], block.row_data["z"]
        is_new = codes[:, [column.grouping for column in self.terms.columns]] < 0
        design = GroupDesign.from_codes(self.terms.groupings, np.maximum(codes, 0), z * ~is_new)
        return design, z * is_new

    def _compute_known_predictors(self, block: Block, draws: _PredictionDraws) -> Predictors:
        design, new_z = self._split_design(block)
        parts = zip(
            np.split(draws.weights, self.prior.splits, axis=1),
            self.prior.build_designs(block),
            strict=True,
        )
        eta, *others = (weights @ rows.T for weights, rows in parts)
        offsets = np.split((design.matrix @ draws.effects).T, self.model.predictor_count, axis=1)
        for predictor, offset in zip([eta, *others], offsets, strict=False):
            predictor += offset
        variances = np.zeros(eta.shape)
        if new_z.any():
            is_shared = (new_z == new_z[0]).all()
            loadings = np.tensordot(draws.roots, new_z[:1] if is_shared else new_z, (1, 1))
            variances += np.einsum("skn,skn->sn", loadings, loadings)
        return Predictors(eta, variances, others, draws.auxiliary)

    @override
    def compute_predictors(
        self, block: Block, draws: Values, rng: np.random.Generator
    ) -> list[Array]:
        arranged, z = self._arrange_draws(draws), block.row_data["z"]
        eta, _, others, _ = self._compute_known_predictors(block, arranged)
        for grouping, codes in zip(self.terms.groupings, block.row_data["group"].T, strict=True):
            groups, indices = np.unique(codes[is_new := codes < 0], return_inverse=True)
            root, new_z = (
                arranged.roots[:, grouping.columns, grouping.columns],
                z[is_new, grouping.columns],
            )
            for predictor in [eta, *others][: grouping.predictor_count]:
                effects = root @ rng.standard_normal((*root.shape[:2], groups.size))
                predictor[:, is_new] += np.einsum("skn,nk->sn", effects[..., indices], new_z)
        return [eta, *others]

    def compute_draw_predictors(self, block: Block) -> Predictors:
        """Return the linear predictors at `cached_draws`."""
        return self._compute_known_predictors(block, self._get_prediction_draws("bayes"))

    @override
    def predict_distribution(self, block: Block, estimate: str) -> GroupMixture:
        predictors = self._compute_known_predictors(block, self._get_prediction_draws(estimate))
        return GroupMixture(self.family, predictors, block.row_data)

    @override
    def predict_mean(self, block: Block, estimate: str) -> Array:
        if estimate == "bayes" and not self.family.is_linear:
            return super().predict_mean(block, estimate)
        draws = self._get_prediction_draws("mean" if estimate == "bayes" else estimate)
        means = self._compute_known_predictors(block, draws).compute_means(
            self.family, block.row_data
        )
        return means[..., 0, :]

    @override
    def compute_mean_quantiles(self, block: Block, q: Array) -> Array:
        return self.predict_distribution(block, "bayes").compute_mean_quantiles(q)

    @override
    def sum_loadings(self, block: Block, weights: Array) -> Values:
        effects = (self._split_design(block)[0].transposed @ weights)[self.terms.order].reshape(
            self.terms.layout.get_shape("group_effect")
        )
        return super().sum_loadings(block, weights) | {"group_effect": effects}

    def compute_loo(self, block: Block, y: Array) -> Array:
        """Return each fitted row's log predictive given the others, beside its Pareto k."""
        results = (
            self.predict_distribution(block, "bayes").compute_loo(y, _MIN_EFFECTIVE_LOO_FRACTION).T
        )
        for index in np.flatnonzero(np.isnan(results[:, 0])):
            row = slice(index, index + 1)
            results[index] = integrate_own_effect(
                self.sample, block.take(row), y[row], _MIN_EFFECTIVE_LOO_FRACTION
            )
        return results

    def score_held_out(self, statistics: GlmStatistics, block: Block, y: Array) -> float:
        """Return the log predictive of one row, under this prior and the other rows' statistics."""
        priors = self.prior, self.model.covariance
        others = type(self)(statistics, GroupTerms(statistics, self.family), self.family, *priors)
        others.sample = others._draw_sample(
            _DRAW_COUNTS[-1], np.random.default_rng(statistics.seed)
        )
        predictors = others._compute_known_predictors(block, others._get_prediction_draws("bayes"))
        logs = self.family.compute_log_likelihood(
            y, predictors.eta, predictors.parameters, block.row_data
        )[:, 0]
        # An outlier's probability rests on few draws, so the ratio of evidences is more precise.
        if np.linalg.norm(special.softmax(logs)) > np.hypot(
            others.sample.evidence_error, self.sample.evidence_error
        ):
            return self.sample.log_evidence - others.sample.log_evidence
        return float(special.logsumexp(logs) - np.log(logs.size))
