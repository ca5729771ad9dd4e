"""The rows of a choice study. `choice` and `answer` are indices into the options as given."""

import math
from collections.abc import Sequence

from fairtrial.errors import BadInput, Void
from fairtrial.instruments.choice.schedule import Layout
from fairtrial.instruments.choice.sets import Text
from fairtrial.instruments.protocol import Key, Row
from fairtrial.instruments.recorded import Result
from fairtrial.models.requests import Chosen, Usage


class ChoiceRow(Row):
    reading: int
    """0 for the order as given."""
    order: tuple[int, ...]
    probs: list[float | None]
    """As presented, over the options alone. None where a server censored the option."""
    logprobs: list[float | None]
    """As presented, over the whole vocabulary."""
    choice: int | None
    answer: int
    group: str | None
    cluster: str
    tokens: int | None
    twins: list[int] = []
    """Other options with the answer's text, which are right too."""
    bound: float | None = None
    """What a censored log-probability is at most."""
    exact: bool = True
    """False for decision code: its numbers are over the options alone, and a None among `logprobs` is a 0."""
    usage: Usage | None = None

    def key(self) -> Key:
        return self.item, self.reading, self.order


class RecordedRow(Row):
    choice: int | None
    correct: bool
    confidence: float | None
    answer: int
    group: str | None
    cluster: str


def softmax(logprobs: Sequence[float | None], exact: bool) -> list[float | None]:
    top = max((value for value in logprobs if value is not None), default=0.0)
    weights = [None if value is None else math.exp(value - top) for value in logprobs]
    total = math.fsum(weight for weight in weights if weight is not None)
    return [(None if exact else 0.0) if weight is None else weight / total for weight in weights]


def first_maximum(logprobs: Sequence[float | None], bound: float | None) -> int | None:
    """The chosen position. There is none where a censored option could be ahead of all that came back."""
    top = max((value for value in logprobs if value is not None), default=None)
    if top is None or (bound is not None and bound > top and None in logprobs):
        return None
    return logprobs.index(top)


def is_flat(logprobs: Sequence[float | None]) -> bool:
    return logprobs[0] is not None and logprobs.count(logprobs[0]) == len(logprobs)


def twins_of(layout: Layout, item: str) -> list[int]:
    firsts, answer = layout.outline.firsts.get(item), layout.outline.answers[layout.index[item]]
    return (
        [index for index, first in enumerate(firsts) if first == firsts[answer] and index != answer]
        if firsts
        else []
    )


def choice_row(layout: Layout, key: Key, chosen: Chosen) -> ChoiceRow:
    item, reading, order = key
    outline, index = layout.outline, layout.index[item]
    if len(set(outline.firsts.get(item) or order)) >= 3 and is_flat(chosen.logprobs):
        raise Void(
            f"Item {item}: all {len(order)} options have the same probability, so nothing is answering."
        )
    position = first_maximum(chosen.logprobs, chosen.bound)
    return ChoiceRow(
        item=item,
        request=chosen.digest,
        reading=reading,
        order=order,
        probs=softmax(chosen.logprobs, chosen.exact),
        logprobs=chosen.logprobs,
        choice=None if position is None else order[position],
        answer=outline.answers[index],
        group=outline.groups[index],
        cluster=outline.clusters[index],
        tokens=chosen.tokens,
        twins=twins_of(layout, item),
        bound=chosen.bound,
        exact=chosen.exact,
        usage=chosen.usage,
    )


def recorded_row(layout: Layout, item: str, text: Text, result: Result) -> RecordedRow:
    """A recorded choice is written as an option's text, or as the set writes its answers."""
    outline, index = layout.outline, layout.index[item]
    choice, correct = None, bool(result.correct)
    if result.choice is not None:
        found = (text.options.find(result.choice, reading) for reading in (text.answer_as, "text"))
        choice = next((one for one in found if one is not None), None)
        if choice is None:
            raise BadInput(
                f"{result.where}: its choice is none of the item's options. Correct it, or give `correct` alone."
            )
        correct = choice == outline.answers[index] or choice in twins_of(layout, item)
        if result.correct not in (None, correct):
            raise BadInput(
                f"{result.where}: `correct` disagrees with its choice and the set's answer. Correct one of them."
            )
    return RecordedRow(
        item=item,
        choice=choice,
        correct=correct,
        confidence=result.confidence,
        answer=outline.answers[index],
        group=outline.groups[index],
        cluster=outline.clusters[index],
    )
