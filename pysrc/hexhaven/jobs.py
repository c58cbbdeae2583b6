"""Running short jobs side by side, without losing the ability to cancel."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from threading import Event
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

    def together(self, step: str, jobs: Sequence[Callable[["Workers"], R]]) -> list[R]:
        """Long jobs, each with a thread of its own, or with all of them if it is alone. A cancel ends them too."""
        if len(jobs) == 1:
            return [jobs[0](self)]
        over = Event()

        def go_on(*_: object) -> None:
            if over.is_set():
                raise CancelledError

        try:
            return self.map(step, lambda job: job(Workers(1, go_on)), jobs)
        finally:
            over.set()


ALONE = Workers()
