"""What the evidence holds about a cell: its row, and its entries in the ledger."""

from typing import Literal, get_args

from msgspec import Struct

from fairtrial.instruments.protocol import Key, Row
from fairtrial.models.requests import Usage

Graded = Literal["passed", "failed", "unfinished", "grader_timeout", "grader_limit"]
Outcome = Literal[Graded, "refusal", "empty", "cut", "timeout", "overflow"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Ending = Literal["stop", "length", "refusal", "timeout", "overflow"]
Place = tuple[str, int, int]
"""A round: its item, its draw and its number from 0."""


class Round(Struct, frozen=True, omit_defaults=True):
    """One try. Texts are named by their blobs."""

    outcome: Outcome
    prompt: str
    reply: str
    code: str | None = None
    """What was graded. None where the reply gave nothing to grade."""
    output: str | None = None
    """What the grader said of a failure, as the next round would be told it."""


class CellRow(Row, kw_only=True, omit_defaults=True):
    """One task, arm and draw."""

    draw: int
    rounds: list[Round]

    def key(self) -> Key:
        return (self.item, self.draw)

    @property
    def passed(self) -> bool:
        return any(one.outcome == "passed" for one in self.rounds)


class RecordedRow(Row, kw_only=True, omit_defaults=True):
    passed: bool


class Entry(Struct, frozen=True, omit_defaults=True, tag_field="event"):
    item: str
    draw: int
    round: int

    @property
    def place(self) -> Place:
        return self.item, self.draw, self.round


class Sent(Entry, frozen=True, tag="sent"):
    """Entered before each sending of a prompt, and billed whether or not a reply follows."""

    prompt: str
    chars: int
    words: int


class Replied(Entry, frozen=True, tag="replied"):
    """Entered as soon as a reply arrives. That round is never sent again."""

    reply: str
    ending: Ending
    usage: Usage
    tokens: int
    """What the budget counts: the model's own counts, or an estimate where it gave none."""
    money: float | None = None
