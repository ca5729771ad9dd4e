"""One arm's cells on one set, reduced to a value for each task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairtrial.instruments.task.ledger import Account, counted, price, tokens_in
from fairtrial.instruments.task.rows import CellRow, Sent
from fairtrial.models.requests import Usage
from fairtrial.study.arms import Prices


@dataclass(frozen=True)
class Spent:
    """A value for each task, over the sendings that were answered. None where a model gave no counts."""

    chars: list[int]
    tokens: list[int] | None
    money: list[float] | None


@dataclass(frozen=True)
class Cells:
    by_task: Mapping[str, Sequence[CellRow]]
    """In the order of the set's outline."""
    sent: Sequence[Sent]
    usages: Sequence[Usage] | None
    """Of each reply. None unless every one has counts."""
    spent: Spent
    rows: Sequence[CellRow]

    def passed_by(self, number: int) -> list[float]:
        """For each task, the share of its draws that have passed by the end of this round."""
        return [
            sum(row.passed and len(row.rounds) <= number + 1 for row in rows) / len(rows)
            for rows in self.by_task.values()
        ]


def reduce(ids: Sequence[str], rows: list[CellRow], account: Account, prices: Prices | None) -> Cells:
    by_task: dict[str, list[CellRow]] = {item: [] for item in ids}
    for row in rows:
        by_task[row.item].append(row)
    chars = dict.fromkeys(ids, 0)
    for (item, _, _), entries in account.sent.items():
        chars[item] = chars.get(item, 0) + entries[0].chars
    usages: dict[str, list[Usage]] = {item: [] for item in ids}
    for _, (entry, *_) in sorted(account.replied.items()):
        if entry.ending != "overflow":  # A prompt that was turned away took no tokens.
            usages.setdefault(entry.item, []).append(entry.usage)
    every = [usage for item in ids for usage in usages[item]]
    known = all(map(counted, every))
    spent = Spent(
        [chars[item] for item in ids],
        [sum(map(tokens_in, usages[item])) for item in ids] if known else None,
        [sum(price(usage, prices) for usage in usages[item]) for item in ids] if known and prices else None,
    )
    sent = [entry for entries in account.sent.values() for entry in entries]
    return Cells(by_task, sent, every if known else None, spent, rows)
