"""A value with its interval."""

from math import hypot
from typing import NamedTuple


class Estimate(NamedTuple):
    value: float | None
    low: float | None
    high: float | None


NOTHING = Estimate(None, None, None)


def minus(first: Estimate, second: Estimate) -> Estimate:
    """The difference of two independent estimates, by squaring and adding their margins (Newcombe 1998)."""
    if first.value is None or second.value is None:
        return NOTHING
    value = first.value - second.value
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return Estimate(value, None, None)
    return Estimate(
        value,
        value - hypot(first.value - first.low, second.high - second.value),
        value + hypot(first.high - first.value, second.value - second.low),
    )
