"""Process rows in blocks, with bounded memory and on every allowed core."""

import contextlib
import functools
import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from bayesmodels.runtime.arrays import Array
from bayesmodels.runtime.progress import track_progress

_BLOCK_CELLS = 2**18
_MAX_THREADS = 8
_MIN_THREADED_CELLS = 2**12


class _BlasThreads:
    """Reassigns BLAS's threads to blocks. The limit is process-wide, so callers are counted."""

    def __init__(self) -> None:
        self._lock, self._caller_count = threading.RLock(), 0

    @functools.cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    @functools.cached_property
    def _core_count(self) -> int:
        return min(joblib.cpu_count(), _MAX_THREADS)  # cached: it reads several files

    @contextlib.contextmanager
    def reserve_threads(self) -> Iterator[int]:
        """Limit BLAS to one thread, and yield this caller's portion of the allowed threads."""
        with self._lock:
            if not self._caller_count:
                limits = [library["num_threads"] for library in self._blas.info()]
                self._allowed_count = min([self._core_count, *limits])
                self._limiter = self._blas.limit(limits=1)
            self._caller_count += 1
            thread_count = max(self._allowed_count // self._caller_count, 1)
        try:
            yield thread_count
        finally:
            with self._lock:
                self._caller_count -= 1
                if not self._caller_count:
                    self._limiter.restore_original_limits()


_BLAS_THREADS = _BlasThreads()


def limit_blas_threads(matrix: Array) -> contextlib.AbstractContextManager[object]:
    """Limit BLAS to one thread for a large `matrix`: SciPy's pool would compete with NumPy's."""
    is_small = matrix.size < _MIN_THREADED_CELLS
    return contextlib.nullcontext() if is_small else _BLAS_THREADS.reserve_threads()


def map_blocks[T](
    process_block: Callable[[slice], T],
    row_count: int,
    floats_per_row: float,
    min_block_rows: int = 1,
) -> Iterator[T]:
    """Yield `process_block(rows)` for consecutive blocks of rows, in order.

    The blocks depend only on the sizes, so the result does not depend on the number of cores.
    """
    block_size = max(int(_BLOCK_CELLS / max(floats_per_row, 1)), min_block_rows)
    if row_count <= block_size:
        return iter([process_block(slice(0, row_count))])
    # An even number of equal blocks leaves no core idle at the end.
    block_count = min(2 * math.ceil(row_count / block_size / 2), row_count)
    edges = np.linspace(0, row_count, block_count + 1).astype(int)
    blocks = [slice(*ends) for ends in itertools.pairwise(edges.tolist())]
    return track_progress(
        _map_in_threads(process_block, blocks), len(blocks), "Working through rows"
    )


def _map_in_threads[T](process_block: Callable[[slice], T], blocks: list[slice]) -> Iterator[T]:
    # Executor.map would run ahead and hold every block's result at once.
    running: deque[Future[T]] = deque()
    with _BLAS_THREADS.reserve_threads() as thread_count, ThreadPoolExecutor(thread_count) as pool:
        for rows in blocks:
            running.append(pool.submit(process_block, rows))
            if len(running) > 2 * thread_count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def stack_blocks(
    process_block: Callable[[slice], Array],
    shape: tuple[int, ...],
    floats_per_row: float,
    min_block_rows: int = 1,
) -> Array:
    """Fill an array of `shape` with `process_block(rows)` for each block of rows."""
    stacked = np.empty(shape)

    def fill_block(rows: slice) -> None:
        stacked[rows] = process_block(rows)

    deque(map_blocks(fill_block, shape[0], floats_per_row, min_block_rows), maxlen=0)
    return stacked
