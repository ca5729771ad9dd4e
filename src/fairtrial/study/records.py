"""A file's bytes as records, by the ending of its name."""

import gzip
import io
import zlib
from pathlib import PurePosixPath

from fairtrial.errors import BadInput
from fairtrial.study.formats.delimited import read_table
from fairtrial.study.formats.objects import read_objects
from fairtrial.study.values import MAX_BYTES, Record, too_large

__all__ = ["Record", "decode", "ending", "read_records", "unpack"]

_TABLES = (".csv", ".tsv", ".tab")
_DOCUMENTS = (".json", ".traj")
_LINES = (".jsonl", ".ndjson")


def read_records(data: bytes, name: str, *, header: bool = True, sealed: bool = False) -> list[Record]:
    """At least one record. With `sealed`, no message quotes the file. A lone JSON object is one record."""
    kind = ending(name)
    if kind not in (*_TABLES, *_DOCUMENTS, *_LINES, ".parquet"):
        raise BadInput(
            f"{name}: its name does not end in .csv, .tsv, .json, .jsonl or .parquet (and perhaps .gz)."
            " Save it in one of these formats."
        )
    data = unpack(data, name)
    if data.startswith(b"version https://git-lfs."):
        raise BadInput(f"{name}: this is a Git LFS pointer, not the file. Run `git lfs pull`.")
    if kind == ".parquet":
        from fairtrial.study.formats.parquet import read_parquet

        records = read_parquet(data, name, header=header, sealed=sealed)
    elif kind in _TABLES:
        records = read_table(decode(data, name), name, tabs=kind != ".csv", header=header, sealed=sealed)
    else:
        records = read_objects(decode(data, name), name, lines=kind in _LINES, header=header, sealed=sealed)
    if not records:
        raise BadInput(f"{name}: it holds no records. Add some, or name another file.")
    return records


def ending(name: str) -> str:
    """`.csv` for `Test.CSV.gz`."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def unpack(data: bytes, name: str) -> bytes:
    """The bytes themselves, or what they unpack to where the name ends in `.gz`."""
    if name.lower().endswith(".gz"):
        try:
            with gzip.open(io.BytesIO(data)) as file:
                data = file.read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadInput(
                f"{name}: it is no whole gzip file. Fetch it again, or drop .gz if it is unpacked."
            ) from None
    if len(data) > MAX_BYTES:
        raise too_large(name)
    return data


def decode(data: bytes, name: str) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{name}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    # UTF-16 without its mark is valid UTF-8, in which every other character is NUL.
    if "\0" in text[:2]:
        raise BadInput(f"{name}: line 1 is not UTF-8. Save the file as UTF-8.")
    return text
