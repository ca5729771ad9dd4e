"""Task studies on a real local model, tiny and random."""

import shutil

import pytest

import fairtrial
from fairtrial.errors import Stopped
from fairtrial.instruments.task import cells
from fairtrial.instruments.task.grader import Grade, Grader
from tests.instruments.task.studies import make, rows
from tests.tiny import tiny_model


def test_a_context_is_computed_once_and_a_stop_within_a_batch_changes_no_row(tmp_path, program, monkeypatch):
    program("bwrap")
    pack = "".join(f"Rule {number}: keep calm.\n" for number in range(90))
    arms = "{pack: {context: pack.md}, placebo: {context: placebo.md, placebo_for: pack}}"
    keys = "task: {draws: 9, rounds: 2, feedback_chars: 50, retry: Again.}\nsampling: {max_tokens: 3}"
    files = {"pack.md": pack, "placebo.md": pack.replace("keep calm", "stay warm")}
    whole = make(tmp_path / "whole", keys, "ab", arms, "model: tiny, threads: 1", files=files)
    tiny_model(whole / "tiny")
    # Three random tokens never pass, and grading 72 of them would be most of this test's time.
    monkeypatch.setattr(Grader, "grade", lambda self, item, program: Grade("failed", "no"))
    fairtrial.register(whole)
    broken = shutil.copytree(whole, tmp_path / "broken")
    results = fairtrial.run(whole)
    for arm in ("pack", "placebo"):
        # Two units of two rounds, taking turns with the other arm's. Each of the 36 prompts holds the context.
        computed = results.passes[f"t.{arm}"].receipts[-1]["model"]["tokens_computed"]
        context = results.figures[f"t.{arm}.tokens_input"] / 36
        assert 0.9 * context < computed < 1.5 * context

    entered = iter(range(16 + 5))

    def enter(ledger, entry, enter=cells.enter):
        if next(entered, None) is None:
            raise Stopped("The disk is full.")
        enter(ledger, entry)

    with monkeypatch.context() as failing:
        failing.setattr(cells, "enter", enter)
        with pytest.raises(Stopped):
            fairtrial.run(broken)
    fairtrial.run(broken)
    assert [rows(broken, arm) for arm in ("pack", "placebo")] == [
        rows(whole, arm) for arm in ("pack", "placebo")
    ]
