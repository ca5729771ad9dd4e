"""Times one call at a time, and says whether other work shared its CPUs."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil
from msgspec import Struct

from fairtrial.errors import BadInput
from fairtrial.telemetry.energy import Meter

T = TypeVar("T")
QUIET_CPU_SECONDS = 0.15
CONTENDED_SHARE = 0.25
_WINDOW_SECONDS = 0.5
"""The kernel counts CPU time in hundredths of a second, so a shorter call is judged over this much time."""
_CPUS = Path("/sys/devices/system/cpu")


class Timed(Struct, frozen=True):
    seconds: float
    foreign_cpu_seconds: float
    """Other work on the chosen CPUs and their SMT siblings during the call."""
    contended: bool
    quiet: bool
    """Whether the latest wait before it found a quiet second."""
    joules: float | None
    """None without a counter, and for a model with no process on this machine."""


class _Sample(NamedTuple):
    at: float
    foreign: float


class Stopwatch:
    """`processes` gives the ids of those that do the model's work. This process's time is ours too.

    With `cpus` None, every CPU that this process may use is watched.
    """

    def __init__(
        self,
        cpus: Sequence[int] | None,
        processes: Callable[[], list[int]],
        gpus: Sequence[int],
        max_wait: float,
    ) -> None:
        require_cpus(cpus)
        self._cpus = cpus
        self._watched = with_siblings(cpus or _usable_cpus())
        self._processes = processes
        self._max_wait = max_wait
        self._meter = Meter(gpus)
        self._samples: deque[_Sample] = deque()
        self._quiet = False

    def wait_for_quiet(self) -> bool:
        """Wait for a quiet second, for `max_wait` at most but one second at least."""
        self._samples.clear()
        first = last = self._sample()
        while True:
            time.sleep(0.5)
            self._sample()
            time.sleep(0.5)
            start, last = last, self._sample()
            self._quiet = (last.foreign - start.foreign) / (last.at - start.at) < QUIET_CPU_SECONDS
            if self._quiet or last.at - first.at >= self._max_wait:
                return self._quiet

    def time(self, call: Callable[[], T]) -> tuple[T, Timed]:
        if not self._samples:
            self.wait_for_quiet()
        with _held_to(self._cpus):
            self._sample()
            energy = self._meter.read() if self._processes() else None
            start = time.perf_counter()
            result = call()
            seconds = time.perf_counter() - start
            joules = self._meter.joules(energy, self._meter.read())
            last = self._sample()
        first = self._samples[0]
        share = max(last.foreign - first.foreign, 0) / (last.at - first.at)
        return result, Timed(seconds, share * seconds, share >= CONTENDED_SHARE, self._quiet, joules)

    def _sample(self) -> _Sample:
        """Only the differences of `foreign` mean anything. The oldest sample kept opens the window."""
        busy = sum(
            each.user + each.nice + each.system + sum(getattr(each, kind, 0) for kind in ("softirq", "steal"))
            for cpu, each in zip(_online_cpus(), psutil.cpu_times(percpu=True), strict=False)
            if cpu in self._watched
        )
        sample = _Sample(time.monotonic(), busy - self._own_seconds())
        self._samples.append(sample)
        while len(self._samples) > 2 and sample.at - self._samples[1].at >= _WINDOW_SECONDS:
            self._samples.popleft()
        return sample

    def _own_seconds(self) -> float:
        """A child that has ended lives on in its parent's count, so the sum never falls."""
        total = 0.0
        for pid in {os.getpid(), *self._processes()}:
            with suppress(psutil.Error):
                total += sum(psutil.Process(pid).cpu_times()[:4])
        return total


def require_cpus(cpus: Sequence[int] | None) -> None:
    if cpus and not hasattr(os, "sched_setaffinity"):
        raise BadInput("study.yaml: timing_cpus: only Linux can hold a process to CPUs. Remove the key.")
    if absent := sorted(set(cpus or ()) - set(_usable_cpus())):
        usable = ", ".join(map(str, _usable_cpus()))
        raise BadInput(f"study.yaml: timing_cpus: CPU {absent[0]} cannot be used here. Choose from {usable}.")


def with_siblings(cpus: Iterable[int], topology: Path = _CPUS) -> set[int]:
    """Work on a core's other hardware thread slows this one."""
    watched = set(cpus)
    for cpu in sorted(watched):
        with suppress(OSError):
            watched.update(_cpu_list((topology / f"cpu{cpu}/topology/thread_siblings_list").read_text()))
    return watched


def _cpu_list(text: str) -> list[int]:
    """The kernel's form, such as `0-3,8`."""
    spans = [span.split("-") for span in text.strip().split(",")]
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def _online_cpus() -> list[int]:
    """The kernel leaves offline CPUs out of its table of times."""
    try:
        return _cpu_list((_CPUS / "online").read_text())
    except OSError:
        return list(range(os.cpu_count() or 1))


def _usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _online_cpus()


@contextmanager
def _held_to(cpus: Sequence[int] | None) -> Iterator[None]:
    """The calling thread, and so any command that it starts."""
    if not cpus:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
