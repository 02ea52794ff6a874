"""Tenenbaum's number game: learning a concept from positive examples."""

from typing import Self

import numpy as np

from bayesmodels.core import settings
from bayesmodels.hypotheses import number_spaces
from bayesmodels.hypotheses.estimator import HypothesisModel
from bayesmodels.hypotheses.inputs import find_number_indices, read_prior
from bayesmodels.hypotheses.number_spaces import Rules
from bayesmodels.hypotheses.priors import HypothesisSpace
from bayesmodels.runtime import limits
from bayesmodels.runtime.arrays import ESTIMATES, Array
from bayesmodels.runtime.types import Estimate, Label, PriorSetting, VectorLike
from bayesmodels.tables.rows import Rows

_NUMBER_LIMIT = limits.HYPOTHESES._replace(unit="numbers")


def _read_max_number(value: int) -> int:
    max_number = settings.validate_integer(value, "max_number")
    _NUMBER_LIMIT.enforce(max_number, "max_number", "Lower it.")
    return max_number


class NumberGame(HypothesisModel):
    """Tenenbaum's number game: infer a set of numbers from examples of its members.

    The model is::

        hypothesis ~ Categorical(prior)
        example ~ Uniform(the members of hypothesis)

    So n examples have likelihood (1 / size)^n under each set that contains them all, which is the
    size principle.

    Parameters
    ----------
    hypotheses : mapping, optional
        The members of each hypothesis, by name. By default, `NumberGame.rules` and every interval.
    max_number : int, default 100
        The numbers are 1 to `max_number`.
    prior : mapping or array-like, optional
        Weights of all the hypotheses, by name or in order. By default, `hypotheses` are equally
        probable, and the default ones follow `rule_mass`.
    extra_rules : mapping, optional
        Additional hypotheses, each as probable as any other rule.
    rule_mass : float, default 2/3
        The total prior probability of the default rules and `extra_rules`. The intervals get the
        rest, in proportion to size * exp(-size / 10).

    Attributes
    ----------
    prior_, posterior_ : pandas.Series
        The probability of each hypothesis, by name.
    log_likelihood_ : pandas.Series
        The log likelihood of each hypothesis, by name.
    log_evidence_ : float
        The log marginal likelihood of the examples.

    References
    ----------
    Tenenbaum, J. B. (1999). A Bayesian Framework for Concept Learning. PhD thesis, MIT.

    Murphy, K. P. (2012). Machine Learning: A Probabilistic Perspective, section 3.2. MIT Press.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> game = bm.NumberGame().fit([16, 8, 2, 64])
    >>> game.best_hypothesis()
    'powers of 2'
    """

    _first_code = 1

    def __init__(
        self,
        hypotheses: Rules | None = None,
        max_number: int = 100,
        *,
        prior: PriorSetting | None = None,
        extra_rules: Rules | None = None,
        rule_mass: float = 2 / 3,
    ) -> None:
        self.hypotheses = hypotheses
        self.max_number = max_number
        self.prior = prior
        self.extra_rules = extra_rules
        self.rule_mass = rule_mass

    @classmethod
    def textbook(cls, extra_rules: Rules | None = None) -> Self:
        """Create the game with the 32 hypotheses and the prior of Murphy (2012), section 3.2.

        Parameters
        ----------
        extra_rules : mapping, optional
            Additional hypotheses, each as probable as an ordinary rule such as "squares".

        Returns
        -------
        NumberGame
            An unfitted model.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> len(bm.NumberGame.textbook().fit([16]).posterior_)
        32
        """
        hypotheses, prior = number_spaces.build_textbook_space(extra_rules)
        return cls(hypotheses, prior=prior)

    @staticmethod
    def rules(max_number: int = 100) -> dict[str, list[int]]:
        """Return the default rules, as a starting point for a custom `hypotheses`.

        Parameters
        ----------
        max_number : int, default 100
            The largest member. Rules with no member up to it are omitted.

        Returns
        -------
        dict
            The members of each rule, by name.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame.rules(30)["squares"]
        [1, 4, 9, 16, 25]
        """
        return number_spaces.build_default_rules(_read_max_number(max_number))

    def _read_space(self) -> HypothesisSpace:
        max_number = _read_max_number(self.max_number)
        if (rule_mass := settings.validate_number(self.rule_mass, "rule_mass", minimum=0)) > 1:
            raise ValueError(f"rule_mass must be between 0 and 1; got {rule_mass:g}.")
        if self.hypotheses is None:
            space = number_spaces.build_mixture_space(max_number, self.extra_rules, rule_mass)
        else:
            hypotheses = number_spaces.add_extra_rules(self.hypotheses, self.extra_rules)
            space = number_spaces.build_uniform_space(hypotheses, max_number)
        if self.prior is None:
            return space
        return space._replace(prior=read_prior(self.prior, space.names))

    def _find_outcome_indices(self, rows: Rows, space: HypothesisSpace) -> Array:
        return find_number_indices(
            rows.get_numeric_target(), len(space.outcomes), rows.display_name
        )

    def members(self, name: Label) -> list[int]:
        """Return the numbers that belong to a hypothesis of the fitted model.

        Parameters
        ----------
        name : hashable
            A label of `posterior_`.

        Returns
        -------
        list of int
            The members, in ascending order.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame().fit([16]).members("powers of 4")
        [4, 16, 64]
        """
        if name not in self._names:
            raise ValueError(f"There is no hypothesis named {name!r}; see posterior_.index.")
        return (np.flatnonzero(self._space.table[self._names.get_loc(name)]) + 1).tolist()

    def predict_proba(
        self, numbers: VectorLike | None = None, *, estimate: Estimate = "bayes"
    ) -> Array:
        """Compute the probability that each number belongs to the unknown set.

        Parameters
        ----------
        numbers : array-like of int, optional
            By default, 1 to `max_number`.
        estimate : {"bayes", "mle", "map", "mean"}, default "bayes"
            As in `predictive`.

        Returns
        -------
        ndarray of shape (numbers,)
            The probabilities.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.NumberGame().fit([16, 8, 2, 64]).predict_proba([4, 10]).round(2)
        array([1., 0.])
        """
        weights = self._posterior.get_weights(
            settings.validate_choice(estimate, "estimate", ESTIMATES)
        )
        probabilities = np.minimum(self._space.sum_weighted_rows(weights), 1)
        return probabilities[self._read_query_indices(numbers, "numbers")]
