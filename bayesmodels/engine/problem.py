"""A PyMC declaration in well-conditioned coordinates, with one graph for any data.

A declaration is an ordinary PyMC model. Its reparameterization maps one unconstrained vector, the
position, to its free variables, such that each entry has a posterior sd near 1. It affects only the
efficiency of the optimizer and of NUTS: the declaration's density determines their results.
"""

import functools
import threading
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace, rewrite_graph

from bayesmodels.engine import pytree
from bayesmodels.engine.numpy_backend import create_numpy_function
from bayesmodels.runtime.arrays import EPSILON, Array, Values

type Tensor = Any


class _CompileLock:
    """Serializes all use of PyTensor, and sets `floatX` to float64 while it is held.

    PyTensor's graph rewrites and the storage of its functions are not thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._previous_dtypes: list[str] = []

    def __enter__(self) -> None:
        self._lock.acquire()
        self._previous_dtypes.append(pytensor.config.floatX)
        pytensor.config.floatX = "float64"

    def __exit__(self, *_: object) -> None:
        pytensor.config.floatX = self._previous_dtypes.pop()
        self._lock.release()


COMPILE_LOCK = _CompileLock()


class Reparameterization(NamedTuple):
    """The declaration's free variables as functions of a position."""

    values: dict[str, Tensor]
    log_jacobian: Tensor
    log_auxiliary: Tensor = 0.0
    """The log density of any coordinates that the variables do not depend on."""
    logs: Mapping[str, Tensor] = {}
    """Logarithms of variables that are probabilities, still finite where those round to 0."""
    complement_logs: Mapping[str, Tensor] = {}
    """log(1 - p) of such variables, still finite where p rounds to 1."""


@dataclass(frozen=True)
class Problem[D]:
    """One declaration with its data.

    Attributes
    ----------
    declare : callable
        Adds the prior and the likelihood to the current `pm.Model`. The likelihood consists of
        potentials and observed variables. A `pm.Censored` must be observed, because `pm.logp` of
        it would clone the free variables.
    reparameterize : callable
        Maps a position and the data to the free variables.
    data : named tuple
        The statistics and the prior. The graph has symbolic inputs in place of their numbers, and
        is cached by their structure, not by their sizes; see `pytree`.
    size : int
        The length of a position.
    total_weight : float
        The number of observations, which determines the rounding error of the density.
    rounding : float
        The rounding error of the gradient, where it can exceed 1e-7.
    jump : callable or None
        A transition applied to the draws of NUTS, between modes that NUTS cannot cross.
    """

    declare: Callable[[D], None]
    reparameterize: Callable[[Tensor, D], Reparameterization]
    data: D
    size: int
    total_weight: float
    rounding: float = 0.0
    jump: Callable[[Values, np.random.Generator], Values] | None = None

    @functools.cached_property
    def graph(self) -> Graph:
        """The symbolic density, shared by every problem of the same structure."""
        structure, ranks = pytree.flatten(self.data)[0], tuple(a.ndim for a in self.arrays)
        with COMPILE_LOCK:
            return _build_graph(self.declare, self.reparameterize, structure, ranks)

    @functools.cached_property
    def arrays(self) -> list[Array]:
        """The data in the order of the graph's inputs."""
        return pytree.flatten(self.data)[1]

    def compute_density(self, position: Array, *, jacobian: bool) -> tuple[float, Array]:
        """Return the log density at `position`, and its gradient."""
        with COMPILE_LOCK, np.errstate(all="ignore"):
            value, gradient = self.graph.density_function(
                position, np.array(float(jacobian)), *self.arrays
            )
        return float(value), gradient

    def evaluate_variables(self, position: Array) -> tuple[float, Values]:
        """Return the declaration's joint log density at `position`, and all its variables."""
        with COMPILE_LOCK, np.errstate(all="ignore"):
            joint, *values = self.graph.variables_function(position, *self.arrays)
        return float(joint), dict(zip(self.graph.variables, values, strict=True))

    def estimate_density_rounding(self, log_density: float) -> float:
        """Bound the rounding error of a log density of this magnitude."""
        summed = 256 * EPSILON * (abs(log_density) + self.total_weight)
        return summed + 10 * self.rounding * self.size**0.5


