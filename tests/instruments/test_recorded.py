import pytest

import fairtrial
from tests.studies import MENU, edit


def with_record(study, content, keys="recorded: rule.csv"):
    edit(study / "study.yaml", "base: {model: guesser}", f"base: {{{keys}}}")
    (study / "rule.csv").write_text(content)
    return study


def by_text(column, value, count=30):
    return f"Text,{column}\n" + "".join(
        f"thing {n}  is {MENU[n % 3]},{value(n)}\n" for n in reversed(range(count))
    )


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (by_text("choice", lambda n: "red"), ""),
        (by_text("correct", lambda n: "TRUE" if n % 3 == 0 else "0", count=40), ""),
        (by_text("guess", lambda n: "red"), ", fields: {choice: guess}"),
    ],
)
def test_a_record_is_joined_by_text_and_paired(study, content, keys):
    figures = fairtrial.run(with_record(study, content, "recorded: rule.csv" + keys)).figures
    assert [figures[f"test.{name}"] for name in ("base.given.correct", "tuned_vs_base.given.wins")] == [
        10,
        20,
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (by_text("choice", lambda n: "red", count=28), "no result for 2 of the items of test"),
        (by_text("choice", lambda n: "purple"), "none of the item's options"),
        (by_text("correct", lambda n: "0.5"), "`correct` as 1 or 0"),
        (by_text("choice,correct", lambda n: "red,1"), "disagrees with its choice"),
        (by_text("choice,confidence", lambda n: "red,90"), "from 0 to 1"),
        (by_text("choice", lambda n: "red") + "thing 0 is red,blue\n", "another result for the item of"),
        ("choice\n" + "red\n" * 30, "needs a column for `id` or `input`"),
    ],
)
def test_a_record_that_does_not_fit_is_refused(study, content, words):
    with pytest.raises(fairtrial.BadInput, match=words):
        fairtrial.check(with_record(study, content))


def test_a_record_meets_only_the_sets_that_it_covers(study):
    edit(study / "study.yaml", "claims:", "  other: {file: other.csv}\nclaims:")
    (study / "other.csv").write_text("input,answer\nis x,x\nis y,y\n")
    results = fairtrial.run(with_record(study, by_text("choice", lambda n: "red")))
    assert sorted(results.passes) == ["other.tuned", "test.base", "test.tuned"]


def test_a_published_count_is_shown_and_never_paired(study):
    with_record(study, "", "recorded: {correct: 60, n: 108}")
    with pytest.raises(fairtrial.BadInput, match=r"no figure `test\.tuned_vs_base\.diff`"):
        fairtrial.check(study)
    edit(
        study / "study.yaml",
        "tuned_vs_base.diff > 0 and test.tuned_vs_base.p_holm < 0.05",
        "base.accuracy < 0.6",
    )
    figures = fairtrial.run(study).figures
    assert (figures["test.base.accuracy_low"], figures["test.base.n"]) == pytest.approx(
        (0.461536, 108), abs=1e-6
    )
