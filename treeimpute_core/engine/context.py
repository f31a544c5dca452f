"""Threads, random streams, progress and cancellation, as the driver lends them to plugins."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from treeimpute_core.errors import CancelledError

Item = TypeVar("Item")
Output = TypeVar("Output")

# On fewer rows, an array operation is over before another thread has taken the GIL.
_CELLS_WORTH_A_THREAD = 20_000


@dataclass(frozen=True)
class Control:
    """How a caller follows and stops a run. Both are called from worker threads."""

    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None
    is_cancelled: Callable[[], bool] = lambda: False


def check_cancelled(control: Control | None) -> None:
    if control and control.is_cancelled():
        raise CancelledError("the run was cancelled")


_STOPPED = Control(is_cancelled=lambda: True)


@dataclass
class _Crew:
    """A pool whose workers may hand out work themselves without waiting for each other."""

    control: Control
    size: int
    pool: ThreadPoolExecutor
    membership: threading.local = field(default_factory=threading.local)
    stopped: bool = False

    def check_cancelled(self) -> None:
        check_cancelled(_STOPPED if self.stopped else self.control)

    def _run_as_worker(self, job: list[Callable[[], None]]) -> None:
        self.membership.is_worker = True
        job[0]()

    def map(self, function: Callable[[Item], Output], items: list[Item]) -> list[Output]:
        outputs: list[Any] = [None] * len(items)
        failures: dict[int, Exception] = {}
        turns = iter(range(len(items)))

        def drain() -> None:
            while not failures and (turn := next(turns, None)) is not None:
                try:
                    self.check_cancelled()
                    outputs[turn] = function(items[turn])
                except Exception as failure:
                    failures[turn] = failure

        n_threads, job = min(self.size, len(items)), [drain]
        # Given several threads, an outside caller only waits, and stays free for signals.
        takes_part = n_threads < 2 or getattr(self.membership, "is_worker", False)
        others = [self.pool.submit(self._run_as_worker, job) for _ in range(n_threads - takes_part)]
        if takes_part:
            drain()
        for other in others:
            if not (takes_part and other.cancel()):
                other.result()
        job.clear()  # a cancelled future stays queued, and would keep the outputs alive
        if failures:
            raise failures[min(failures)]
        return outputs


@dataclass(frozen=True)
class Context:
    """What a plugin may use while it works."""

    seed: int
    _crew: _Crew

    def random(self) -> np.random.Generator:
        """Start this step's random stream. Each call starts the same one."""
        return np.random.default_rng(self.seed)

    def map(self, function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
        """Call `function` on each item, on the run's threads; the results keep their order."""
        return self._crew.map(function, list(items))

    @property
    def threads(self) -> int:
        return self._crew.size

    def mapper(self, n_cells: int) -> Callable[..., Iterable[Any]]:
        """Return `map` for light work on so many cells at a time, or a plain loop if few."""
        return self.map if n_cells >= _CELLS_WORTH_A_THREAD else map

    def check_cancelled(self) -> None:
        """Raise if the run should stop. `map` does this before each item."""
        self._crew.check_cancelled()

    def for_step(self, *names: str | int) -> "Context":
        """Return a context whose random stream belongs to the step with these names."""
        digest = hashlib.blake2b(repr((self.seed, *names)).encode(), digest_size=8).digest()
        return Context(int.from_bytes(digest, "little"), self._crew)

    def stage(self, name: str, total: int) -> Callable[[], None]:
        """Announce `total` steps, and return the function that marks one as done."""
        report, done = self._crew.control.on_progress, iter(range(1, total + 1))
        report(name, 0, total)
        return lambda: report(name, next(done), total)


def thread_count(threads: int | None) -> int:
    """By default, one for each CPU that the process's affinity and its container's quota allow."""
    if threads:
        return threads
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def running(seed: int, threads: int | None, control: Control | None = None) -> Iterator[Context]:
    """Lend a context. Its pool lives for this call only, so a later fork is safe."""
    size = thread_count(threads)
    crew = _Crew(control or Control(), size, ThreadPoolExecutor(size, "treeimpute"))
    try:
        yield Context(seed, crew)
    finally:
        crew.stopped = True
        crew.pool.shutdown(cancel_futures=True)
