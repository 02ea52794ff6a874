"""The base class of the declarations whose variables are all continuous."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayesmodels.core.declaration import Chains, Densities
from bayesmodels.engine import optimizer
from bayesmodels.engine.problem import Problem
from bayesmodels.runtime.arrays import Values

_DENSITY_POINT_COUNT = 8


class ContinuousDeclaration(ABC):
    """A `Declaration` that runs on PyMC's optimizer and on NUTS."""

    @abstractmethod
    def build_problems(self, *, for_mode: bool) -> list[Problem]:
        """Build the declaration with its data: one problem for each possible mode."""

    @property
    def sampler_options(self) -> dict[str, Any]:
        """Overrides of the defaults of `target_accept` and `tune`."""
        return {}

    def find_map(self) -> Values:
        """Return the variables at the highest mode."""
        return optimizer.find_map(self.build_problems(for_mode=True))

    def estimate_mode_rounding(self) -> float:
        """Bound the rounding error of the mode, in posterior standard deviations."""
        return 10 * max(problem.rounding for problem in self.build_problems(for_mode=True))

    def sample(
        self, draws: int, chains: int, rng: np.random.Generator, *, progressbar: bool
    ) -> Chains:
        """Draw every variable by NUTS."""
        from bayesmodels.engine import nuts  # so that `find_map` does not import LLVM

        problems = self.build_problems(for_mode=False)
        options = {"progressbar": progressbar, **self.sampler_options}
        return Chains(*nuts.sample(problems, draws, chains, rng, **options))

    def compute_log_densities(self) -> Densities:
        """Evaluate the joint log density at fixed pseudo-random points."""
        problem = self.build_problems(for_mode=False)[0]
        positions = 1.5 * np.random.default_rng(0).standard_normal(
            (_DENSITY_POINT_COUNT, problem.size)
        )
        points = [problem.evaluate_variables(position) for position in positions]
        return Densities(
            points, problem.estimate_density_rounding(max(abs(joint) for joint, _ in points))
        )
