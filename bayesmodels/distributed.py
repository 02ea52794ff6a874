"""Fitting of a Dask DataFrame: `partial_fit` on each partition, then a tree reduction."""

import contextlib
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from bayesmodels.comparison.pipelines import takes_table
from bayesmodels.core.model import Model
from bayesmodels.runtime.progress import is_interactive
from bayesmodels.runtime.types import Label
from bayesmodels.tables.labels import format_labels, normalize_name

type DaskFrame = Any
"""A `dask.dataframe.DataFrame`. Dask is optional, so its type cannot be imported here."""

_MERGE_FAN_IN = 8
_BOOLEANS = {"True": True, "False": False}


class _Result(NamedTuple):
    """The result of some partitions, and how they read the text columns.

    Dask converts booleans with a missing value to the text "True" and "False". Each partition
    converts those back if it holds no other text. `value` is None if the partitions disagree.
    """

    value: Any
    boolean_columns: frozenset[Label]
    text_columns: frozenset[Label]


class _Reader(NamedTuple):
    """How a partition's columns become the arguments of `fit`. `candidates` may hold booleans."""

    takes_table: bool
    target: Label
    row_columns: dict[str, Label]
    candidates: list[Label]

    def apply(self, process: Callable[..., Any], index: int, rows: pd.DataFrame) -> _Result:
        """Call `process` with the partition's index and its arguments."""
        rows, booleans, texts = rows.copy(deep=False), set(), set()
        for name in self.candidates:
            if not (values := rows[name].dropna()).isin(_BOOLEANS).all():
                texts.add(name)
            elif not values.empty:
                booleans.add(name)
                rows[name] = rows[name].map(_BOOLEANS)
        data, keywords = self._split_arguments(rows)
        return _Result(process(index, *data, **keywords), frozenset(booleans), frozenset(texts))

    def _split_arguments(self, rows: pd.DataFrame) -> tuple[list[object], Mapping[str, object]]:
        if self.target is None:
            return [rows], self.row_columns
        features = rows.drop(columns=[self.target, *self.row_columns.values()])
        keywords = {key: rows[name] for key, name in self.row_columns.items()}
        if self.takes_table:
            return [features, rows[self.target]], keywords
        return [rows[self.target], *(features[name] for name in features)], keywords


def _merge_results(merge: Callable[[Sequence[Any]], Any], results: Sequence[_Result]) -> _Result:
    values, boolean_sets, text_sets = zip(*results, strict=True)
    booleans, texts = frozenset().union(*boolean_sets), frozenset().union(*text_sets)
    return _Result(None if booleans & texts else merge(values), booleans, texts)


@dataclass
class _Partitions:
    """The `Parts` of a Dask DataFrame."""

    frame: DaskFrame
    reader: _Reader

    @property
    def count(self) -> int:
        """The number of partitions."""
        return self.frame.npartitions

    def reduce[T](self, process: Callable[..., T], merge: Callable[[Sequence[T]], T]) -> T:
        """Process each partition, and merge the results in order, by a tree reduction."""
        import dask
        from dask.diagnostics import ProgressBar

        apply = dask.delayed(functools.partial(self.reader.apply, process))
        tasks = list(itertools.starmap(apply, enumerate(self.frame.to_delayed())))
        while len(tasks) > 1:
            batches = itertools.batched(tasks, _MERGE_FAN_IN, strict=False)
            tasks = [dask.delayed(_merge_results)(merge, batch) for batch in batches]
        with ProgressBar(1, out=sys.stderr) if is_interactive() else contextlib.nullcontext():
            result = tasks[0].compute()
        if result.value is not None:
            return result.value
        candidates = [name for name in self.reader.candidates if name not in result.text_columns]
        self.reader = self.reader._replace(candidates=candidates)
        return self.reduce(process, merge)

    def map[T](self, process: Callable[..., T]) -> list[T]:
        """Return the result of each partition."""
        return self.reduce(
            lambda *data, **keywords: [process(*data, **keywords)],
            lambda lists: list(itertools.chain.from_iterable(lists)),
        )


