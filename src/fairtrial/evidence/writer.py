"""The one writer of a study's evidence."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from fairtrial.digests import Pin
from fairtrial.errors import BadInput, Refused, Stopped
from fairtrial.evidence import disk
from fairtrial.evidence.chain import link
from fairtrial.evidence.history import History
from fairtrial.evidence.journal import FIRST, Amended, Entry, RunEnded, RunStopped
from fairtrial.evidence.layout import BLOBS, JOURNAL, LITTER, WRITER_LOCK, pass_paths
from fairtrial.evidence.privacy import scrub
from fairtrial.evidence.rows import committed

KILLED = "The run ended without a word: it was killed, or the machine or its disk failed."


@contextmanager
def writing(folder: Path) -> Iterator["Writer"]:
    """Holds the folder against other writers, and first closes whatever a crash left open."""
    lock = FileLock(folder / WRITER_LOCK)
    try:
        # `status` takes the lock for an instant to learn whether a run is alive.
        with lock.acquire(timeout=0.5):
            yield Writer(folder)
    except Timeout:
        raise BadInput(
            f"{folder}: another fairtrial is already running on this study. Wait for it, or stop it."
        ) from None
    except OSError as error:
        raise disk_stop(error) from None


def disk_stop(error: OSError) -> Stopped:
    name = f" ({Path(error.filename).name})" if error.filename else ""
    return Stopped(
        f"A file could not be written or read{name}: {error.strerror or error}. No committed row is lost."
    )


def is_being_written(folder: Path) -> bool:
    if not (folder / WRITER_LOCK).exists():
        return False
    try:
        with FileLock(folder / WRITER_LOCK).acquire(timeout=0):
            return False
    except Timeout:
        return True


class Writer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mutex = threading.Lock()
        self.history = self._reread()
        if not self.history.registered and any(
            (folder / "evidence" / part).exists() for part in ("rows", "dry")
        ):
            raise Refused(f"{JOURNAL}: it is missing, though rows exist. Restore it, or start a new study.")
        self._finish_moves()
        if self.history.open_run is not None:
            self.end_run(KILLED)
        for part in (folder, folder / "evidence/locks"):
            for leftover in part.glob(disk.UNFINISHED + "*"):
                leftover.unlink()

    def _reread(self) -> History:
        history = History.read(self.folder)
        disk.cut(self.folder / JOURNAL, _whole_lines(self.folder / JOURNAL))
        return history

    def append(self, entry: Entry) -> None:
        with self._mutex:
            self._append(entry)

    def _append(self, entry: Entry) -> None:
        entry.at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        entries = self.history.entries
        line, entry.hash = link(msgspec.json.encode(entry), entries[-1].hash if entries else FIRST)
        disk.append(self.folder / JOURNAL, line)
        self.history.add(msgspec.json.decode(line, type=type(entry)))
        self._finish_moves()

    def _finish_moves(self) -> None:
        if self.history.entries and isinstance(self.history.entries[-1], Amended):
            for source, target in self.history.moves.items():
                if (self.folder / source).exists():
                    (self.folder / target).parent.mkdir(parents=True, exist_ok=True)
                    (self.folder / source).rename(self.folder / target)

    def unlisted_blobs(self) -> list[str]:
        folder = self.folder / BLOBS
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        return sorted(
            name for name in names - self.history.blobs - LITTER if not name.startswith(disk.UNFINISHED)
        )

    def pins(self, paths: tuple[str, ...]) -> dict[str, Pin]:
        return {path: Pin.of_file(self.folder / path) for path in paths if (self.folder / path).is_file()}

    def rewind(self, name: str) -> None:
        """An unfinished pass's files must be as the journal last saw them, but for an uncommitted tail."""
        rows, ledger = pass_paths(name)
        for path, size in (
            (rows, committed(self.folder / rows)[0]),
            (ledger, _whole_lines(self.folder / ledger)),
        ):
            pin = self.history.files.get(path)
            if size != (pin.size if pin else 0) or (pin and not self._starts_as(path, pin)):
                raise Refused(f"{self.history.fault(path)} Restore it and the journal, or start a new study.")
            disk.cut(self.folder / path, size)

    def _starts_as(self, path: str, pin: Pin) -> bool:
        if not (self.folder / path).is_file():
            return False
        running, left = hashlib.sha256(), pin.size
        with (self.folder / path).open("rb") as file:
            while left and (chunk := file.read(min(left, 1 << 20))):
                running.update(chunk)
                left -= len(chunk)
        return running.hexdigest() == pin.sha256

    def end_run(self, stop: str | None) -> None:
        """Drops uncommitted tails and lists all that the run wrote. It trusts the disk, not its memory."""
        self.history = history = self._reread()
        if history.open_run is None:
            return
        for leftover in (self.folder / BLOBS).glob(disk.UNFINISHED + "*"):
            leftover.unlink()
        dry = None if history.open_run.dry is None else len(history.dry_runs) - 1
        unfinished = [name for name, state in history.passes.items() if state.end is None]
        files: dict[str, Pin] = {}
        rows = {}
        for name in unfinished if dry is None else history.lock.passes:
            paths = pass_paths(name, dry)
            if all(self._starts_as(path, history.files[path]) for path in paths if path in history.files):
                size, rows[name] = committed(self.folder / paths[0])
                disk.cut(self.folder / paths[0], size)
                disk.cut(self.folder / paths[1], _whole_lines(self.folder / paths[1]))
                files |= self.pins(paths)
        entry = (
            RunEnded() if stop is None else RunStopped(scrub(stop, self.folder), rows if dry is None else {})
        )
        entry.files, entry.blobs = files, self.unlisted_blobs()
        self.append(entry)


def _whole_lines(path: Path) -> int:
    return path.read_bytes().rfind(b"\n") + 1 if path.is_file() else 0
