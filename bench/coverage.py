"""How often intervals cover the truth, and how often tests reject a true null.

Each scenario makes a study whose truth is known, and reads it through the calls that the instruments make.
"""

import argparse
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairtrial.stats.draws import Resampling
from fairtrial.stats.holm import holm
from fairtrial.stats.means import gap, mean, share
from fairtrial.stats.paired import against_zero, difference_in_differences, paired, ratio
from fairtrial.stats.proportions import at_most, wilson, zero_bound
from fairtrial.stats.signflip import sign_flip

LEVEL = 0.05
SIZES = (20, 50, 200, 1000)
MIN_COVERAGE, MAX_REJECTED = 0.93, 0.055
DRAWS = 999
"""A tenth of a study's, for speed. Fewer draws make an interval's ends noisier, which costs coverage."""


@dataclass(frozen=True)
class Scenario:
    method: str
    data: str
    trial: Callable[[np.random.Generator, int, Resampling], bool]
    """Whether the interval covered the truth, or the test rejected, in one study of so many units."""


def covers(estimate, truth):
    """Giving no interval is a miss."""
    return estimate.low is not None and estimate.low <= truth <= estimate.high


def rates(random, n, rate, likeness):
    """Each unit's own chance of success. `likeness` is the correlation between two of its readings."""
    return random.beta(rate * (1 / likeness - 1), (1 - rate) * (1 / likeness - 1), n)


def shares(random, chances, readings):
    return random.binomial(readings, chances) / readings


def clusters_of(random, n, uneven):
    """Five items each, or a long tail of sizes in which a few clusters hold most items."""
    sizes = np.ceil(random.lognormal(0.7, 1, n)).astype(int) if uneven else np.full(n, 5)
    return np.repeat(np.arange(n), sizes)


def discordant(random, n, wins, losses):
    draw = random.random(n)
    return (draw < wins) * 1.0, (draw > 1 - losses) * 1.0


def one_count(rate):
    return lambda random, n, how: covers(wilson(random.binomial(n, rate), n, LEVEL), rate)


def one_success(random, n, how):
    """Wilson's interval misses most often where the truth lies just under its lower end for a count of 1."""
    return one_count(0.999 * wilson(1, n, LEVEL).low)(random, n, how)


def zero_count(random, n, how):
    """The bound misses most often where the truth lies just past it."""
    return random.binomial(n, zero_bound(n, LEVEL) * 1.001) > 0


def one_share(rate, likeness):
    def trial(random, n, how):
        return covers(share(shares(random, rates(random, n, rate, likeness), 6), None, LEVEL), rate)

    return trial


def clustered_share(rate, uneven):
    def trial(random, n, how):
        unit = clusters_of(random, n, uneven)
        return covers(share(shares(random, rates(random, n, rate, 0.4)[unit], 1), unit.tolist(), LEVEL), rate)

    return trial


def two_sets(first, second):
    def trial(random, n, how):
        ours, theirs = random.random(n) < first, random.random(2 * n) < second
        return covers(gap(ours, None, theirs, None, LEVEL), first - second)

    return trial


def two_clustered_sets(random, n, how):
    one, two = clusters_of(random, n, True), clusters_of(random, n, False)
    ours, theirs = (
        shares(random, rates(random, n, 0.7, 0.4)[one], 1),
        shares(random, rates(random, n, 0.6, 0.4)[two], 1),
    )
    return covers(gap(ours, one.tolist(), theirs, two.tolist(), LEVEL), 0.1)


def binary_pairs(wins, losses):
    return lambda random, n, how: paired(*discordant(random, n, wins, losses), None, how)


def share_pairs(ours, theirs, readings):
    """Both arms find the same items hard."""

    def study(random, n, how):
        ease = random.beta(1, 1, n) - 0.5
        arm, other = (
            shares(random, rate + 2 * min(rate, 1 - rate) * ease, readings) for rate in (ours, theirs)
        )
        return paired(arm, other, None, how)

    return study


def clustered_pairs(ours, theirs, uneven):
    def study(random, n, how):
        unit = clusters_of(random, n, uneven)
        arm, other = (shares(random, rates(random, n, rate, 0.4)[unit], 1) for rate in (ours, theirs))
        return paired(arm, other, unit.tolist(), how)

    return study


def rare_collapse(random, n, how):
    """A small steady gain, and 3% of items lost whole."""
    lost = random.random(n) < 0.03
    return paired(np.where(lost, 0, 0.55), np.where(lost, 1, 0.5), None, how)


