"""Adjustment for several comparisons."""

from collections.abc import Sequence


def holm(ps: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values (Holm 1979), in the order given. A void member counts as 1 and stays None."""
    adjusted: list[float | None] = [None] * len(ps)
    floor = 0.0
    for rank, (p, place) in enumerate(sorted((p, place) for place, p in enumerate(ps) if p is not None)):
        floor = max(floor, min(1.0, float(p) * (len(ps) - rank)))
        adjusted[place] = floor
    return adjusted
