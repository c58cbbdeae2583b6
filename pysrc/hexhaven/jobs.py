"""Running short jobs side by side, without losing the ability to cancel."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

from hexhaven.model import Progress, silent

T = TypeVar("T")
R = TypeVar("R")

_POLL_S = 0.2


@dataclass(frozen=True)
class Workers:
    threads: int = 1
    progress: Progress = silent

    def map(self, step: str, work: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`work(item)` for each item, in order. The calling thread only reports progress, so a cancel is prompt."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            jobs = [pool.submit(work, item) for item in items]
            for done, job in enumerate(jobs):
                self.progress(step, done, len(jobs))
                while not wait([job], _POLL_S).done:
                    self.progress(step, done, len(jobs))
                job.result()
            return [job.result() for job in jobs]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


ALONE = Workers()
