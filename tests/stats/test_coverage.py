"""The quick form of bench/coverage.py: every scenario, with as much slack as so few studies need."""

import pytest
from scipy import stats

from bench.coverage import INTERVALS, MAX_REJECTED, MIN_COVERAGE, TESTS, Scenario, covers, rate
from fairtrial.stats.estimate import Estimate

STUDIES = {20: 250, 100: 40, 1000: 10}
KNOWN_MISSES = {("Wilson", "rate 0.01"), ("Wilson", "the worst rate"), ("sign-flip", "lopsided")}
"""docs/statistics.md explains them."""


def faults_are_rare(scenario, fault_rate, allowed):
    faults = sum(round(studies * fault_rate(rate(scenario, n, studies))) for n, studies in STUDIES.items())
    return faults <= stats.binom.ppf(0.99, sum(STUDIES.values()), allowed)


def cases(scenarios):
    held = [one for one in scenarios if (one.method, one.data) not in KNOWN_MISSES]
    return [pytest.param(one, id=f"{one.method}: {one.data}") for one in held]


@pytest.mark.parametrize("scenario", cases(INTERVALS))
def test_intervals_cover(scenario):
    assert faults_are_rare(scenario, lambda covered: 1 - covered, 1 - MIN_COVERAGE)


@pytest.mark.parametrize("scenario", cases(TESTS))
def test_true_nulls_stand(scenario):
    assert faults_are_rare(scenario, lambda rejected: rejected, MAX_REJECTED)


def test_the_simulation_catches_a_textbook_interval_on_rare_events():
    def wald(random, n, how):
        seen = random.binomial(n, 0.05) / n
        margin = 1.96 * (seen * (1 - seen) / n) ** 0.5
        return covers(Estimate(seen, seen - margin, seen + margin), 0.05)

    assert not faults_are_rare(
        Scenario("Wald", "rate 0.05", wald), lambda covered: 1 - covered, 1 - MIN_COVERAGE
    )
