"""A pass's ledger: what was sent and spent, kept apart from rows so that it outlives a dropped unit."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from fairtrial.errors import Refused
from fairtrial.evidence import disk
from fairtrial.evidence.chain import Chain, link
from fairtrial.evidence.journal import FIRST


class LedgerFile:
    """Read on first use. With no path it lives in memory, as a replay's does."""

    def __init__(self, path: Path | None, name: str = "") -> None:
        self._path = path
        self._name = name
        self._mutex = threading.RLock()
        self._entries: list[dict[str, Any]] | None = None
        self._head = FIRST

    def entries(self) -> Sequence[dict[str, Any]]:
        return self._loaded()

    def append(self, entry: dict[str, Any]) -> None:
        body = msgspec.json.encode(entry)
        with self._mutex:
            entries = self._loaded()
            line, head = link(body, self._head)
            if self._path is not None:
                disk.append(self._path, line)
            self._head = head
            entries.append(msgspec.json.decode(body))

    def _loaded(self) -> list[dict[str, Any]]:
        with self._mutex:
            if self._entries is None:
                data = self._path.read_bytes() if self._path and self._path.is_file() else b""
                chain = Chain.read(data, self._name, FIRST)
                if chain.faults:
                    raise Refused(*chain.faults)
                self._head = chain.head
                self._entries = [self._decode(line) for line in chain.lines]
            return self._entries

    def _decode(self, line: bytes) -> dict[str, Any]:
        try:
            entry = msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Refused(f"{self._name}: a line is no ledger entry: {error}.") from None
        return {key: value for key, value in entry.items() if key not in ("prev", "hash")}
