"""Where things lie in a study's folder. Paths are relative to it, as the journal writes them."""

JOURNAL = "evidence/journal.jsonl"
BLOBS = "evidence/blobs"
RESULTS = "results.json"
WRITER_LOCK = ".fairtrial.lock"
LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
"""What file browsers leave in any folder that they show."""


def lock_path(number: int) -> str:
    return f"evidence/locks/{number}.json"


def pass_paths(name: str, dry: int | None = None) -> tuple[str, str]:
    """A pass's rows and its ledger, counted or of the dry run with this number."""
    root = "evidence" if dry is None else f"evidence/dry/{dry}"
    return f"{root}/rows/{name}.jsonl", f"{root}/ledger/{name}.jsonl"


def superseded_path(path: str, lock: int) -> str:
    """Where a file goes when an amendment ends the lock with this number."""
    return path.replace("evidence/", f"evidence/superseded/{lock}/", 1)
