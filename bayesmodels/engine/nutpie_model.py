"""Run nutpie on the compiled interpreter.

Only nutpie's private classes accept a C function, so its version is narrowly bounded.
"""

import functools
import importlib.machinery
import importlib.util
import math
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import joblib

from bayesmodels.engine.compiled.lowering import Programs
from bayesmodels.runtime.arrays import Array

VARIABLES = "variables"
_EXTENSION_NAME = "nutpie._lib"
_REPORT_MILLISECONDS = 100


@functools.cache
def _load_extension() -> ModuleType:
    """Load nutpie's extension module without the package, which imports ArviZ and Numba."""
    package: Any = importlib.util.find_spec("nutpie")
    spec: Any = importlib.machinery.PathFinder.find_spec(
        _EXTENSION_NAME, package.submodule_search_locations
    )
    if _EXTENSION_NAME not in sys.modules:
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        sys.modules[_EXTENSION_NAME] = module
    return sys.modules[_EXTENSION_NAME]


def start_chains(
    address: int,
    programs: Programs,
    get_initial_position: Callable[[int], Array],
    report_progress: Callable[[Sequence[Any]], None] | None,
    seed: int,
    **options: Any,
) -> Any:
    """Start a sampler in the background. Its trace has one vector, `VARIABLES`.

    Parameters
    ----------
    address : int
        The address of the compiled interpreter.
    programs : Programs
        The programs that the interpreter runs.
    get_initial_position : callable
        Maps a seed to the initial position of a chain.
    report_progress : callable or None
        Receives the progress of the chains.
    seed : int
        The seed from which those of the chains are derived.
    **options
        nutpie's NUTS settings.
    """
    nutpie, (density, variables, size, shapes) = _load_extension(), programs
    settings = nutpie.PyNutsSettings.Diag(seed)
    settings.update(options)
    length = sum(map(math.prod, shapes.values()))
    sizes: dict[str, int] = {}
    model = nutpie.PyMcModel(
        nutpie.LogpFunc(address, density.words.ctypes.data, programs),
        nutpie.ExpandFunc(size, length, address, variables.words.ctypes.data, programs),
        nutpie.PyVariable.new_variables([VARIABLES], ["float64"], [(length,)], sizes, {}),
        size,
        sizes,
        {},
        get_initial_position,
        None,
    )
    cores = min(options["num_chains"], joblib.cpu_count())
    progress_arguments = nutpie.ProgressType.none(), report_progress, _REPORT_MILLISECONDS
    return nutpie.PySampler.from_pymc(
        settings, cores, model, *progress_arguments, nutpie.PyStorage.arrow()
    )
