"""The file format of saved models: a ZIP archive of one JSON document and one binary buffer.

docs/saving.md describes it. Reading constructs only the record types that the caller lists.
"""

import dataclasses
import datetime
import io
import json
import math
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable, Mapping, Set
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmodels.core import migrations
from bayesmodels.tables.labels import to_python_scalar

FORMAT = "bayesmodels"
VERSION = 4
_DOCUMENT, _NUMBERS = "model.json", "numbers.bin"
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_SEQUENCES = {"tuple": tuple, "list": list, "set": frozenset}


def _encode_value(value: Any, buffer: bytearray) -> object:
    def encode_items(items: Iterable[object]) -> list[object]:
        return [_encode_value(item, buffer) for item in items]

    value = to_python_scalar(value) if isinstance(value, np.generic) else value
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype.kind in _DTYPES:
            dtype, offset = _DTYPES[value.dtype.kind], len(buffer)
            buffer += value.astype(dtype).tobytes()
            return {"array": [dtype, offset, value.shape]}
        case sparse.csr_array():
            return {"csr": encode_items([value.data, value.indices, value.indptr, value.shape])}
        case pd.DataFrame():
            return {"frame": encode_items([value.to_numpy(), value.index, value.columns])}
        case pd.Series():
            return {"series": encode_items([value.to_numpy(), value.index])}
        case pd.Interval():
            return {"interval": encode_items([value.left, value.right, value.closed])}
        case pd.Period():
            return {"period": [str(value.start_time), value.freqstr]}
        case datetime.datetime(tzinfo=ZoneInfo(key=str(zone))):
            return {"zoned_time": [value.isoformat(), zone]}
        case datetime.date():
            return {"time" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
        case datetime.timedelta():
            return {"duration": pd.Timedelta(value).isoformat()}
        case Decimal() | uuid.UUID():
            return {"decimal" if isinstance(value, Decimal) else "uuid": str(value)}
        case Mapping():
            return {"dict": [encode_items(value.keys()), encode_items(value.values())]}
        case tuple():
            return {"tuple": encode_items(value)}
        case Set():
            return {"set": encode_items(value)}
        case list() | range() | np.ndarray() | pd.Index():
            return {"list": encode_items(value)}
        case _ if dataclasses.is_dataclass(value) and type(value).__module__.startswith(
            "bayesmodels."
        ):
            fields = {
                f.name: _encode_value(getattr(value, f.name), buffer)
                for f in dataclasses.fields(value)
            }
            return {"record": [type(value).__name__, fields]}
    raise TypeError(
        f"{value!r} cannot be saved: labels and settings must be text, numbers, booleans, dates, "
        f"intervals or tuples of them, not {type(value).__name__}."
    )


def _decode_node(
    node: Any, buffer: io.BytesIO, build_record: Callable[[str, dict[str, Any]], object]
) -> Any:
    def decode_items(items: list[object]) -> list[Any]:
        return [_decode_node(item, buffer, build_record) for item in items]

    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"float": text}:
            return float(text)
        case {"array": [dtype, offset, shape]} if dtype in _DTYPES.values():
            # Each byte is read once, so no claimed size allocates more than the file holds.
            if offset != buffer.tell():
                raise ValueError("its arrays overlap or leave a gap")
            size = math.prod(shape) * np.dtype(dtype).itemsize
            return np.frombuffer(buffer.read(size), dtype).reshape(shape).copy()
        case {"csr": parts}:
            *arrays, shape = decode_items(parts)
            matrix = sparse.csr_array(tuple(arrays), shape, float)
            matrix.check_format()  # an index out of range would crash SciPy's compiled loops
            return matrix
        case {"frame": parts}:
            return pd.DataFrame(*decode_items(parts))
        case {"series": parts}:
            return pd.Series(*decode_items(parts))
        case {"interval": parts}:
            return pd.Interval(*decode_items(parts))
        case {"period": [start, frequency]}:
            return pd.Period(start, frequency)
        case {"time": text}:
            return pd.Timestamp(text)
        case {"zoned_time": [text, zone]}:
            return pd.Timestamp(text).tz_convert(ZoneInfo(zone))
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"duration": text}:
            return pd.Timedelta(text)
        case {"decimal": str(text)}:
            return Decimal(text)
        case {"uuid": text}:
            return uuid.UUID(text)
        case {"dict": [keys, values]}:
            return dict(zip(decode_items(keys), decode_items(values), strict=True))
        case {"record": [name, fields]}:
            return build_record(
                name, dict(zip(fields, decode_items(list(fields.values())), strict=True))
            )
    [(kind, items)] = node.items()
    return _SEQUENCES[kind](decode_items(items))


def write_archive(path: str | os.PathLike[str], content: Mapping[str, object]) -> None:
    """Write `content` atomically: an existing file stays until the new one is on disk."""
    buffer = bytearray()
    document = {"format": FORMAT, "version": VERSION}
    document |= {name: _encode_value(value, buffer) for name, value in content.items()}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no directory {target.parent}.")
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(_DOCUMENT, json.dumps(document))
                archive.writestr(_NUMBERS, buffer)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _decode_document(
    document: dict[str, Any], buffer: bytes, version: int, records: Mapping[str, type]
) -> dict[str, Any]:
    def build_record(name: str, fields: dict[str, Any]) -> object:
        name, fields = migrations.migrate_record(version, name, fields, content.get("settings", {}))
        return records[name](**fields)

    stream, content = io.BytesIO(buffer), dict[str, Any]()
    for name, node in document.items():  # the settings precede the statistics
        content[name] = _decode_node(node, stream, build_record)
    return content


def read_archive(path: str | os.PathLike[str], records: Mapping[str, type]) -> dict[str, Any]:
    """Read a file's content. Raise ValueError if it is foreign, damaged or of a newer format."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                for member in map(archive.getinfo, (_DOCUMENT, _NUMBERS)):
                    if (
                        member.compress_type
                        or max(member.file_size, member.compress_size)
                        > os.fstat(file.fileno()).st_size
                    ):
                        raise ValueError(
                            f"{member.filename} is compressed, or claims too many bytes"
                        )
                document = json.loads(archive.read(_DOCUMENT))
                if document.pop("format") != FORMAT:
                    raise ValueError(f"its format is not {FORMAT!r}")
                if (version := document.pop("version")) in range(1, VERSION + 1):
                    return _decode_document(document, archive.read(_NUMBERS), version, records)
                if version <= VERSION:
                    raise ValueError(f"there is no format version {version}")
        except Exception as error:
            raise create_damaged_file_error(path, error) from error
    raise ValueError(
        f"{path} has format version {version}, from a newer bayesmodels; this one reads up to "
        f"version {VERSION}. Upgrade bayesmodels."
    )


def create_damaged_file_error(path: str | os.PathLike[str], cause: Exception) -> ValueError:
    """Create the error for a file that holds no usable model."""
    return ValueError(
        f"{path} is not a saved bayesmodels model, or it is truncated or damaged: {cause}"
    )
