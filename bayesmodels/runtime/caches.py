"""Manage the disk caches of compiled code. An unusable cache causes recompilation, not errors."""

import atexit
import contextlib
import os
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def is_writable(directory: Path) -> bool:
    """Return whether `directory` exists or can be created, and is writable."""
    existing_ancestor = next(
        path for path in (directory, *directory.parents) if os.path.exists(path)
    )
    return existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK)


def redirect_if_home_is_unwritable() -> None:
    """Redirect PyTensor's and Numba's caches to a temporary directory if home is unwritable.

    Both raise if they cannot write. Call this before importing PyTensor.
    """
    home = Path(os.path.expanduser("~"))
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "compiledir" in flags or (is_writable(home) and is_writable(home / ".pytensor" / "numba")):
        return
    directory = tempfile.mkdtemp(prefix="bayesmodels-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={directory},{flags}"
    os.environ.setdefault("NUMBA_CACHE_DIR", directory)
    os.environ.setdefault("MPLCONFIGDIR", directory)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


def delete_corrupt_files(directory: Path, prefix: str = "") -> None:
    """Delete empty or truncated Numba cache files, on which Numba would raise in every run."""
    for path in directory.glob(f"{prefix}*.nb[ic]"):
        with contextlib.suppress(OSError):  # another process may have deleted it
            with path.open("rb") as file:
                file.seek(max(path.stat().st_size - 1, 0))
                is_complete = file.read() == pickle.STOP
            if not is_complete:
                path.unlink()


def prepare_cache(function: Callable[..., object]) -> bool:
    """Delete the corrupt cache files of `function`, and return whether Numba can cache it."""
    from numba.core.caching import FunctionCache

    try:
        directory = Path(FunctionCache(function).cache_path)
    except RuntimeError:  # no cache directory is writable
        return False
    delete_corrupt_files(directory, f"*.{function.__qualname__}-")
    return True
