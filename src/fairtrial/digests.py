"""Hashes, and the seeded choices that rest on them. Format 1 depends on every value here."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec


class Pin(msgspec.Struct, frozen=True):
    """What a file held when it was registered."""

    sha256: str
    size: int

    @classmethod
    def of(cls, data: bytes) -> "Pin":
        return cls(sha256(data), len(data))

    @classmethod
    def of_file(cls, path: Path) -> "Pin":
        with path.open("rb") as file:
            return cls(hashlib.file_digest(file, "sha256").hexdigest(), file.tell())

    def __str__(self) -> str:
        return f"sha256 {self.sha256}, {self.size} bytes"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*values: object) -> str:
    """The hash of JSON values, whatever the order of their keys."""
    return sha256(msgspec.json.encode(values, order="sorted", enc_hook=float))


def derive_seed(*values: object) -> int:
    """A 31-bit seed, which every server accepts, that depends on these values alone."""
    return int(digest(*values)[:8], 16) >> 1


def shuffled(names: Iterable[str], *seed: object) -> list[str]:
    """A seeded order that does not depend on the order given, the machine or a library's version."""
    salt = digest(*seed).encode()
    return sorted(names, key=lambda name: hashlib.sha256(salt + name.encode()).digest())
