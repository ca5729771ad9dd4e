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
        gap = max(abs((a or 0) - (b or 0)) for a, b in zip(old.probs, new.probs, strict=True))
        if gap > tolerance:
            found.append(
                f"item {old.item}, reading {old.reading}: a probability differs by {gap:.2g}, over {tolerance:g}."
            )
    return found
