"""A model's variables, labelled for xarray and ArviZ."""

import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels.runtime.arrays import Array, Values
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import (
    LABEL_DIM,
    create_label_array,
    format_labels,
    format_suggestion,
)

SAMPLE_DIMS = ("chain", "draw")


def build_range_index(size: int) -> pd.Index:
    """Return the coordinate 0, 1, 2..., which xarray would build more slowly from an array."""
    return pd.RangeIndex(size)


def build_coordinate(labels: Sequence[Label]) -> Array:
    """Convert labels to a coordinate that netCDF can store: mixed types and tuples become text."""
    array = create_label_array(labels)
    return (
        array if array.dtype != object else np.array([str(label) for label in labels], dtype=object)
    )


@dataclass(frozen=True)
class Layout:
    """A model's variables with their dimensions, and the labels along each dimension.

    Attributes
    ----------
    dims : mapping
        The dimensions of each variable.
    coords : mapping
        The labels of each dimension.
    constants : dict
        The variables that the settings fix.
    integrated_out : tuple of str
        The variables that NUTS does not sample. They are drawn conditionally on the others.
    free_dims : mapping
        The dimensions of any further variables that draws hold, because PyMC's functions need the
        free variables of `to_pymc`.
    """

    dims: Mapping[str, tuple[str, ...]]
    coords: Mapping[str, Array]
    constants: Values = field(default_factory=dict)
    integrated_out: tuple[str, ...] = ()
    free_dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def unknowns(self) -> list[str]:
        """The variables that have a posterior."""
        return [
            name
            for name in self.dims
            if name not in self.constants and self.count_parameters([name])
        ]

    @property
    def sampled(self) -> list[str]:
        """The variables that NUTS samples."""
        return [name for name in self.unknowns if name not in self.integrated_out]

    def get_shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of one variable."""
        return tuple(len(self.coords[dim]) for dim in self.dims[name])

    def count_parameters(self, names: Iterable[str] | None = None) -> int:
        """Count the scalar parameters of the variables `names`, or of all."""
        return sum(
            math.prod(self.get_shape(name)) for name in (self.dims if names is None else names)
        )

    def list_parameter_names(self, name: str) -> list[str]:
        """List a name such as `coef[height]` for each entry of one variable."""
        entries = itertools.product(*(map(str, self.coords[dim]) for dim in self.dims[name]))
        return [f"{name}[{', '.join(entry)}]" if entry else name for entry in entries]

    def get_parameter_name(self, name: str, index: int) -> str:
        """Return the name of the entry at `index` of the flattened variable."""
        positions = zip(self.dims[name], np.unravel_index(index, self.get_shape(name)), strict=True)
        entry = {dim: self.coords[dim][position : position + 1] for dim, position in positions}
        return Layout(self.dims, entry).list_parameter_names(name)[0]

    @functools.cached_property
    def _locations(self) -> dict[str, tuple[str, int]]:
        return {
            parameter: (name, index)
            for name in self.unknowns
            for index, parameter in enumerate(self.list_parameter_names(name))
        }

    def locate_parameter(self, parameter: str) -> tuple[str, int]:
        """Return the variable and the flat index of a name such as `coef[height]`."""
        if parameter not in self._locations:
            raise ValueError(
                f"There is no parameter {parameter!r}. There are {format_labels(self._locations)}."
                + format_suggestion(parameter, self._locations)
            )
        return self._locations[parameter]

    def build_dataset(self, values: Values, sample_shape: tuple[int, ...] = ()) -> xr.Dataset:
        """Label the variables in `values`, as one point or with `sample_shape` (chain, draw).

        Draws omit an empty variable, such as `coef` in `y ~ 1`, since ArviZ fails on one.
        """
        if sample_shape and self.free_dims:
            layout = Layout({**self.dims, **self.free_dims}, self.coords)
            return layout.build_dataset(values, sample_shape)
        sample_dims = SAMPLE_DIMS[: len(sample_shape)]
        variables = {
            name: (
                sample_dims + dims,
                np.reshape(values[name], sample_shape + self.get_shape(name)),
            )
            for name, dims in self.dims.items()
            if name in values and (self.count_parameters([name]) or not sample_shape)
        }
        coords: dict[str, object] = dict(
            zip(sample_dims, map(build_range_index, sample_shape), strict=True)
        )
        coords |= {
            dim: self.coords[dim]
            for dims, _ in variables.values()
            for dim in dims[len(sample_dims) :]
        }
        if LABEL_DIM in coords and not sample_shape:  # in draws, ArviZ reserves that name
            coords["label"] = LABEL_DIM, coords[LABEL_DIM]
        return xr.Dataset(variables, coords)

    def read_draws(self, idata: xr.DataTree, group: str = "posterior") -> Values:
        """Extract the unknowns' draws with axes (chain, draw, ...), validating their labels."""
        if not isinstance(idata, xr.DataTree) or group not in idata.children:
            raise TypeError(f"idata must be a DataTree with a {group} group, as `sample` returns.")
        dataset, values = idata[group].to_dataset(), {}
        for name, dims in self.dims.items():
            if name in self.constants:
                continue
            if not self.count_parameters([name]):
                values[name] = np.zeros(
                    [dataset.sizes[dim] for dim in SAMPLE_DIMS] + [*self.get_shape(name)]
                )
                continue
            if name not in dataset or set(dataset[name].dims) != {*SAMPLE_DIMS, *dims}:
                raise ValueError(
                    f"The draws are not this model's: they lack {name} by {SAMPLE_DIMS + dims}."
                )
            for dim in dims:
                if dataset[dim].to_numpy().tolist() != self.coords[dim].tolist():
                    raise ValueError(f"The draws are not this model's: their {dim} labels differ.")
            values[name] = dataset[name].transpose(*SAMPLE_DIMS, *dims).to_numpy()
        return values