def _find_text_columns(model: Model, frame: DaskFrame, named_columns: list[Label]) -> list[Label]:
    """Return the columns of dtype string that the model reads."""
    names = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype)]
    if (text := getattr(model, "formula", None)) is None:
        return names
    from bayesmodels.tables.parsing import parse_formula

    formula = parse_formula(text, tuple(str(normalize_name(name)) for name in frame.columns))
    used = {*formula.columns, *formula.response_columns}
    return [name for name in names if name in named_columns or str(normalize_name(name)) in used]


def _get_target_column(model: Model, target: Label) -> Label:
    """Return the column to pass as y, or None if the formula has a response."""
    if (text := getattr(model, "formula", None)) is not None:
        from bayesmodels.tables.parsing import parse_formula

        formula = parse_formula(text)
        formula.validate_specified()
        if formula.response and target in (None, *formula.response_columns):
            return None
    if target is None:
        raise ValueError("fit_partitions needs the name of the target column.")
    return target


def fit_partitions[M: Model](
    model: M,
    frame: DaskFrame,
    target: Label = None,
    *,
    sample_weight: Label = None,
    **keywords: Label,
) -> M:
    """Fit a model to a Dask DataFrame on the active Dask scheduler.

    Each partition is reduced to the model's statistics, and only those leave the workers. A
    generalized linear model of more rows than it can keep takes a few more passes.

    Parameters
    ----------
    model : Model
        A model with a `merge` method. It supplies the settings, and is not modified.
    frame : dask.dataframe.DataFrame
        The target and the features. For rates and means, the one other column, if there is one,
        holds the groups.
    target : label, optional
        The name of the target column. Omit it if the model's formula has a response.
    sample_weight : label, optional
        The name of a column of frequency weights.
    **keywords : label
        The column of each other row argument of `fit`, such as `exposure="days"`.

    Returns
    -------
    Model
        A new model, equal to one fitted to all the rows in memory.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> import dask.dataframe as dd
    >>> frame = dd.from_dict({"arm": list("abab"), "won": [1, 0, 1, 1]}, npartitions=2)
    >>> bm.fit_partitions(bm.BetaBernoulli(), frame, "won").successes_.to_dict()
    {'a': 2.0, 'b': 1.0}
    """
    try:
        import dask.dataframe
    except ImportError as error:
        raise ImportError(
            "fit_partitions needs Dask: install bayesmodels with its dask extra, or "
            'pip install "dask[dataframe,distributed]".'
        ) from error
    if not hasattr(model, "merge"):
        raise TypeError(f"{type(model).__name__} has no merge, so it cannot be fitted in parts.")
    if not isinstance(frame, dask.dataframe.DataFrame):
        raise TypeError(f"frame must be a Dask DataFrame; for a {type(frame).__name__}, use fit.")
    keywords["sample_weight"] = sample_weight
    row_columns = {key: name for key, name in keywords.items() if name is not None}
    model = model.clone_unfitted()
    target = _get_target_column(model, target)
    named_columns = [name for name in (target, *row_columns.values()) if name is not None]
    if absent := [name for name in named_columns if name not in frame.columns]:
        raise ValueError(f"frame has no column {format_labels(absent)}.")
    other_columns = [name for name in frame.columns if name not in named_columns]
    takes_groups = "groups" in inspect.signature(model.partial_fit).parameters
    if not takes_table(model) and len(other_columns) > takes_groups:
        raise ValueError(
            f"{type(model).__name__} cannot use the columns {format_labels(other_columns)}. Select "
            "the target and, for a parameter per label, the one column of groups."
        )
    candidates = _find_text_columns(model, frame, named_columns)
    reader = _Reader(takes_table(model), target, row_columns, candidates)
    fitted = model.fit_parts(_Partitions(frame, reader))
    if not fitted.__sklearn_is_fitted__():
        raise ValueError("There are no rows to fit: every partition is empty.")
    return fitted
