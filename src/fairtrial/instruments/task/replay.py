"""Reads stored cells again: always their grading, and their replies where the model is local."""

from collections.abc import Iterator, Sequence

from fairtrial.instruments.protocol import Bench, Blobs
from fairtrial.instruments.task import prompts
from fairtrial.instruments.task.cells import Script
from fairtrial.instruments.task.grader import Grader
from fairtrial.instruments.task.rows import CellRow


def regraded(script: Script, rows: Sequence[CellRow], grader: Grader, blobs: Blobs) -> list[str]:
    """Passing or not is all that is compared: how code fails can depend on the machine's speed."""

    def differences(row: CellRow) -> Iterator[str]:
        for number, one in enumerate(row.rounds):
            if one.code is not None:
                outcome = grader.grade(script.items[row.item], blobs.get(one.code) or "").outcome
                if (outcome == "passed") != (one.outcome == "passed"):
                    yield f"{_round(row, number)} is stored as `{one.outcome}`, and now ends `{outcome}`."

    return [one for found in grader.each(lambda row: list(differences(row)), rows) for one in found]


def regenerated(script: Script, rows: Sequence[CellRow], bench: Bench) -> list[str]:
    """Each round's stored prompts, in the batch that they were first sent in."""
    differences = []
    for number in range(max(len(row.rounds) for row in rows)):
        going = [row for row in rows if len(row.rounds) > number]
        requests = [
            script.request(row.key(), number, prompts.load(row.rounds[number].prompt, bench.blobs) or [])
            for row in going
        ]
        for row, reply in zip(going, bench.model.generate(requests), strict=True):
            if reply.text != bench.blobs.get(row.rounds[number].reply):
                differences.append(
                    f"{_round(row, number)}: the model now gives another reply than the stored one."
                )
    return differences


def _round(row: CellRow, number: int) -> str:
    return f"task {row.item}, draw {row.draw}, round {number}"