def noisy_collapse(random, n, how):
    """Scores that vary, and items lost whole at a rate that a sample of this size often misses."""
    lost = random.random(n) < 2 / n
    arm, other = shares(random, np.full(n, 0.4), 2), np.zeros(n)
    return covers(
        paired(np.where(lost, 0, arm), np.where(lost, 1, other), None, how), 0.4 * (1 - 2 / n) - 2 / n
    )


def lopsided(random, n, how):
    """One arm always says A, under six rotations. The other knows one item in six. Their means are equal."""
    return paired(random.random(n) < 1 / 6, np.full(n, 1 / 6), None, how)


def score_pairs(shift):
    return lambda random, n, how: paired(
        random.standard_t(3, n) + shift, np.zeros(n), None, how, bounded=False
    )


def position(options, readings):
    """A model with no liking for any position: right 60% of the time, and otherwise anywhere."""

    def study(random, n, how):
        shape = (n, readings)
        sat = (
            np.tile(np.arange(options), (n, 1))
            if readings == options
            else random.integers(options, size=shape)
        )
        chose = np.where(
            random.random(shape) < rates(random, n, 0.6, 0.5)[:, None],
            sat,
            random.integers(options, size=shape),
        )
        return against_zero((chose == 0).mean(axis=1) - (sat == 0).mean(axis=1), None, how)

    return study


def double_difference(wins, losses):
    def trial(random, n, how):
        public, held = (
            np.subtract(*discordant(random, n, wins, losses)),
            np.subtract(*discordant(random, n, losses, losses)),
        )
        return covers(difference_in_differences(public, None, held, None, how), wins - losses)

    return trial


def one_mean(draw, truth):
    return lambda random, n, how: covers(mean(draw(random, n), None, how), truth)


def cost(retry):
    """Two draws of up to three rounds, each longer than the last. The arm's prompts are thrice as long."""

    def trial(random, n, how):
        length, hard = random.lognormal(0, 0.6, (n, 1)), random.random((n, 1)) < retry
        spent = [np.where(hard, random.choice([1, 3, 6], (n, 2)), 1) * length for _ in range(2)]
        return covers(ratio(3 * spent[0].sum(axis=1), spent[1].sum(axis=1), None, how), 3)

    return trial


def family(random, n, how):
    """Four arms that all equal one control."""
    control = random.random(n) < 0.5
    return min(holm([paired(random.random(n) < 0.5, control, None, how).p for _ in range(4)])) < LEVEL


def heavy_tails(random, n, how):
    return sign_flip(random.standard_t(3, n), how) < LEVEL


def below_chance(random, n, how):
    return at_most(random.binomial(n, 0.25), n, 0.25) < LEVEL


def covering(study, truth):
    return lambda random, n, how: covers(study(random, n, how), truth)


def rejecting(study):
    return lambda random, n, how: study(random, n, how).p < LEVEL


def directed(study):
    def trial(random, n, how):
        found = study(random, n, how)
        return found.p < LEVEL and not covers(found, 0)

    return trial


INTERVALS = [
    Scenario("Wilson", "rate 0.5", one_count(0.5)),
    Scenario("Wilson", "rate 0.8", one_count(0.8)),
    Scenario("Wilson", "rate 0.02", one_count(0.02)),
    Scenario("Wilson", "rate 0.01", one_count(0.01)),
    Scenario("Wilson", "the worst rate", one_success),
    Scenario("bound on zero", "the worst rate", zero_count),
    Scenario("share", "0.6 over six orders", one_share(0.6, 0.5)),
    Scenario("share", "0.98 over six orders", one_share(0.98, 0.5)),
    Scenario("share", "0.6, even clusters", clustered_share(0.6, False)),
    Scenario("share", "0.8, uneven clusters", clustered_share(0.8, True)),
    Scenario("share", "0.02, uneven clusters", clustered_share(0.02, True)),
    Scenario("Newcombe", "0.7 − 0.6", two_sets(0.7, 0.6)),
    Scenario("Newcombe", "0.05 − 0.01", two_sets(0.05, 0.01)),
    Scenario("Newcombe", "0.7 − 0.6, clusters", two_clustered_sets),
    Scenario("paired score", "20% wins, 10% losses", covering(binary_pairs(0.2, 0.1), 0.1)),
    Scenario("paired score", "2% wins, 0.5% losses", covering(binary_pairs(0.02, 0.005), 0.015)),
    Scenario("paired bootstrap", "0.7 − 0.5 over six orders", covering(share_pairs(0.7, 0.5, 6), 0.2)),
    Scenario("paired bootstrap", "0.05 − 0.01 over two draws", covering(share_pairs(0.05, 0.01, 2), 0.04)),
    Scenario("paired bootstrap", "0.7 − 0.5, even clusters", covering(clustered_pairs(0.7, 0.5, False), 0.2)),
    Scenario(
        "paired bootstrap", "0.8 − 0.5, uneven clusters", covering(clustered_pairs(0.8, 0.5, True), 0.3)
    ),
    Scenario(
        "paired bootstrap", "0.05 − 0.01, uneven clusters", covering(clustered_pairs(0.05, 0.01, True), 0.04)
    ),
    Scenario("paired bootstrap", "a steady gain, 3% lost whole", covering(rare_collapse, 0.97 * 0.05 - 0.03)),
    Scenario("paired bootstrap", "a noisy gain, two items lost whole", noisy_collapse),
    Scenario("paired bootstrap", "lopsided", covering(lopsided, 0)),
    Scenario("paired bootstrap", "unbounded, t with 3 df", covering(score_pairs(0.3), 0.3)),
    Scenario("position", "6 rotations", covering(position(6, 6), 0)),
    Scenario("double difference", "20% wins, 10% losses", double_difference(0.2, 0.1)),
    Scenario("double difference", "3% wins, 0.5% losses", double_difference(0.03, 0.005)),
    Scenario("mean", "normal", one_mean(lambda random, n: random.normal(size=n), 0)),
    Scenario("mean", "exponential", one_mean(lambda random, n: random.exponential(size=n), 1)),
    Scenario("mean", "log-normal", one_mean(lambda random, n: random.lognormal(size=n), np.exp(0.5))),
    Scenario("cost ratio", "half the tasks retry", cost(0.5)),
    Scenario("cost ratio", "5% of tasks retry", cost(0.05)),
]

