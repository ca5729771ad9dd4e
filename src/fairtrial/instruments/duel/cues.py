"""The phrase that an arm habitually closes its thoughts with."""

import re
from collections import Counter
from collections.abc import Collection

_SENTENCE_END = re.compile(r"[.!?:…]\s+|[。!?\n]\s*")
MAX_SENTENCES = 3
LEAST_RATE = 0.1


def habit(thoughts: Collection[str]) -> str | None:
    """The commonest last sentence, with those before it that come with it nine times in ten.

    It is a habit only if it ends two thoughts or more, and a tenth of them.
    """
    counts = Counter(ending for thought in thoughts for ending in _endings(thought.strip()))
    usual = min(counts, key=lambda ending: (-counts[ending], len(ending), ending), default=None)
    if usual is None or counts[usual] < max(2, LEAST_RATE * len(thoughts)):
        return None
    longer = (one for one in counts if one.endswith(usual) and counts[one] >= 0.9 * counts[usual])
    return max(longer, key=lambda ending: (len(ending), ending))


def _endings(thought: str) -> list[str]:
    """A thought of several sentences keeps at least its first as its body."""
    starts = [end.end() for end in _SENTENCE_END.finditer(thought) if end.end() < len(thought)]
    return [thought[start:] for start in starts[-MAX_SENTENCES:] or [0] if thought]


def closes_with(thought: str, phrase: str | None) -> bool:
    return phrase is not None and thought.rstrip().endswith(phrase)


def swapped(thought: str, phrase: str | None, cue: str) -> str:
    """The thought without its habitual phrase, and with the cue unless that is empty."""
    body = thought.rstrip().removesuffix(phrase or "").rstrip()
    return f"{body}\n{cue}" if cue else body
