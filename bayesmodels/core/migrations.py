"""Conversion of the records of older file formats to the current one.

A new field whose default means "older formats did not hold this" needs no migration.
"""

import dataclasses
from typing import Any

import numpy as np

from bayesmodels.tables.formula import GroupTerm

type Fields = dict[str, Any]


def migrate_record(version: int, name: str, fields: Fields, settings: Fields) -> tuple[str, Fields]:
    """Return the current name and fields of a record from a file of format `version`.

    The values of `fields` are already decoded and migrated. `settings`, the model's constructor
    arguments, are updated in place where the record changes their meaning.
    """
    if version < 2:
        name, fields = _migrate_counts(name, fields)
    if version < 3 and name == "Design" and fields.get("intercept") is None:
        _migrate_format_1_design(fields, settings)
    if version < 3 and name == "GroupMoments":  # the cubed deviations are unknown
        fields["table"] = np.pad(fields["table"], ((0, 0), (0, 1)), constant_values=np.nan)
    if version < 3 and name == "Formula":
        for arguments in fields["learned"].values():
            if arguments.get("knots") == 0:  # `knots=0` meant no knot, and is now one at 0
                arguments["knots"] = []
    if name == "Formula" and "group" in fields:  # it had at most one group term
        group, slopes = fields.pop("group"), fields.pop("slopes")
        fields["group_terms"] = (GroupTerm((group,), slopes),) if group else ()
    return name, fields


def _migrate_counts(name: str, fields: Fields) -> tuple[str, Fields]:
    if name == "TrialCounts":
        fields["table"] = fields.pop("counts")
    if name == "CountTable":
        name, counts = "LevelCounts", fields["counts"]
        fields = {
            "axes": {(): fields["levels"]},
            "counts": counts.reshape(len(counts), counts[0].size),
        }
    if name == "ClassStatistics":
        fields["tables"] = _concatenate_level_counts(fields["tables"])
    return name, fields


def _concatenate_level_counts(tables: Fields) -> Any:
    """Return one `LevelCounts` in place of a record for each group of columns."""
    if not tables:
        return None
    axes = {group: table.axes[()] for group, table in tables.items()}
    counts = np.hstack([table.counts for table in tables.values()])
    return dataclasses.replace(next(iter(tables.values())), axes=axes, counts=counts)


def _migrate_format_1_design(fields: Fields, settings: Fields) -> None:
    """Keep the features and priors of a design from format 1, which format 2 could also hold."""
    # Format 1 left out every reference level, with or without an intercept, and ignored the order
    # of a categorical dtype. A declared level without an order already stays sorted.
    fields["intercept"] = bool(settings["fit_intercept"] or fields["levels"])
    fields["levels"] = {
        column: levels if levels.declared else dataclasses.replace(levels, order=levels.values)
        for column, levels in fields["levels"].items()
    }
    # It also ignored these keys, unless they named a column.
    ignored_keys = {"intercept", "sigma"}.difference(fields["columns"].names)
    for name in ("prior_mean", "prior_scale"):
        if hasattr(prior := settings[name], "keys") and ignored_keys.intersection(prior.keys()):
            settings[name] = {key: v for key, v in prior.items() if key not in ignored_keys}
