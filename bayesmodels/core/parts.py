"""A table in parts that are processed elsewhere, such as the partitions of a Dask DataFrame."""

from collections.abc import Callable, Sequence
from typing import Protocol


class Parts(Protocol):
    """Each method is one pass. `process` gets a part's index, and then its arguments for `fit`."""

    @property
    def count(self) -> int:
        """The number of parts."""

    def map[T](self, process: Callable[..., T]) -> list[T]:
        """Return the result of each part."""

    def reduce[T](self, process: Callable[..., T], merge: Callable[[Sequence[T]], T]) -> T:
        """Merge the results of the parts, in order."""