TESTS = [
    Scenario("McNemar", "30% discordant", rejecting(binary_pairs(0.15, 0.15))),
    Scenario("McNemar", "2% discordant", rejecting(binary_pairs(0.01, 0.01))),
    Scenario("McNemar and Holm", "any of four arms", family),
    Scenario("below chance", "four options", below_chance),
    Scenario("sign-flip", "0.6 over six orders", rejecting(share_pairs(0.6, 0.6, 6))),
    Scenario("sign-flip", "0.02 over two draws", rejecting(share_pairs(0.02, 0.02, 2))),
    Scenario("sign-flip", "0.6, uneven clusters", rejecting(clustered_pairs(0.6, 0.6, True))),
    Scenario("sign-flip", "unbounded, t with 3 df", heavy_tails),
    Scenario("sign-flip", "position, 6 rotations", rejecting(position(6, 6))),
    Scenario("sign-flip", "position, 77 options in 8 shuffles", rejecting(position(77, 8))),
    Scenario("sign-flip", "lopsided", rejecting(lopsided)),
    Scenario("sign-flip and interval", "lopsided", directed(lopsided)),
]


def rate(scenario: Scenario, n: int, studies: int) -> float:
    random = np.random.default_rng([zlib.crc32(f"{scenario.method} {scenario.data}".encode()), n])
    # A seed serves a run of studies, since its draws are cached.
    return (
        sum(scenario.trial(random, n, Resampling(at // 25, DRAWS, LEVEL)) for at in range(studies)) / studies
    )


def table(scenarios: list[Scenario], studies: int, meets: Callable[[float], bool]) -> None:
    print(f"| method | data | {' | '.join(f'{n:,}' for n in SIZES)} |\n|---|---|{'--:|' * len(SIZES)}")
    for scenario in scenarios:
        found = [rate(scenario, n, studies) for n in SIZES]
        # Among so many cells some miss by chance. A longer run, which starts with the same studies, tells which.
        found = [
            one if meets(one) else rate(scenario, n, 5 * studies) for n, one in zip(SIZES, found, strict=True)
        ]
        cells = [f"{100 * one:.1f}" if meets(one) else f"**{100 * one:.1f}**" for one in found]
        print(f"| {scenario.method} | {scenario.data} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--studies", type=int, default=1000, help="in each cell of coverage; tests get four times as many"
    )
    parser.add_argument("--only", default="", help="the methods whose name holds this")
    given = parser.parse_args()
    print("Coverage of 95% intervals, in percent, by units. Bold is under 93.\n")
    table(
        [one for one in INTERVALS if given.only in one.method],
        given.studies,
        lambda share: share >= MIN_COVERAGE,
    )
    print("\nTrue nulls rejected at 0.05, in percent, by units. Bold is over 5.5.\n")
    table(
        [one for one in TESTS if given.only in one.method],
        4 * given.studies,
        lambda share: share <= MAX_REJECTED,
    )


if __name__ == "__main__":
    main()
