import csv
import hashlib
import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy.special import log_softmax

from fairtrial.stats.calibration import at_threshold, brier, ece, most_confident, nll, refit, reliability


@pytest.mark.parametrize(("name", "published"), [("snacks", 0.024427), ("densenet40-c100", 0.211563)])
def test_published_calibration_errors(shared_data, name, published):
    with (shared_data / "results" / f"calibration-{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    correct = [row["true_label"] == row["pred_label"] for row in rows]
    assert ece([float(row["confidence"]) for row in rows], correct) == approx(published, abs=1e-6)


def test_bins_are_closed_on_the_right():
    bins = reliability([0, 0.1, 0.3, 0.30001, 0.7, 1], [0, 1, 1, 0, 1, 1])
    assert [one.n for one in bins] == [2, 0, 1, 1, 0, 0, 1, 0, 0, 1]
    assert bins[0] == (0, 0.1, 2, 0.05, 0.5)
    assert bins[1].accuracy is None
    assert ece([0.95, 0.95, 0.95, 0.5], [1, 1, 0, 1]) == approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.5)


def test_a_threshold_takes_what_reaches_it():
    assert at_threshold([0.9, 0.95, 0.5, 0.6], [1, 0, 1, 1], 0.9) == (2, 0.5, 0.5)
    assert at_threshold([0.5], [1], 0.9) == (0, 0, None)


def test_the_expectation_under_ties_is_the_mean_over_every_order():
    items = [(0.9, 1), (0.6, 0), (0.6, 0), (0.6, 1), (0.2, 1)]
    orders = [most_confident(*zip(*order, strict=True), 0.5) for order in itertools.permutations(items)]
    assert orders[0] == approx((3, 1 / 3, np.mean([order.in_order for order in orders])))
    assert most_confident(np.linspace(0, 1, 100), np.ones(100), 0.07).n == 7


def test_scoring_rules():
    probs = np.array([[0.2, 0.8]])
    assert brier([[0.2, 0.8], [0.1, 0.2, 0.7]], [1, 0]) == approx((0.08 + 1.34) / 2)
    assert brier(probs, [1]) == brier(probs, [1]) == approx(0.08)
    assert nll([-1, -2000]) == 1000.5
    assert nll([-1, -math.inf]) is None
    with pytest.raises(ValueError, match="not among"):
        brier([[0.5, 0.5], [0.5, 0.5]], [2, 0])


def test_no_items_give_nothing():
    assert ece([], []) is brier([], []) is nll([]) is refit([], [], []).temperature is None
    assert most_confident([], [], 0.5) == at_threshold([], [], 0.5) == (0, None, None)
    assert refit(list("abcdef"), [[0, -math.inf]] * 6, [1] * 6).temperature is None


@pytest.mark.parametrize("sharpness", [0.001, 0.5, 3, 100])
def test_the_refit_equals_a_plain_search_of_the_grid(sharpness):
    random = np.random.default_rng(0)
    truths = [log_softmax(2 * random.normal(size=random.integers(2, 5))) for _ in range(60)]
    answers = [random.choice(len(truth), p=np.exp(truth)) for truth in truths]
    ids, logprobs = [f"é{at}" for at in range(60)], [log_softmax(sharpness * truth) for truth in truths]
    halves = [[], []]
    for item, row, answer in zip(ids, logprobs, answers, strict=True):
        halves[int(hashlib.sha256(item.encode()).hexdigest()[:8], 16) % 2].append((row, answer))
    grid = np.geomspace(0.05, 20, 400)

    def losses(half):
        return np.mean([-log_softmax(row / grid[:, None], axis=1)[:, answer] for row, answer in half], axis=0)

    best = losses(halves[0]).argmin()
    found = refit(ids, logprobs, answers)
    assert found[:3] == (approx(grid[best]), len(halves[0]), len(halves[1]))
    assert found.nll_after == approx(losses(halves[1])[best])
    assert found.nll_before == approx(nll([row[answer] for row, answer in halves[1]]))
    sure = [np.exp(log_softmax(row / grid[best]).max()) for row, _ in halves[1]]
    assert found.ece_after == approx(ece(sure, [row.argmax() == answer for row, answer in halves[1]]))
