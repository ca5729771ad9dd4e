"""Energy from the hardware's own counters. Where there is none, nothing is estimated."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

POWERCAP = Path("/sys/class/powercap")
_MOST_WATTS = 600
"""Above any CPU package's draw. It bounds the time in which a counter can wrap only once."""
_TICK_SECONDS = 0.25
"""Longer than the slowest counter's step: NVML's moves about every 100 ms."""


@dataclass(frozen=True)
class _Counter:
    read: Callable[[], int]
    """Microjoules."""
    wraps_at: int | None = None


@dataclass(frozen=True)
class Reading:
    at: float
    counts: tuple[int, ...]


class Meter:
    """The given cards' whole boards through NVML, or with no cards every CPU package through RAPL."""

    def __init__(self, gpus: Sequence[int], powercap: Path | None = None) -> None:
        try:
            counters = [_Counter(partial(_card, index)) for index in gpus] or _packages(powercap or POWERCAP)
        except (OSError, ValueError):
            counters = []
        self._counters = counters
        if not self._moves():
            self._counters = []

    def read(self) -> Reading | None:
        try:
            counts = tuple(counter.read() for counter in self._counters)
        except (OSError, ValueError):
            return None
        return Reading(time.monotonic(), counts) if counts else None

    def joules(self, start: Reading | None, end: Reading | None) -> float | None:
        if start is None or end is None:
            return None
        total = 0
        for counter, first, last in zip(self._counters, start.counts, end.counts, strict=True):
            if counter.wraps_at:
                if (end.at - start.at) * _MOST_WATTS * 1e6 > counter.wraps_at:
                    return None
                total += (last - first) % counter.wraps_at
            elif last < first:  # The driver was reloaded.
                return None
            else:
                total += last - first
        return total / 1e6

    def _moves(self) -> bool:
        """A virtual machine may show counters that stand still, which would read as 0 J."""
        first = self.read()
        while first and (last := self.read()):
            if all(a != b for a, b in zip(first.counts, last.counts, strict=True)):
                return True
            if last.at - first.at > _TICK_SECONDS:
                break
            time.sleep(0.01)
        return False


def _card(index: int) -> int:
    import pynvml

    try:
        pynvml.nvmlInit()
        return 1000 * int(
            pynvml.nvmlDeviceGetTotalEnergyConsumption(pynvml.nvmlDeviceGetHandleByIndex(index))
        )
    except pynvml.NVMLError as error:
        raise OSError(str(error)) from None


def _packages(powercap: Path) -> list[_Counter]:
    """Other zones (core, psys, the mmio twin) overlap the packages. AMD's zones have Intel's name too."""
    return [
        _Counter(partial(_number, zone / "energy_uj"), _number(zone / "max_energy_range_uj"))
        for zone in sorted(powercap.glob("intel-rapl:*"))
        if (zone / "name").read_text().startswith("package")
    ]


def _number(file: Path) -> int:
    return int(file.read_text())
