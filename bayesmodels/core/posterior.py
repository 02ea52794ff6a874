"""The interfaces of posterior distributions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, override

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels.core.declaration import Chains
from bayesmodels.runtime.arrays import Array, Values


class UndefinedError(ValueError, AttributeError):
    """The data and the prior do not determine the requested quantity.

    Also an AttributeError, so that `hasattr(model, "log_evidence_")` can be False.
    """


def format_number(value: float) -> str:
    """Format to four significant digits, or to one decimal if that is more, as for a count."""
    return f"{value:.1f}".removesuffix(".0") if 1e3 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def format_distribution(name: str, *values: ArrayLike, **named: ArrayLike) -> str:
    """Format a distribution as a call, such as `Gamma(shape=2, rate=1)`."""

    def format_value(value: ArrayLike) -> str:
        array = np.asarray(value, float).squeeze()
        return np.array2string(
            array,
            separator=", ",
            threshold=6,
            formatter={"float": lambda x: format_number(float(x))},
        )

    keywords = [f"{key}={format_value(value)}" for key, value in named.items()]
    return f"{name}({', '.join([*map(format_value, values), *keywords])})"


class Marginals(Protocol):
    """The distribution of each entry of a variable, with the methods of a SciPy distribution."""

    def __repr__(self) -> str:
        return format_distribution("Distribution", mean=self.mean(), sd=self.std())

    def mean(self) -> Array:
        """Return the mean of each entry."""

    def std(self) -> Array:
        """Return the standard deviation of each entry."""

    def pdf(self, x: Any) -> Array:
        """Evaluate each entry's density, or probability mass, at `x`."""

    def cdf(self, x: Any) -> Array:
        """Evaluate each entry's cumulative distribution function at `x`."""

    def ppf(self, q: Any) -> Array:
        """Return each entry's quantile at the probability `q`."""

    def support(self) -> tuple[float, float]:
        """Return bounds that contain the support of every entry."""
        return -np.inf, np.inf

    def select_entry(self, index: int) -> Marginals:
        """Select the distribution at one index of the flattened variable. A scalar is itself."""
        return self


class Posterior(ABC):
    """A posterior over named variables. Draws have one leading axis."""

    @abstractmethod
    def compute_estimate(self, kind: str) -> Values:
        """Return the point estimate of this `kind`: "mle", "map" or "mean"."""

    @abstractmethod
    def build_marginals(self) -> dict[str, Marginals]:
        """Return each variable's marginal distributions."""

    @abstractmethod
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values | None:
        """Draw independently from the prior, or return None if it is improper."""

    @abstractmethod
    def compute_log_prior(self, draws: Values) -> Values:
        """Evaluate each variable's log prior density at each draw."""

    def build_prior_marginals(self) -> dict[str, Marginals]:
        """Return the marginal priors that have a closed form."""
        return {}


class ReferencePosterior(Posterior):
    """A reference posterior: its density, evidence and draws are computed without PyMC."""

    mode_note = ""
    """Why the mode is not a regular interior maximum, or empty if it is."""

    draw_efficiency: float | None = None
    """If the marginals are estimated from draws, the effective sample size per draw of `draw`."""

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        """Return `size` independent draws."""

    def draw_chains(self, chain_count: int, draw_count: int, rng: np.random.Generator) -> Chains:
        """Draw the chains of `sample(method="exact")`. Override where draws are not independent."""
        shape = chain_count, draw_count
        draws = self.draw(chain_count * draw_count, rng)
        values = {name: value.reshape(*shape, *value.shape[1:]) for name, value in draws.items()}
        statistics = {"diverging": np.zeros(shape, dtype=bool)}
        return Chains(values, statistics, {"algorithm": "independent draws"})

    @abstractmethod
    def compute_log_density(self, point: Values) -> float:
        """Evaluate the log posterior density at one point, up to a constant."""

    @abstractmethod
    def compute_log_evidence(self) -> float:
        """Return the log marginal likelihood of the rows."""


class Product(ReferencePosterior):
    """The product of independent posteriors over different variables, each with a proper prior."""

    def __init__(self, factors: Sequence[ReferencePosterior]) -> None:
        self.factors = factors

    @property
    @override
    def mode_note(self) -> str:  # type: ignore[override]
        return " ".join(factor.mode_note for factor in self.factors if factor.mode_note)

    def _collect_results(self, method: str, *arguments: object) -> dict[str, Any]:
        parts = (getattr(factor, method)(*arguments) for factor in self.factors)
        return {name: value for part in parts for name, value in part.items()}

    @override
    def compute_estimate(self, kind: str) -> Values:
        return self._collect_results("compute_estimate", kind)

    @override
    def build_marginals(self) -> dict[str, Marginals]:
        return self._collect_results("build_marginals")

    @override
    def build_prior_marginals(self) -> dict[str, Marginals]:
        return self._collect_results("build_prior_marginals")

    @override
    def draw(self, size: int, rng: np.random.Generator) -> Values:
        return self._collect_results("draw", size, rng)

    @override
    def draw_prior(self, size: int, rng: np.random.Generator) -> Values:
        return self._collect_results("draw_prior", size, rng)

    @override
    def compute_log_prior(self, draws: Values) -> Values:
        return self._collect_results("compute_log_prior", draws)

    @override
    def compute_log_density(self, point: Values) -> float:
        return sum(factor.compute_log_density(point) for factor in self.factors)

    @override
    def compute_log_evidence(self) -> float:
        return sum(factor.compute_log_evidence() for factor in self.factors)
