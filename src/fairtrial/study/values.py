"""Records and their values, which stay the words that were written."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

from fairtrial.errors import BadInput

MAX_BYTES = 2**30
"""Of a file, and of what it unpacks to."""
MAX_DEPTH = 64
MAX_RECORDS = 10_000_000
MAX_FAULTS = 20
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(slots=True)
class Record:
    where: str
    """Such as `test.csv: line 12`."""
    values: dict[str, Any]


class Spelled(float):
    """A number that Python would spell otherwise, such as `1.10`. As text it is what the file says."""

    word: str

    def __new__(cls, word: str) -> Self:
        number = super().__new__(cls, word)
        number.word = word
        return number

    def __repr__(self) -> str:
        return self.word


def spelled(word: str) -> float:
    number = float(word)
    return number if repr(number) == word else Spelled(word)


def as_text(value: object) -> str | None:
    """A scalar as it was written. None for null, a list, an object, NaN or binary data."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    return None


def as_number(value: object) -> float | None:
    """A finite number, or a text that spells one with a decimal point. None for anything else."""
    word = (as_text(value) or "").strip()
    return float(word) if _DECIMAL.fullmatch(word) and math.isfinite(float(word)) else None


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def quoted(text: str) -> str:
    """A text from a file, short and on one line, for a message."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:60])
    return f"`{shown}…`" if len(text) > 60 else f"`{shown}`"


def listed(names: list[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def refuse_any(faults: list[str]) -> None:
    """Raise the first few faults, and say how many follow."""
    if len(faults) > MAX_FAULTS:
        raise BadInput(*faults[:MAX_FAULTS], f"... and {len(faults) - MAX_FAULTS:,} more faults.")
    if faults:
        raise BadInput(*faults)


def too_large(name: str) -> BadInput:
    return BadInput(
        f"{name}: it is past the limit of {MAX_BYTES >> 20:,} MiB unpacked or {MAX_RECORDS:,} records."
        " Keep only the records and columns that you need."
    )
