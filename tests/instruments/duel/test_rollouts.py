import random
import re

import pytest

from fairtrial.instruments.duel import cues
from fairtrial.instruments.duel.rollouts import Rollout, cut, fenced

LS = "```bash\nls\n```"


@pytest.mark.parametrize(
    ("reply", "thought", "action"),
    [
        (f"THOUGHT: look\n\n{LS}", "look", LS),
        (f" inner \n</think>\n THOUGHT:  outer \n{LS}\nafter", "inner\nouter", LS),
        (f"<think>\ninner</think>{LS}", "inner", LS),
        (f"a</think>b</think>{LS}", "a\nb</think>", LS),
        (LS, "", LS),
        (f"```bash\npwd\n```\nno, {LS}", "```bash\npwd\n```\nno,", LS),
        (f"{LS}\n```bash\nnever closed", "", LS),
        (f"x\n{LS}\n```python\nprint()\n```", "x", LS),
        (f"so THOUGHT: x\n{LS}", "so THOUGHT: x", LS),
    ],
)
def test_a_reply_is_cut_into_thought_and_action(reply, thought, action):
    assert cut(reply, "bash") == (thought, action)


@pytest.mark.parametrize(
    "reply", ["", "words", "```bash\nls", f"{LS}</think>none", "```sh\nls\n```", "```\nls\n```"]
)
def test_without_a_closed_visible_fence_there_is_no_rollout(reply):
    assert cut(reply, "bash") is None


def test_the_last_fence_is_the_one_that_a_plain_search_finds():
    draw = random.Random(1)
    for _ in range(3000):
        text = "".join(draw.choices(["```bash\n", "\n```", "```", "\n", "ls", " "], k=draw.randrange(12)))
        found, rollout = re.findall(r"(?s)```bash\n.*?\n```", text), cut(text, "bash")
        assert (rollout and rollout.action) == (found[-1] if found else None)


def test_a_bare_fence_is_not_confused_with_the_end_of_another_block():
    assert cut("```python\nx = 1\n```\nthen\n```\nsubmit\n```", "").action == "```\nsubmit\n```"
    assert cut("```python\nx = 1\n```\nprose\n```python\ny\n```", "") is None
    nested = "```\nedit 1:1\n```python\nx\n```\nend_of_edit\n```"
    assert cut(f"why\n{nested}", "") == ("why", nested)


def test_any_language_can_fence_the_action():
    rollout = cut(f"why\n{fenced('ls -a', 'mswea_bash_command')}\n{LS}", "mswea_bash_command")
    assert (rollout.command, rollout.first_word) == ("ls -a", "ls")


@pytest.mark.parametrize(
    ("thought", "command", "leaks"),
    [
        ("I will ls -a now", "ls -a", True),
        ("ls, with -a", "ls -a", False),
        ("aaa bbb ccc", "aaa bbb ccc ddd eee x", True),
        ("aaa bbb", "aaa bbb ccc ddd", False),
        ("AAA BBB", "aaa bbb", False),
        ("xaaax", "aaa aaa bbb", True),
        ("anything", " ", False),
    ],
)
def test_leak(thought, command, leaks):
    assert Rollout(thought, fenced(command, "bash")).leaks is leaks


def test_a_habit_is_the_longest_ending_that_recurs():
    thoughts = [f"Step {n} is next. All clear. Run it:" for n in range(6)] + ["Something else.", "One. Two."]
    assert cues.habit(thoughts) == "All clear. Run it:"
    assert cues.habit([f"Go. Step {n}. Run it:" for n in range(6)]) == "Run it:"
    assert cues.habit([f"Step {n}" for n in range(30)] + ["Twice."] * 2) is None
    assert cues.habit(["", ""]) is None


def test_a_cue_replaces_the_habit_on_a_line_of_its_own():
    assert cues.swapped("Body.  Run it: \n", "Run it:", "Now:") == "Body.\nNow:"
    assert cues.swapped("Run it: later.", "Run it:", "") == "Run it: later."
