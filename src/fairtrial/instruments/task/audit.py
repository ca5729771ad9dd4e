"""Holds a finished pass's rows, ledger and blobs against each other and against the pins."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fairtrial.errors import Refused
from fairtrial.instruments.protocol import Blobs, Json
from fairtrial.instruments.task import prompts
from fairtrial.instruments.task.cells import Script, program_in
from fairtrial.instruments.task.ledger import Account, charge
from fairtrial.instruments.task.rows import CellRow, Outcome, Replied, Round, Sent
from fairtrial.models.requests import Message, Reply

OPENINGS = "round-0 prompts held against their context's pin"
BILLS = "sent prompts recounted"
_ENDINGS: dict[Outcome, tuple[str, ...]] = {
    "passed": ("stop", "length"),
    "cut": ("length",),
    "refusal": ("refusal",),
    "timeout": ("timeout",),
    "overflow": ("overflow",),
}
"""How the reply must have ended, for each outcome. For any other, it stopped by itself."""


class Audit:
    def __init__(self, script: Script, account: Account, blobs: Blobs, published: Json | None) -> None:
        """`published` is the size of the arm's context as the lock gives it."""
        self._script, self._account, self._blobs = script, account, blobs
        context = script.context
        self._as_published = context is None or (
            published is not None
            and all(published[key] == getattr(context, key) for key in ("sha256", "words", "chars", "bytes"))
        )
        self._counts: Counter[tuple[str, bool]] = Counter()

    @property
    def counted(self) -> dict[str, tuple[int, int]]:
        return {kind: (self._counts[kind, True], self._counts[kind, False]) for kind in (OPENINGS, BILLS)}

    def faults(self, rows: Sequence[CellRow]) -> list[str]:
        """At most one for each cell."""
        found = []
        for row in rows:
            try:
                faults = list(self._cell_faults(row))
            except Refused as error:
                faults = list(error.faults)
            found += [f"{self._script.name(row.key())}: {fault.rstrip('.')}." for fault in faults[:1]]
        held = {(row.item, row.draw, number) for row in rows for number in range(len(row.rounds))}
        strays = sorted(
            {place[:2] for place in (self._account.sent.keys() | self._account.replied.keys()) - held}
        )
        return found + [
            f"{self._script.name(key)}: the ledger holds a round that no row has." for key in strays
        ]

    def _cell_faults(self, row: CellRow) -> Iterator[str]:
        ended = [one.outcome in ("passed", "overflow") for one in row.rounds]
        most = self._script.study.task.rounds
        if not 0 < len(ended) <= most or any(ended[:-1]) or not (ended[-1] or len(ended) == most):
            yield "its rounds do not run until it passes or has none left"
            return
        loaded = [prompts.load(one.prompt, self._blobs) for one in row.rounds]
        conversation = [prompts.joined(prompt) for prompt in loaded if prompt is not None]
        readable = len(conversation) == len(loaded) and row.item in self._script.items
        self._counts[OPENINGS, readable] += 1
        if readable:
            yield from self._conversation_faults(row, conversation)
        for number, one in enumerate(row.rounds):
            sent = self._account.sent.get((row.item, row.draw, number), [])
            replied = self._account.replied.get((row.item, row.draw, number), [])
            self._counts[BILLS, readable] += len(sent)
            if {entry.prompt for entry in sent} != {one.prompt} or [entry.reply for entry in replied] != [
                one.reply
            ]:
                yield f"the ledger does not hold the prompt and the one reply of round {number}"
            elif replied[0].ending not in _ENDINGS.get(one.outcome, ("stop",)):
                yield f"the outcome of round {number} does not fit how its reply ended"
            elif readable:
                yield from self._round_faults(one, conversation[number], sent, replied[0])

    def _conversation_faults(self, row: CellRow, conversation: Sequence[Sequence[Message]]) -> Iterator[str]:
        script = self._script
        asked = script.items[row.item].asked[script.pass_.arm]
        if fault := prompts.opening_fault(conversation[0], asked, script.context):
            yield f"the stored round-0 prompt {fault}"
        elif not self._as_published:
            yield "the context in the stored round-0 prompt has another hash or size than the lock publishes"
        for number, (before, after) in enumerate(pairwise(conversation)):
            one = row.rounds[number]
            said = Message("assistant", prompts.said(self._blobs.get(one.reply) or ""))
            if list(after[:-1]) != [*before, said] or after[-1].role != "user":
                yield f"the prompt of round {number + 1} does not carry on the conversation"
            elif one.output and after[-1].content != script.retry.render(
                {"output": self._blobs.get(one.output)}
            ):
                yield f"the prompt of round {number + 1} does not hold the grader's stored output"

    def _round_faults(
        self, one: Round, messages: Sequence[Message], sent: Sequence[Sent], replied: Replied
    ) -> Iterator[str]:
        script, number = self._script, replied.round
        size = prompts.size(messages, script.arm)
        for entry in sent:
            if (entry.chars, entry.words) != size:
                yield (
                    f"round {number} is billed {entry.chars} characters and {entry.words} words, "
                    f"and its stored prompt has {size.chars} and {size.words}"
                )
        reply = Reply("", self._blobs.get(one.reply) or "", replied.ending, replied.usage)
        tokens, money = charge(reply, size.chars, script.arm.prices)
        if tokens != replied.tokens or not math.isclose(money or 0, replied.money or 0, rel_tol=1e-9):
            yield f"the tokens or money entered for round {number} do not follow from its counts and prices"
        program = program_in(reply, script.items[replied.item], script.study.task.grader.file)
        if program != (one.code and self._blobs.get(one.code)) or (
            program is None and one.outcome == "passed"
        ):
            yield f"the graded code of round {number} is not the code in its reply"
        if one.output:
            self._blobs.get(one.output)
