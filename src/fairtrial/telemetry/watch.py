"""The guard's own process. Orders come on stdin and heartbeats go to stdout, a line of JSON each."""

import os
import queue
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from fairtrial.telemetry.nut import ups_load


class Order(msgspec.Struct):
    folder: str
    gpus: list[int]
    min_free_disk_mb: float
    max_gpu_celsius: float | None
    ups: str | None
    max_ups_load: float
    sensor_timeout: float


class Heartbeat(msgspec.Struct):
    at: float
    """By the monotonic clock, which processes share."""
    gpus: list[int]
    ready: bool
    """Whether every sensor has been read at least once."""
    trip: str | None


class Sensor(NamedTuple):
    name: str
    key: str
    unit: str
    read: Callable[[], float]
    limit: float
    is_floor: bool = False


def _free_mb(folder: str) -> float:
    return shutil.disk_usage(folder).free / (1 << 20)


def _celsius(index: int) -> float:
    try:
        import pynvml
    except ImportError:
        raise OSError("nvidia-ml-py is not installed") from None
    try:
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByIndex(index)
        return float(pynvml.nvmlDeviceGetTemperature(card, pynvml.NVML_TEMPERATURE_GPU))
    except pynvml.NVMLError as error:
        raise OSError(f"NVML answers {error}") from None


def _sensors(order: Order) -> Iterator[Sensor]:
    free = partial(_free_mb, order.folder)
    yield Sensor("the free disk space", "min_free_disk_mb", " MB", free, order.min_free_disk_mb, True)
    if order.ups:
        yield Sensor("the UPS load", "max_ups_load", "%", partial(ups_load, order.ups), order.max_ups_load)
    if (hottest := order.max_gpu_celsius) is not None:
        for index in order.gpus:
            name = f"the temperature of GPU {index}"
            yield Sensor(name, "max_gpu_celsius", " °C", partial(_celsius, index), hottest)


class Watch:
    def __init__(self) -> None:
        self._read_once: set[str] = set()
        self._failing_since: dict[str, float] = {}

    def beat(self, order: Order) -> Heartbeat:
        sensors = list(_sensors(order))
        trips = [trip for sensor in sensors if (trip := self._trip(sensor, order.sensor_timeout))]
        ready = all(sensor.name in self._read_once for sensor in sensors)
        return Heartbeat(time.monotonic(), order.gpus, ready, "; ".join(trips) or None)

    def _trip(self, sensor: Sensor, patience: float) -> str | None:
        try:
            value = sensor.read()
        except OSError as error:
            since = self._failing_since.setdefault(sensor.name, time.monotonic())
            if time.monotonic() - since < patience:
                return None
            return f"{sensor.name} has been unreadable for {patience:g} s ({error.strerror or error})"
        self._failing_since.pop(sensor.name, None)
        self._read_once.add(sensor.name)
        if value < sensor.limit if sensor.is_floor else value >= sensor.limit:
            return f"{sensor.name} is {value:.0f}{sensor.unit}, and guard.{sensor.key} is {sensor.limit:.10g}"
        return None


def _listen(orders: "queue.SimpleQueue[Order]") -> None:
    """In a thread of its own, so that the process ends with the runner even while a sensor hangs."""
    try:
        for line in sys.stdin.buffer:
            orders.put(msgspec.json.decode(line, type=Order))
    finally:
        os._exit(0)


def main() -> None:
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    order, watch = orders.get(), Watch()
    while True:
        due = time.monotonic() + 1
        os.write(1, msgspec.json.encode(watch.beat(order)) + b"\n")
        with suppress(queue.Empty):
            order = orders.get(timeout=max(due - time.monotonic(), 0))


if __name__ == "__main__":
    main()
