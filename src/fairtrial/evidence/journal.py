"""The journal's entries: what happened to a study, in order."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fairtrial.digests import Pin
from fairtrial.evidence.chain import Chain
from fairtrial.evidence.layout import JOURNAL

FIRST = "0" * 64


class Entry(Struct, kw_only=True, omit_defaults=True, tag_field="kind"):
    at: str = ""
    """UTC."""
    files: dict[str, Pin] = {}
    """Files as they stood after this entry."""
    blobs: list[str] = []
    """Blobs that no earlier entry lists. A blob's name is its digest."""
    hash: str = ""


class Registered(Entry, tag="register"):
    format: int


class Amended(Entry, tag="amend"):
    why: str
    diff: str
    counted_rows: int
    """In the whole life of the study, superseded rows included."""
    figures_drawn: bool
    superseded: list[str]


class Noted(Entry, tag="note"):
    text: str


class Witness(Struct, frozen=True):
    commit: str
    """The git commit that holds the lock."""
    pushed: bool


class RunBegan(Entry, tag="run"):
    dry: int | None = None
    """Uncounted rows a pass."""
    pinned: dict[str, Pin | None] = {}
    """Inputs that had changed or gone, as they were found. The run used the registered copies."""
    witness: Witness | None = None


class PassBegan(Entry, tag="start"):
    name: str
    rows: int
    """Already committed."""
    receipt: dict[str, Any]


class Identified(Entry, tag="identity"):
    """What a pass's first reply told of its model."""

    name: str
    receipt: dict[str, Any]


class PassEnded(Entry, tag="end"):
    name: str
    rows: int
    void: str | None = None
    receipt: dict[str, Any] = {}


class RunEnded(Entry, tag="done"):
    pass


class RunStopped(Entry, tag="stop"):
    reason: str
    rows: dict[str, int] = {}
    """Committed so far in each unfinished pass."""


class Reported(Entry, tag="report"):
    pass


_DECODER = msgspec.json.Decoder(
    Registered
    | Amended
    | Noted
    | RunBegan
    | PassBegan
    | Identified
    | PassEnded
    | RunEnded
    | RunStopped
    | Reported
)


def read_journal(folder: Path) -> tuple[list[Entry], Chain]:
    """Every entry that can be read. The chain holds the faults."""
    path = folder / JOURNAL
    chain = Chain.read(path.read_bytes() if path.is_file() else b"", JOURNAL, FIRST)
    entries: list[Entry] = []
    for number, line in enumerate(chain.lines, 1):
        try:
            entries.append(_DECODER.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            chain.faults.append(f"{JOURNAL}: line {number} is no journal entry: {error}.")
    if entries and not isinstance(entries[0], Registered):
        chain.faults.append(f"{JOURNAL}: it does not start with the registration.")
    return entries, chain
