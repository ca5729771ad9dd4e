"""The state of a study, as its journal tells it up to some entry."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fairtrial.digests import Pin
from fairtrial.errors import BadInput, Refused
from fairtrial.evidence.journal import (
    Amended,
    Entry,
    Identified,
    PassBegan,
    PassEnded,
    Registered,
    RunBegan,
    RunEnded,
    RunStopped,
    read_journal,
)
from fairtrial.evidence.layout import JOURNAL, lock_path, pass_paths, superseded_path
from fairtrial.evidence.lock import FORMAT, Lock

EntryT = TypeVar("EntryT", bound=Entry)


@dataclass
class PassState:
    starts: list[PassBegan] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    end: PassEnded | None = None
    rows: int = 0
    model: dict[str, Any] | None = None
    """The model's receipt at the first start, with what was learnt of it since."""


class History:
    def __init__(self, folder: Path, entries: Sequence[Entry], later: Sequence[Entry] = ()) -> None:
        """`later` are the entries after these, which say where a file has moved since."""
        self.folder = folder
        self.entries: list[Entry] = []
        self._later = later
        self.lock_number = -1
        self.passes: dict[str, PassState] = {}
        self.files: dict[str, Pin] = {}
        self.blobs: set[str] = set()
        self.moves: dict[str, str] = {}
        """What the latest amendment moved, and where."""
        self.open_run: RunBegan | None = None
        self.superseded_rows = 0
        for entry in entries:
            self.add(entry)

    @classmethod
    def read(cls, folder: Path) -> "History":
        entries, chain = read_journal(folder)
        if chain.faults:
            raise Refused(
                *chain.faults[:10], "Restore the journal, for instance from git, or start a new study."
            )
        return cls(folder, entries)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case Registered():
                self._open_lock(entry.format)
            case Amended():
                self._supersede(entry.superseded)
                self._open_lock(FORMAT)
            case RunBegan():
                self.open_run = entry
            case PassBegan():
                state = self.passes.setdefault(entry.name, PassState())
                state.starts.append(entry)
                state.model = state.model or entry.receipt.get("model")
            case Identified():
                state = self.passes.setdefault(entry.name, PassState())
                state.model = (state.model or {}) | entry.receipt
            case PassEnded():
                state = self.passes.setdefault(entry.name, PassState())
                state.end, state.rows = entry, entry.rows
            case RunEnded():
                self.open_run = None
            case RunStopped():
                self.open_run = None
                for name, rows in entry.rows.items():
                    state = self.passes.setdefault(name, PassState())
                    state.rows = rows
                    state.stops.append(entry.reason)
        self.files |= entry.files
        self.blobs.update(entry.blobs)

    def _open_lock(self, format_: int) -> None:
        if format_ > FORMAT:
            raise BadInput(
                f"{JOURNAL}: the study has format {format_}, and this fairtrial reads up to {FORMAT}. Upgrade it."
            )
        self.lock_number += 1
        self.__dict__.pop("lock", None)

    def _supersede(self, names: list[str]) -> None:
        self.moves = {}
        for name in names:
            self.superseded_rows += self.passes.pop(name, PassState()).rows
            for path in pass_paths(name):
                if path in self.files:
                    self.moves[path] = superseded_path(path, self.lock_number)
                    self.files[self.moves[path]] = self.files.pop(path)

    def upto(self, count: int) -> "History":
        return History(self.folder, self.entries[:count], [*self.entries[count:], *self._later])

    def of_kind(self, kind: type[EntryT]) -> list[EntryT]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    @property
    def registered(self) -> bool:
        return self.lock_number >= 0

    @property
    def counted_rows(self) -> int:
        return self.superseded_rows + sum(state.rows for state in self.passes.values())

    @property
    def dry_runs(self) -> list[RunBegan]:
        return [run for run in self.of_kind(RunBegan) if run.dry is not None]

    @cached_property
    def lock(self) -> Lock:
        if not self.registered:
            raise BadInput(
                f"{self.folder}: the study is not registered. `fairtrial run` registers and runs it."
            )
        path = lock_path(self.lock_number)
        if fault := self.fault(path):
            raise Refused(fault)
        try:
            return msgspec.json.decode(self.locate(path).read_bytes(), type=Lock)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refused(f"{path}: it is no lock: {error}.") from None

    def locate(self, path: str) -> Path:
        """Where a file of this time lies now."""
        amendments = (entry for entry in self._later if isinstance(entry, Amended))
        for number, amendment in enumerate(amendments, self.lock_number):
            if any(path in pass_paths(name) for name in amendment.superseded):
                return self.folder / superseded_path(path, number)
        return self.folder / path

    def fault(self, path: str) -> str | None:
        """How a file differs from its journalled digest."""
        file, pin = self.locate(path), self.files.get(path)
        if Path(path).is_absolute() or ".." in Path(path).parts:
            return f"{JOURNAL}: it lists {path!r}, which lies outside the study."
        if not file.is_file():
            return f"{path}: it is missing."
        if pin is None:
            return f"{path}: no journal entry lists it."
        found = Pin.of_file(file)
        return None if found == pin else f"{path}: it was changed. The journal has {pin}; it now has {found}."
