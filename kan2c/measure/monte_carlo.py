"""Runs systems on chunks of seeded noise, on all cores, until they have made enough errors.

A chunk's noise depends only on the seed, the Eb/N0 and the chunk's number, and chunks are added in
order. So counts depend neither on the workers nor on what else is measured.
"""

import collections
import contextlib
import signal
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future

import loky

from kan2c.errors import Kan2cError
from kan2c.measure.counts import Counts
from kan2c.measure.systems import CodeSystem, System
from kan2c.radio.seeds import Purpose, level_key, stream

# Each worker is one core's worth of work.
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

_systems: list[System] = []  # in a worker


def _start_worker(systems: Sequence[System]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    _systems[:] = systems


def _count(index: int, seed: int, ebn0_db: float, chunk: int, trials: int) -> Counts:
    rng = stream(seed, Purpose.MEASUREMENT, level_key(ebn0_db), chunk)
    return _systems[index].count(rng, ebn0_db, trials)


def errors_of(system: System, counts: Counts) -> int:
    """What a point stops on: a code's block errors, or a detector's bit errors."""
    return counts.frame_errors if isinstance(system, CodeSystem) else counts.bit_errors


class Simulator:
    def __init__(self, systems: Sequence[System], seed: int, workers: int | None) -> None:
        self._systems, self._seed = systems, seed
        self._workers = workers or loky.cpu_count()
        self._pool = loky.ProcessPoolExecutor(
            self._workers, initializer=_start_worker, initargs=(systems,), env=_ONE_THREAD
        )

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def measure(
        self,
        index: int,
        ebn0_db: float,
        errors: int,
        most_trials: int,
        report: Callable[[int], object],
    ) -> Counts:
        """`report` hears the number of errors so far."""
        total = Counts()
        with contextlib.closing(self._chunks(index, ebn0_db, most_trials)) as chunks:
            for counts in chunks:
                total += counts
                report(made := errors_of(self._systems[index], total))
                if made >= errors:
                    break
        return total

    def _chunks(
        self, index: int, ebn0_db: float, most_trials: int
    ) -> Generator[Counts, None, None]:
        size = self._systems[index].chunk
        running: collections.deque[Future[Counts]] = collections.deque()
        try:
            for chunk, first in enumerate(range(0, most_trials, size)):
                trials = min(size, most_trials - first)
                running.append(self._pool.submit(_count, index, self._seed, ebn0_db, chunk, trials))
                # Few at first, since a high error rate needs only one.
                if len(running) >= min(2 * self._workers, self._workers + chunk // 8):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except loky.BrokenProcessPool as error:
            raise Kan2cError(
                "a worker process died.", "If memory ran out, lower --workers."
            ) from error
