"""One open pass: its units go out to threads, and their rows are committed in the schedule's order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from fairtrial.errors import Void
from fairtrial.evidence import disk
from fairtrial.evidence.rows import encode_unit
from fairtrial.instruments.protocol import Bench, Pass, Unit
from fairtrial.registration.trial import Trial

AHEAD = 8
"""How many times its concurrency a pass may have read and not yet committed, behind one slow unit."""


@dataclass
class Lane:
    trial: Trial
    pass_: Pass
    bench: Bench
    file: Path
    units: Iterator[Unit]
    """Those still to be read."""
    sent: int
    """Units committed or under way."""
    rows: int
    """Committed."""
    memory: str
    """Lanes with the same value here share one model, and so its concurrency."""
    waiting: deque[Future[tuple[bytes, int]]] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self._pin = self.trial.lock.passes[self.pass_.name]
        self._decoder = msgspec.json.Decoder(self.pass_.row_type)
        self.concurrency = (
            1 if self.pass_.alone or self.bench.opened is None else self.bench.opened.concurrency
        )
        self.next = next(self.units, None)

    @property
    def share_sent(self) -> float:
        return self.sent / max(self._pin.units, 1)

    @property
    def running(self) -> list[Future[tuple[bytes, int]]]:
        return [future for future in self.waiting if not future.done()]

    @property
    def finished(self) -> bool:
        return self.next is None and not self.waiting

    @property
    def has_room(self) -> bool:
        return len(self.waiting) < AHEAD * self.concurrency

    def failure(self) -> BaseException | None:
        """A fault that would only recur outranks a passing one."""
        errors = [error for future in self.waiting if future.done() and (error := future.exception())]
        return next((error for error in errors if isinstance(error, Void)), next(iter(errors), None))

    def send(self, threads: Executor) -> None:
        assert self.next is not None
        self.waiting.append(threads.submit(self._read, self.sent, self.next))
        self.sent += 1
        self.next = next(self.units, None)

    def take_ready(self) -> list[tuple[bytes, int]]:
        ready = []
        while self.waiting and self.waiting[0].done() and self.waiting[0].exception() is None:
            ready.append(self.waiting.popleft().result())
        return ready

    def commit(self, ready: list[tuple[bytes, int]]) -> int:
        disk.append(self.file, b"".join(data for data, _ in ready))
        rows = sum(count for _, count in ready)
        self.rows += rows
        return rows

    def _read(self, number: int, unit: Unit) -> tuple[bytes, int]:
        self.bench.pause()
        rows = self.trial.instrument.read(self.pass_, unit, self.bench)
        if [row.key() for row in rows] != list(unit):
            raise Void(f"The rows of unit {number} are not the scheduled ones.")
        for row in rows:
            row.request = row.request and self.trial.keyed(self.pass_, row.request)
        data = encode_unit(self._pin.definition, number, [msgspec.json.encode(row) for row in rows])
        try:
            self._decoder.decode_lines(data)  # NaN is written as null, which no number's field takes back.
        except msgspec.ValidationError as error:
            raise Void(f"A row of unit {number} holds a value that is not finite: {error}.") from None
        return data, len(rows)
