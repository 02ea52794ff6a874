"""Split a declaration's data into its numeric leaves and a hashable structure."""

from collections.abc import Hashable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from bayesmodels.runtime.arrays import Array

type Structure = tuple[Hashable, ...]


def flatten(data: object) -> tuple[Structure, list[Array]]:
    """Return the structure and the leaves of nested tuples and named tuples.

    Numbers and arrays are leaves, of which the structure records only the rank. Any other object,
    such as None, a bool, a string or a function, is stored in the structure.
    """
    if isinstance(data, np.ndarray | np.number | Real) and not isinstance(data, bool):
        leaf = np.asarray(data, dtype=float)
        return (np.ndarray, leaf.ndim), [leaf]
    if not isinstance(data, tuple):
        return (None, data), []
    parts = [flatten(part) for part in data]
    leaves = [leaf for _, part_leaves in parts for leaf in part_leaves]
    return (type(data), *(structure for structure, _ in parts)), leaves


def unflatten(structure: Any, leaves: Iterator[object]) -> Any:
    """Rebuild the data of `structure` from `leaves`."""
    node_type, *children = structure
    if node_type is None:
        return children[0]
    if node_type is np.ndarray:
        return next(leaves)
    parts = [unflatten(child, leaves) for child in children]
    return tuple(parts) if node_type is tuple else node_type(*parts)
