"""Before registration: proves that the grader can fail, and can pass."""

import re
from collections.abc import Iterator, Sequence

from fairtrial.instruments.protocol import Survey
from fairtrial.instruments.task.fenced import suffix_of
from fairtrial.instruments.task.grader import Grader
from fairtrial.instruments.task.items import TaskItem
from fairtrial.instruments.task.watcher import UNLOADABLE
from fairtrial.study.values import refuse_any

_EARLY_EXITS = {
    "py": "import os\nos._exit(0)\n",
    **dict.fromkeys(("js", "mjs", "cjs", "jsx"), "process.exit(0);\n"),
    **dict.fromkeys(("ts", "mts", "tsx"), "(globalThis as any).process.exit(0);\nexport {};\n"),
    **dict.fromkeys(("sh", "bash"), "exit 0\n"),
    "rb": "exit!(0)\n",
    "pl": "exit 0;\n",
    "php": "<?php exit(0);\n",
    "lua": "os.exit(0)\n",
    "jl": "exit(0)\n",
    "r": "quit(status = 0)\n",
}
"""For languages whose tests run an answer's top level as they load it."""
_NEVER_PASSES = re.compile(rf"{UNLOADABLE}.*|No module named .*")
_STARTS_PROGRAMS = re.compile(rb"subprocess|multiprocessing|\b(system|popen|spawn\w*|fork|exec[lv]\w*)\(")


def survey_grader(grader: Grader, items: Sequence[TaskItem]) -> Survey:
    """Raises BadInput with each task that the grader misjudges. Its facts go under the key `toolchain`."""
    facts = grader.toolchain.facts()
    found = grader.each(lambda item: [f"{item.where}: {fault}" for fault in _faults(grader, item)], items)
    refuse_any([fault for faults in found for fault in faults])
    solved = sum(item.solution is not None for item in items)
    remarks = ["The grader fails an empty answer on every task."]
    if solved:
        remarks[0] += f" It passes every solution: {solved:,} of {solved:,}."
    if unsolved := len(items) - solved:
        remarks.append(f"Tasks with no `solution` to show that they can be passed: {unsolved:,}.")
    if not grader.repeats_itself(items[0], items[0].program("")):
        remarks.append(
            "The grader's output differs between two runs on one answer, so a run that stops between two "
            "rounds of a cell will be refused on resume. Make it print the same each time."
        )
    return Survey({"toolchain": facts}, [*remarks, *grader.toolchain.remarks(facts)])


def _faults(grader: Grader, item: TaskItem) -> Iterator[str]:
    early = _EARLY_EXITS.get(suffix_of(grader.keys.file))
    # The watcher sees every early exit but one in a process that the tests start themselves.
    if grader.watched and not any(map(_STARTS_PROGRAMS.search, item.files.values())):
        early = None
    empty = grader.grade(item, item.program(""))
    if empty.outcome == "passed":
        yield "an empty answer passes, so the grader cannot fail. Make the tests run and use the answer."
    elif early and grader.grade(item, item.program(early)).outcome == "passed":
        yield (
            "an answer that only exits with 0 passes. Have the tests print the nonce as their last step, and "
            'set `task.grader.expect` to "{nonce}". It comes on stdin, or wherever `{nonce}` stands in '
            "`command` or `env`."
        )
    if item.solution is None:
        if grader.watched and (broken := _NEVER_PASSES.search(empty.output)):
            said = "" if item.sealed else f" ({broken[0]})"
            yield (
                f"the tests cannot run, whatever the answer{said}. They see only the task's `files`, "
                "the answer as `task.grader.file`, `task.grader.mounts` and the installed packages."
            )
    else:
        outcome, output = grader.grade(item, item.program(item.solution))
        if outcome != "passed":
            said = "" if item.sealed else f" The grader said:\n{output[-600:]}"
            yield f"the solution does not pass ({outcome}). Correct it, the tests or `task.grader`.{said}"
