"""The posterior of a naive Bayes classifier, and the class probabilities that follow from it."""

from collections.abc import Callable
from typing import override

import numpy as np

from bayesmodels.core.posterior import Product, UndefinedError
from bayesmodels.distributions.dirichlet import Dirichlet
from bayesmodels.naive_bayes.exact.categorical import CategoricalLikelihood
from bayesmodels.naive_bayes.exact.gaussian import GaussianLikelihood
from bayesmodels.naive_bayes.exact.likelihood import Likelihood, Scorer
from bayesmodels.naive_bayes.exact.scores import Scores, normalize_scores
from bayesmodels.naive_bayes.exact.words import BernoulliLikelihood, MultinomialLikelihood
from bayesmodels.naive_bayes.parts import Cells, Parts
from bayesmodels.runtime.arrays import Array, Values


def _score_class_prior(class_prob: Array) -> Scores:
    """Score the class prior. A class of probability 0 has infinite order, so it never wins."""
    impossible = class_prob[None] == 0
    order = np.where(impossible, np.inf, 0) if impossible.any() else None
    with np.errstate(divide="ignore"):
        return Scores(np.log(class_prob[None]), order)


def _sum_scores(prior: Scores, scorers: list[Scorer], cells: Cells) -> Scores:
    total = None
    for scorer in scorers:
        total = scorer(cells) if total is None else total.add(scorer(cells))
    return (total or Scores(np.zeros((cells.row_count, 1)))).add(prior)


class NaiveBayesPosterior(Product):
    """Independent posteriors for `class_prob` and for each part in use."""

    def __init__(self, parts: Parts) -> None:
        self._classes, levels, flags, words, numbers = parts
        self.discrete: list[Likelihood[Dirichlet]] = []
        if levels.positions.size:
            self.discrete.append(CategoricalLikelihood(levels))
        if flags.positions.size:
            self.discrete.append(BernoulliLikelihood(flags))
        if words.positions.size:
            self.discrete.append(MultinomialLikelihood(words))
        self.gaussian = [GaussianLikelihood(numbers)] if numbers.positions.size else []
        self._likelihoods: list[Likelihood] = [*self.discrete, *self.gaussian]
        self._class_posterior = Dirichlet("class_prob", self._classes.alpha, self._classes.counts)
        factors = [likelihood.posterior for likelihood in self._likelihoods]
        is_free = self._classes.constant is None
        super().__init__([self._class_posterior, *factors] if is_free else factors)
        self._scorers: dict[str, tuple[Scores, list[Scorer]]] = {}

    @override
    def compute_log_evidence(self) -> float:
        evidence = super().compute_log_evidence() + sum(
            part.compute_log_jacobian() for part in self.gaussian
        )
        counts, alpha, specified = self._classes
        if specified is not None:
            with np.errstate(divide="ignore"):
                return evidence + float(counts[counts > 0] @ np.log(specified[counts > 0]))
        if alpha == 0:
            raise UndefinedError(
                "The evidence is undefined under class_alpha=0, an improper prior."
            )
        return evidence

    def _score_classes(self, estimate: str) -> Scores:
        if (class_prob := self._classes.constant) is None:
            class_prob = self._class_posterior.compute_estimate(estimate)["class_prob"]
        return _score_class_prior(class_prob)

    def _get_scorers(self, estimate: str) -> tuple[Scores, list[Scorer]]:
        if estimate not in self._scorers:
            scorers = [likelihood.create_scorer(estimate) for likelihood in self._likelihoods]
            self._scorers[estimate] = self._score_classes(estimate), scorers
        return self._scorers[estimate]

    def get_joint_scorer(self, estimate: str) -> Scorer:
        """Return the scorer of log p(class, row), with lognormal values on the log scale."""
        prior, scorers = self._get_scorers(estimate)
        return lambda cells: _sum_scores(prior, scorers, cells)

    def create_odds_function(self, estimate: str) -> Callable[[Cells, Array], list[Array]]:
        """Create a function of rows and class pairs that gives the log odds by prior and part."""
        prior = self._score_classes(estimate).log[0]
        scorers = [likelihood.create_term_scorer(estimate) for likelihood in self._likelihoods]

        def compute_terms(cells: Cells, pairs: Array) -> list[Array]:
            label_indices, against_indices = pairs
            part_terms = (
                score(cells, label_indices).subtract(score(cells, against_indices)).compute_limit()
                for score in scorers
            )
            return [(prior[label_indices] - prior[against_indices])[:, None], *part_terms]

        return compute_terms

    def compute_draw_log_proba(self, draws: Values, size: int, cells: Cells) -> Array:
        """Return log p(class | row) under each of `size` draws, with axes (row, draw, class)."""
        class_count, constant = self._classes.counts.size, self._classes.constant
        class_prob = draws["class_prob"] if constant is None else np.tile(constant, size)
        scorers = [likelihood.create_draw_scorer(draws) for likelihood in self._likelihoods]
        log, order = _sum_scores(_score_class_prior(class_prob.ravel()), scorers, cells)
        order = (
            None if order is None else np.broadcast_to(order, log.shape).reshape(-1, class_count)
        )
        relative = Scores(log.reshape(-1, class_count), order).compute_relative_limit()
        return normalize_scores(relative, log=True).reshape(cells.row_count, size, class_count)

    def compute_loo(self, cells: Cells, classes: Array) -> Array:
        """Return the log probability of every class for each fitted row, given the other rows."""
        counts, alpha, specified = self._classes
        true_class = np.arange(cells.row_count), classes
        scores = _sum_scores(
            Scores(np.zeros((1, counts.size))), self._get_scorers("bayes")[1], cells
        ).log
        scores[true_class] = sum(
            part.compute_loo_scores(cells, classes) for part in self._likelihoods
        )
        weights = np.tile(counts + alpha if specified is None else specified, (cells.row_count, 1))
        weights[true_class] -= specified is None
        with np.errstate(divide="ignore"):
            return normalize_scores(scores + np.log(weights), log=True)
