"""Two arms on the same items."""

from math import exp, log
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fairtrial.stats.bootstrap import margins, mean_interval, resampled
from fairtrial.stats.draws import Floats, Resampling
from fairtrial.stats.estimate import NOTHING, Estimate, minus
from fairtrial.stats.proportions import mcnemar, paired_score
from fairtrial.stats.signflip import sign_flip
from fairtrial.stats.units import GRAIN, Clusters, Units, floats, is_binary, total


class Paired(NamedTuple):
    diff: float | None
    low: float | None
    high: float | None
    p: float | None
    wins: int
    """Items, not units, on which the arm scores higher."""
    losses: int
    units: int
    method: Literal["McNemar", "sign-flip"]


def paired(
    arm: ArrayLike, other: ArrayLike, clusters: Clusters, how: Resampling, *, bounded: bool = True
) -> Paired:
    """The mean of `arm` less `other`, item by item. `bounded` says that scores lie between 0 and 1."""
    ours, theirs = _aligned(arm, other)
    units = Units.of(len(ours), clusters)
    if len(ours) and is_binary(ours) and is_binary(theirs) and not units.clustered:
        wins, losses = int((ours > theirs).sum()), int((ours < theirs).sum())
        estimate = paired_score(wins, losses, len(ours), how.level)
        return Paired(*estimate, mcnemar(wins, losses), wins, losses, len(ours), "McNemar")
    differences = ours - theirs
    # The same shares, added in another order, must not make a win.
    differences[np.abs(differences) <= GRAIN * 2.0**-10 * np.maximum(np.abs(ours), np.abs(theirs))] = 0.0
    estimate = _bounded(differences, units, how) if bounded else _unbounded(differences, units, how)
    return _tested(estimate, differences, units, how)


def against_zero(differences: ArrayLike, clusters: Clusters, how: Resampling) -> Paired:
    """The mean of differences that lie between −1 and 1."""
    values = floats(differences)
    units = Units.of(len(values), clusters)
    return _tested(_bounded(values, units, how), values, units, how)


def difference_in_differences(
    diffs1: ArrayLike, clusters1: Clusters, diffs2: ArrayLike, clusters2: Clusters, how: Resampling
) -> Estimate:
    """The first set's mean difference of shares less the second's. Each set is resampled by itself."""
    first, second = floats(diffs1), floats(diffs2)
    return minus(
        _bounded(first, Units.of(len(first), clusters1), how),
        _bounded(second, Units.of(len(second), clusters2), how),
    )


def ratio(arm: ArrayLike, other: ArrayLike, clusters: Clusters, how: Resampling) -> Estimate:
    """The arm's total cost over the other's. The interval is made on the log scale."""
    ours, theirs = _aligned(arm, other)
    if total(theirs) <= 0:
        return NOTHING
    units, value = Units.of(len(ours), clusters), total(ours) / total(theirs)
    tops, bottoms, half = units.totals(ours), units.totals(theirs), (how.draws + 1) // 2
    if np.count_nonzero((tops > 0) & (bottoms > 0)) < 2:
        return Estimate(value, None, None)
    forth, back = resampled(tops, bottoms, how.seed, half), resampled(bottoms, tops, how.seed, half)
    errors = np.append(np.log(forth[forth > 0]), -np.log(back[back > 0])) - log(value)
    # Each unit's pull on the log of the ratio, which grows with its cost.
    strays = len(units) * (tops / total(ours) - bottoms / total(theirs))
    below, above = margins(errors, units, how.level)
    # A unit that the sample missed may stray by a factor of two, as one retry does.
    below = units.widened(below, -float(strays.min()), log(2), how.level)
    above = units.widened(above, float(strays.max()), log(2), how.level)
    return Estimate(value, value * exp(-below), value * exp(above))


def _aligned(arm: ArrayLike, other: ArrayLike) -> tuple[Floats, Floats]:
    ours, theirs = floats(arm), floats(other)
    if len(ours) != len(theirs):
        raise ValueError(f"{len(ours)} scores cannot pair with {len(theirs)}")
    return ours, theirs


def _bounded(differences: Floats, units: Units, how: Resampling) -> Estimate:
    if not len(differences):
        return NOTHING
    value = total(differences) / len(differences)
    if len(units) < 2:
        return Estimate(value, -1.0, 1.0)
    low, high = mean_interval(differences, (-1.0, 1.0), units, how)
    return Estimate(value, max(low, -1.0), min(high, 1.0))


def _unbounded(differences: Floats, units: Units, how: Resampling) -> Estimate:
    if not len(differences):
        return NOTHING
    value, largest = total(differences) / len(differences), float(np.abs(differences).max())
    if len(units) < 2 or not largest:
        return Estimate(value, None, None)
    # With no bounds, a unit that the sample missed is taken to be as large as any seen, in either direction.
    return Estimate(value, *mean_interval(differences, (-largest, largest), units, how))


def _tested(estimate: Estimate, differences: Floats, units: Units, how: Resampling) -> Paired:
    p = sign_flip(units.totals(differences), how) if len(differences) else None
    return Paired(
        *estimate, p, int((differences > 0).sum()), int((differences < 0).sum()), len(units), "sign-flip"
    )
