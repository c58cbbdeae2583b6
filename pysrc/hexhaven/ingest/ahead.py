"""Reading on in a thread while the server is busy with what came before."""

import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from queue import Queue
from threading import Event
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_BYTES = 64 << 20
_END = object()


class _Weighed(Queue[tuple[int, Any]]):
    """A queue of items with their sizes, which is full by size."""

    def _qsize(self) -> int:
        return sum(size + 1 for size, _ in self.queue)


@contextmanager
def ahead(items: Generator[T, None, None], size_of: Callable[[T], int]) -> Iterator[Iterator[T]]:
    """The same items, and any error at the same place among them."""
    waiting, over = _Weighed(_MOST_BYTES), Event()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    waiting.put((size_of(item), item))
                    if over.is_set():
                        break
        finally:
            waiting.put((0, _END))

    def taken() -> Iterator[T]:
        while (item := waiting.get()[1]) is not _END:
            yield item
        producer.result()

    with ThreadPoolExecutor(1) as pool:
        producer = pool.submit(produce)
        try:
            yield taken()
        finally:
            over.set()
            # With no limit left, and room made, nothing can hold the thread up.
            waiting.maxsize = sys.maxsize
            while not waiting.empty():
                waiting.get()
