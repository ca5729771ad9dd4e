"""A pass's rows on disk: JSON Lines, committed a unit at a time.

Each line starts with its `unit`. A unit's last line ends with `commit`, a digest of the pass's definition
and of the unit's bytes before that mark. So rows of another model, or half a unit, are never read as committed.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import Refused

_MARK = re.compile(rb',"commit":"([0-9a-f]{16})"\}\n')
_MARK_SIZE = len(',"commit":""}\n') + 16


def encode_unit(definition: str, number: int, rows: Sequence[bytes]) -> bytes:
    start = b'{"unit":%d,' % number
    body = b"\n".join(start + row[1:] for row in rows)[:-1]
    return body + b',"commit":"%s"}\n' % _commit(definition, body)


def read_units(path: Path, name: str, definition: str) -> Iterator[bytes]:
    """Each committed unit's lines, in order. Raises Refused at the first that does not hold."""
    line = 1
    for number, (unit, rows) in enumerate(_marked(path)):
        mark = _MARK.fullmatch(unit[-_MARK_SIZE:])
        where = f"{name}: lines {line} to {line + rows - 1}"
        if mark is None or mark[1] != _commit(definition, unit[:-_MARK_SIZE]):
            raise Refused(
                f"{where} do not match their commit mark: a row was edited, dropped, repeated or moved."
            )
        if not unit.startswith(b'{"unit":%d,' % number):
            raise Refused(f"{where} should be unit {number}: a unit was dropped, repeated or moved.")
        line += rows
        yield unit


def committed(path: Path) -> tuple[int, int]:
    """The bytes and the rows up to the last commit mark."""
    size = count = 0
    for unit, rows in _marked(path):
        size += len(unit)
        count += rows
    return size, count


def _marked(path: Path) -> Iterator[tuple[bytes, int]]:
    if not path.is_file():
        return
    lines = []
    with path.open("rb") as file:
        for line in file:
            lines.append(line)
            if line.startswith(b',"commit":"', len(line) - _MARK_SIZE) and line.endswith(b"\n"):
                yield b"".join(lines), len(lines)
                lines.clear()


def _commit(definition: str, body: bytes) -> bytes:
    return hashlib.sha256(definition.encode() + body).hexdigest()[:16].encode()


class Fingerprint:
    """A running digest of a pass's requests, or of its schedule."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, part: bytes) -> None:
        self._hash.update(part + b"\n")

    def __str__(self) -> str:
        return self._hash.hexdigest()
