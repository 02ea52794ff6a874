"""A Gibbs step that enumerates all values of a categorical variable in one vectorized pass."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph import vectorize_graph
from pytensor.tensor.random.basic import CategoricalRV
from scipy import special

from bayesmodels.engine.numpy_backend import create_numpy_function
from bayesmodels.engine.problem import COMPILE_LOCK, Tensor
from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Seed

_VALUES_PER_BATCH = 2**13


class _EnumeratedCategoricalRV(CategoricalRV):
    """The op that `EnumeratedGibbs.competence` recognizes."""


class EnumeratedCategorical(pm.Categorical):
    """A scalar `pm.Categorical` to which `pm.sample` assigns `EnumeratedGibbs` by default."""

    rv_op = _EnumeratedCategoricalRV()


class EnumeratedGibbs(BlockedStep):
    """A PyMC step that draws one categorical variable from its full conditional.

    PyMC's categorical step either proposes uniformly, which mixes poorly if a few of thousands of
    values hold the mass, or evaluates the density once for each value at every step. This step
    evaluates all values in one vectorized pass, and again only if another variable has changed.

    Parameters
    ----------
    vars : list of TensorVariable
        One scalar `pm.Categorical` variable.
    model : pm.Model, optional
        By default, the model of the enclosing `with` block.
    rng : int or numpy.random.Generator, optional
        The source of randomness.
    blocked, initial_point, compile_kwargs
        Passed by PyMC to every step. This step has nothing to tune or compile.

    Examples
    --------
    >>> import pymc as pm
    >>> from bayesmodels.ppl.finite import EnumeratedGibbs
    >>> with pm.Model():
    ...     step = EnumeratedGibbs([pm.Categorical("k", [0.0, 1.0, 0.0])], rng=0)
    >>> int(step.step({})[0]["k"])
    1
    """

    name = "enumerated_gibbs"
    default_blocked = False  # each variable gets its own step

    def __init__(
        self,
        vars: list[Tensor],
        *,
        model: pm.Model = None,
        rng: Seed = None,
        blocked: bool = False,
        initial_point: Values | None = None,
        compile_kwargs: dict[str, object] | None = None,
    ) -> None:
        model = pm.modelcontext(model)
        [value] = self.vars = get_value_vars_from_user_vars(vars, model)
        variable, self.rng = model.values_to_rvs[value], np.random.default_rng(rng)
        others = [value for value in model.value_vars if value is not self.vars[0]]
        self._other_names = [value.name for value in others]
        candidates = pt.lvector("candidates")
        with COMPILE_LOCK:
            joint = vectorize_graph(model.logp(), {self.vars[0]: candidates})
            [probabilities] = model.replace_rvs_by_values([variable.owner.inputs[-1]])
            self._evaluate_joint = create_numpy_function([candidates, *others], [joint])
            self._count_values = create_numpy_function(others, [probabilities.shape[-1]])
        self._cached_values: list[Array] | None = None

    @staticmethod
    def competence(var: Tensor, has_grad: bool) -> Competence:
        """Claim the `EnumeratedCategorical` variables, and no others."""
        is_enumerated = isinstance(var.owner.op, _EnumeratedCategoricalRV)
        return Competence.IDEAL if is_enumerated else Competence.INCOMPATIBLE

    def compute_conditional_logs(self, *others: Array) -> Array:
        """Evaluate the joint log density at every value, given the other variables' values."""
        with COMPILE_LOCK, np.errstate(divide="ignore"):
            values = np.arange(int(self._count_values(*others)[0]))
            batches = np.split(values, range(_VALUES_PER_BATCH, values.size, _VALUES_PER_BATCH))
            return np.concatenate([self._evaluate_joint(batch, *others)[0] for batch in batches])

    def step(self, point: Values) -> tuple[Values, list[dict[str, float]]]:
        """Return `point` with a new draw of the variable, and empty statistics."""
        other_values = [np.array(point[name]) for name in self._other_names]
        if self._cached_values is None or not all(
            map(np.array_equal, other_values, self._cached_values, strict=True)
        ):
            self._cached_values = other_values
            self.conditional = self.compute_conditional_logs(*other_values)
            self._cumulative = np.cumsum(special.softmax(self.conditional))
        value = self._cumulative.searchsorted(self.rng.random() * self._cumulative[-1], "right")
        return point | {self.vars[0].name: np.asarray(value)}, [{}]


# First in the list, because PyMC's own categorical step has the same competence.
STEP_METHODS.insert(0, EnumeratedGibbs)
