"""Texts and pinned files, each stored once under its digest."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.digests import sha256
from fairtrial.errors import Refused
from fairtrial.evidence import disk
from fairtrial.evidence.layout import BLOBS
from fairtrial.study.sealing import Seal

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

_OPEN_NAME = re.compile(r"[0-9a-f]{64}")
_SEALED_NAME = re.compile(r"k[0-9a-f]{23}")


class BlobStore:
    """Under a seal, new texts go beside its key, encrypted. With `keep` off, new texts stay in memory."""

    def __init__(self, folder: Path, seal: Seal | None = None, *, keep: bool = True) -> None:
        self._folder = folder / BLOBS
        self._seal = seal
        self._unkept: dict[str, str] | None = None if keep else {}

    def store(self, data: bytes) -> str:
        name = sha256(data)
        if not (self._folder / name).is_file():
            disk.write_whole(self._folder / name, data)
        return name

    def read(self, name: str) -> bytes:
        if not _OPEN_NAME.fullmatch(name):
            raise Refused(f"{BLOBS}: {name[:80]!r} is not the name of a blob.")
        path = self._folder / name
        if not path.is_file():
            raise Refused(f"{BLOBS}/{name}: it is missing.")
        data = path.read_bytes()
        if sha256(data) != name:
            raise Refused(f"{BLOBS}/{name}: it was changed, and now has sha256 {sha256(data)}.")
        return data

    def put(self, text: str) -> str:
        name = self._seal.name(text) if self._seal else sha256(text.encode())
        if self._unkept is not None:
            self._unkept[name] = text
        elif self._seal is None:
            self.store(text.encode())
        elif not (self._seal.home / name).is_file():
            # The leading byte lets an empty text be encrypted too.
            disk.write_whole(self._seal.home / name, _cipher(self._seal).encrypt(b"t" + text.encode(), None))
        return name

    def get(self, name: str) -> str | None:
        if self._unkept and name in self._unkept:
            return self._unkept[name]
        if not _SEALED_NAME.fullmatch(name):
            return self.read(name).decode(errors="replace")
        return None if self._seal is None else _decrypt(self._seal, name)


def _cipher(seal: Seal) -> "AESSIV":
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(bytes.fromhex(seal.pin(b"\xffcipher").sha256))


def _decrypt(seal: Seal, name: str) -> str:
    from cryptography.exceptions import InvalidTag

    try:
        text = _cipher(seal).decrypt((seal.home / name).read_bytes(), None)[1:].decode()
    except (FileNotFoundError, InvalidTag):
        text = None
    if text is None or seal.name(text) != name:
        raise Refused(
            f"{seal.home.name}/{name}: this sealed text is missing or was changed. Restore that folder."
        )
    return text
