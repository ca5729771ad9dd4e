import pytest

from fairtrial.reports.text import excerpt, shown, visible


@pytest.mark.parametrize(
    ("value", "style", "expected"),
    [
        (None, "share", "n/a"),
        (0.77, "share", "77.0%"),
        (0.9999, "share", ">99.9%"),
        (0.0001, "share", "<0.1%"),
        (0.05, "points", "+5.0"),
        (-0.0002, "points", "-0.02"),
        (-1e-17, "points", "0.0"),
        (12345, "count", "12,345"),
        (71.96, "count", "71.96"),
        (71.999, "count", "71.999"),
        (71.4, "count", "71.4"),
        (0.00394842, "number", "0.003948"),
        (-0.0, "number", "0"),
        (123456.7, "number", "123,457"),
        (0.04996, "p", "0.04996"),
        (0.0312, "p", "0.031"),
        (0.0, "p", "<0.0001"),
        (False, "flag", "no"),
    ],
)
def test_rounding_never_changes_the_meaning(value, style, expected):
    assert shown(value, style) == expected


def test_control_characters_are_spelt_out():
    assert visible("a\x1b[2J\u202e\ud800\r\nb\té") == "a\\x1b[2J\\u202e\\ud800\nb\té"


def test_an_excerpt_keeps_both_ends_and_counts_the_rest():
    assert excerpt("start" + "x" * 1000 + "end!!", 10) == "start\n[... 1,000 characters cut ...]\nend!!"
