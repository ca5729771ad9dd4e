"""How far a replayed row may lie from the published one."""

from collections.abc import Sequence
from typing import Any

from fairtrial.instruments.protocol import Pass
from fairtrial.models.protocol import Receipt
from fairtrial.study.arms import PythonArm

FLOAT32_TOLERANCE = 1e-4
LOOSE_TOLERANCE = 0.1
"""For 16-bit weights and for servers, whose sums depend on the device and on what shares the batch."""


def differences(pass_: Pass, published: Sequence[Any], again: Sequence[Any], receipt: Receipt) -> list[str]:
    precise = receipt.get("dtype") == "float32" or isinstance(pass_.model, PythonArm)
    tolerance = FLOAT32_TOLERANCE if precise else LOOSE_TOLERANCE
    found = []
    for old, new in zip(published, again, strict=True):
        gap, log_gap = _gap(old.probs, new.probs), _gap(old.logprobs, new.logprobs)
        if gap > tolerance or (precise and log_gap > 10 * tolerance):
            found.append(
                f"item {old.item}, reading {old.reading}: its probabilities differ by up to {gap:.2g}, "
                f"and their logarithms by up to {log_gap:.2g}."
            )
    return found


def _gap(old: Sequence[float | None], new: Sequence[float | None]) -> float:
    return max(abs((ours or 0) - (theirs or 0)) for ours, theirs in zip(old, new, strict=True))
