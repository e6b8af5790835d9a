"""Clocks and new processes, for figures that hold up on a noisy machine."""

import gc
import multiprocessing.forkserver
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Time:
    """Milliseconds: on the clock, and of CPU in all this process's threads."""

    wall: float
    cpu: float


def timed(action: Callable[[], object], repeats: int = 1) -> Time:
    """The mean time of `action`."""
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        action()
    scale = 1000 / repeats
    return Time((time.perf_counter() - wall) * scale, (time.process_time() - cpu) * scale)


def interleaved(trials: Mapping[K, Callable[[], Time]], rounds: int) -> dict[K, Time]:
    """Each trial's median. They take turns, so that a slow spell falls on all of them alike."""
    samples: dict[K, list[Time]] = {key: [] for key in trials}
    for _ in range(rounds):
        for key, trial in trials.items():
            gc.collect()
            samples[key].append(trial())
    return {key: _median(times) for key, times in samples.items()}


def prepare_processes() -> None:
    """Start, in the background, the process that workers are forked from."""
    multiprocessing.set_forkserver_preload(["benchmarks.preload"])
    multiprocessing.forkserver.ensure_running()


def in_new_processes(jobs: Iterable[Callable[[], T]], workers: int = 2) -> list[T]:
    """Run each job in a process of its own, whose caches are cold."""
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def in_new_process(job: Callable[[], T]) -> T:
    return in_new_processes([job], workers=1)[0]


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _median(times: Sequence[Time]) -> Time:
    return Time(statistics.median(t.wall for t in times), statistics.median(t.cpu for t in times))
