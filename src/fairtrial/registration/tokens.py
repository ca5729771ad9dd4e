"""The token pass: every request that is known in advance is measured before any counted call."""

from dataclasses import dataclass, field
from typing import Any

from fairtrial.errors import BadInput
from fairtrial.evidence.rows import Fingerprint
from fairtrial.instruments.protocol import Instrument, Pass
from fairtrial.models.protocol import Model
from fairtrial.models.requests import Fault, Request
from fairtrial.models.tokens import common_prefix
from fairtrial.registration.trial import Schedule, keyed

BATCH = 512
MAX_NAMED = 20


@dataclass
class Surveyed:
    schedule: Schedule = field(default_factory=Schedule)
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    tokens: int | None = None
    longest: int | None = None
    prefix: list[int] | None = None


def token_pass(instrument: Instrument[Any], pass_: Pass, model: Model | None) -> Surveyed:
    surveyed = Surveyed()
    faults: dict[str, Fault] = {}
    batch: list[tuple[str, Request]] = []

    def measure() -> None:
        if model is None or not batch:
            return
        measures = model.measure([request for _, request in batch])
        earlier = measures.prefix if surveyed.prefix is None else surveyed.prefix
        surveyed.prefix = common_prefix([earlier, measures.prefix])
        for (item, _), measured in zip(batch, measures.requests, strict=True):
            surveyed.fingerprint.add(keyed(instrument, pass_, measured.digest).encode())
            if measured.fault is not None:
                faults.setdefault(item, measured.fault)
            if measured.tokens is not None:
                surveyed.tokens = (surveyed.tokens or 0) + measured.tokens
                surveyed.longest = max(surveyed.longest or 0, measured.tokens)
        batch.clear()

    for unit in surveyed.schedule.through(instrument.units(pass_)):
        if model is not None:
            batch += instrument.requests(pass_, unit)
        if len(batch) >= BATCH:
            measure()
    measure()
    if faults:
        raise BadInput(*_named(instrument, pass_, faults))
    return surveyed


def _named(instrument: Instrument[Any], pass_: Pass, faults: dict[str, Fault]) -> list[str]:
    places = instrument.sets[pass_.set].places
    lines = []
    by_detail: dict[str, list[str]] = {}
    for item, fault in faults.items():
        by_detail.setdefault(fault.detail, []).append(item)
    for detail, (first, *others) in list(by_detail.items())[:MAX_NAMED]:
        more = f" The same holds for {len(others)} more: {', '.join(others[:MAX_NAMED])}." if others else ""
        lines.append(
            f"{places.get(first, f'set {pass_.set}')}: item {first}, for {pass_.arm}: {detail.rstrip('.')}.{more}"
        )
    if len(by_detail) > MAX_NAMED:
        lines.append(f"Set {pass_.set}: {len(faults)} items in all cannot be sent to {pass_.arm}.")
    return lines
