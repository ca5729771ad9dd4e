"""The lock: a study and everything that it rests on, as registered."""

from typing import Any

import msgspec
from msgspec import Struct

from fairtrial.digests import Pin
from fairtrial.models.protocol import ModelPin

FORMAT = 1


class InputPin(Struct, frozen=True, omit_defaults=True):
    sha256: str
    """Keyed if the file is sealed. Otherwise the blob of this name is the file."""
    size: int
    sealed_with: str | None = None
    """The sealed set's file, beside which the key lies."""
    commit: str | None = None
    """For a file from the Hub."""

    @property
    def pin(self) -> Pin:
        return Pin(self.sha256, self.size)


class PassPin(Struct, frozen=True):
    definition: str
    """A digest of all that decides the pass's rows. Each unit's commit mark is keyed with it."""
    rows: int
    units: int
    schedule: str
    fingerprint: str | None
    """Of every row's request, in order."""
    tokens: int | None
    """Prompt tokens that are known before any call."""
    longest: int | None
    shared_tokens: int


class ClaimPin(Struct, frozen=True):
    when: str
    basis: str
    """A digest of the wording and of all that feeds the claim. A change makes it post hoc."""
    passes: list[str]


class Lock(Struct, frozen=True, kw_only=True):
    format: int
    study: str
    """The study's text, with stand-ins for absolute paths."""
    study_file: Pin
    inputs: dict[str, InputPin]
    folders: dict[str, list[str]]
    outlines: dict[str, str]
    """For each sealed set, the blob that stands in for its file."""
    facts: dict[str, Any]
    models: dict[str, ModelPin]
    passes: dict[str, PassPin]
    family: list[str]
    claims: dict[str, ClaimPin]

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"

    def blobs(self) -> set[str]:
        copied = {pin.sha256 for pin in self.inputs.values() if pin.sealed_with is None}
        return copied | set(self.outlines.values())