class Graph:
    """A declaration's log density as a function of the position and the data."""

    def __init__(
        self,
        model: pm.Model,
        position: Tensor,
        data: list[Tensor],
        reparameterization: Reparameterization,
    ) -> None:
        self.position, self.data = position, data
        placeholders = {rv: rv.type(rv.name) for rv in model.free_RVs}
        terms = [pm.logp(rv, value) for rv, value in placeholders.items()] + model.potentials
        # Deriving a logp may clone the graph, so the free variables are replaced first.
        terms += [
            pm.logp(graph_replace(rv, placeholders, strict=False), model.rvs_to_values[rv])
            for rv in model.observed_RVs
        ]
        named = model.free_RVs + model.deterministics
        outputs = [pt.add(*(term.sum() for term in terms)), *named]
        outputs = graph_replace(outputs, placeholders, strict=False)
        replacements = {
            value: reparameterization.values[value.name] for value in placeholders.values()
        }
        replacements |= _find_stable_logs(outputs[0], replacements, reparameterization)
        replacements = {old: old.type.filter_variable(new) for old, new in replacements.items()}
        self.log_jacobian, self.log_auxiliary, self.joint, *values = rewrite_graph(
            [
                pt.as_tensor(reparameterization.log_jacobian),
                pt.as_tensor(reparameterization.log_auxiliary),
                *graph_replace(outputs, replacements, strict=False),
            ],
            include=["canonicalize", "stabilize", "local_remove_check_parameter"],
            clone=True,
        )
        self.variables = {rv.name: value for rv, value in zip(named, values, strict=True)}

    def build_log_density(self, jacobian: Tensor) -> Tensor:
        """Return the density of the position (`jacobian` 1), or the MAP objective (0)."""
        return self.joint + self.log_auxiliary + jacobian * self.log_jacobian

    @functools.cached_property
    def sampled_density(self) -> tuple[Tensor, Tensor]:
        """The log density over positions, and its gradient."""
        value = self.build_log_density(1.0)
        return value, pt.grad(value, self.position)

    @functools.cached_property
    def density_function(self) -> Callable[..., list[Array]]:
        """A NumPy function from (position, jacobian, *data) to the log density and its gradient."""
        jacobian = pt.dscalar("jacobian")
        value = self.build_log_density(jacobian)
        inputs = [self.position, jacobian, *self.data]
        return create_numpy_function(inputs, [value, pt.grad(value, self.position)])

    @functools.cached_property
    def variables_function(self) -> Callable[..., list[Array]]:
        """A NumPy function from (position, *data) to the joint log density and the variables."""
        return create_numpy_function(
            [self.position, *self.data], [self.joint, *self.variables.values()]
        )


def _find_stable_logs(
    joint: Tensor, variables: Container[Tensor], reparameterization: Reparameterization
) -> dict[Tensor, Tensor]:
    """Map each log(p) and log1p(-p) in the density to the reparameterization's stable form."""
    replacements = {}
    for term in ancestors([joint]):
        match term.owner and (term.owner.op, *term.owner.inputs):
            case (pt.log, p) if p in variables and p.name in reparameterization.logs:
                replacements[term] = reparameterization.logs[p.name]
            case (pt.log1p, negation) if negation.owner and negation.owner.op == pt.neg:
                if (
                    p := negation.owner.inputs[0]
                ) in variables and p.name in reparameterization.complement_logs:
                    replacements[term] = reparameterization.complement_logs[p.name]
    return replacements


@functools.lru_cache(maxsize=32)
def _build_graph[D](
    declare: Callable[[D], None],
    reparameterize: Callable[[Tensor, D], Reparameterization],
    structure: pytree.Structure,
    ranks: tuple[int, ...],
) -> Graph:
    leaves = [
        pt.tensor(f"data{index}", shape=(None,) * rank, dtype="float64")
        for index, rank in enumerate(ranks)
    ]
    data = pytree.unflatten(structure, iter(leaves))
    position = pt.dvector("position")
    with pm.Model(model=None) as model:
        declare(data)
    return Graph(model, position, leaves, reparameterize(position, data))


def index_tensor(tensor: Tensor, *indices: Array) -> Tensor:
    """Return `tensor[indices]`, without PyTensor's Python loop over the entries of each array."""
    return tensor[tuple(map(pt.as_tensor, indices))]


def build_model(
    declare: Callable[..., None], coords: Mapping[str, Array], *data: object
) -> pm.Model:
    """Build a labeled model that users can inspect, sample and extend."""
    with COMPILE_LOCK, pm.Model(coords=dict(coords), model=None) as model:
        declare(*data)
    return model
