"""What each figure of a task study means."""

from fairtrial.instruments import comparisons, contexts

_RANGED = "With `_low` and `_high`, its interval."
GLOSSARY = {
    "SET.ARM.n": "Tasks. They are the unit of every interval and test.",
    "SET.ARM.cells": "Tasks times draws.",
    "SET.ARM.solved": "Cells that passed in any round.",
    "SET.ARM.pass_first": f"The share of cells that passed in round 0. {_RANGED}",
    "SET.ARM.pass_final": f"The share of cells that passed in any round. {_RANGED}",
    "SET.ARM.rounds": "The mean number of rounds that a cell took, solved or not.",
    "SET.ARM.round.ROUND.pass_rate": f"The share of cells passed by round `r0`, `r1` and so on. {_RANGED}",
    "SET.ARM.outcome.OUTCOME": (
        "Rounds that ended as `passed`, `failed`, `unfinished` (the code ended the tests early), "
        "`grader_timeout`, `grader_limit` (memory, output or processes), `refusal`, `empty`, `cut` (by the "
        "token limit), `timeout` (of a command's reply) or `overflow` (of the window, by a retry)."
    ),
    "SET.ARM.prompts_sent": "Sendings of a prompt, with those that a failure or a crash left unanswered.",
    "SET.ARM.chars_sent": "Characters in all of those, with each one's context, earlier turns and wrapper.",
    "SET.ARM.words_sent": "The same in words, split at white space.",
    "SET.ARM.chars_unanswered": "The part of `chars_sent` that no reply is recorded for.",
    "SET.ARM.tokens": "All prompt and generated tokens, by the model's own counts; null where it gave none.",
    "SET.ARM.tokens_input": "Prompt tokens that were neither read from a server's cache nor written to it.",
    "SET.ARM.tokens_cached": "Prompt tokens read from a server's cache; null where it never said.",
    "SET.ARM.tokens_cache_write": "Prompt tokens written to a server's cache; null where it never said.",
    "SET.ARM.tokens_output": "Generated tokens.",
    "SET.ARM.money": "Those tokens at the arm's `prices`.",
    "SET.ARM.chars_per_solved": "`chars_sent` over `solved`.",
    "SET.ARM.tokens_per_solved": "`tokens` over `solved`.",
    "SET.ARM.money_per_solved": "`money` over `solved`.",
    "SET.ARM.task.SLUG.pass_first": "The share of one task's draws that passed in round 0.",
    "SET.ARM.task.SLUG.pass_final": "The share of one task's draws that passed in any round.",
    "SET.ARM.group.SLUG.n": "Tasks in a group.",
    "SET.ARM.group.SLUG.pass_first": f"`pass_first` within a group. {_RANGED}",
    "SET.ARM.group.SLUG.pass_final": f"`pass_final` within a group. {_RANGED}",
    **contexts.GLOSSARY,
    **comparisons.GLOSSARY,
    "SET.A_vs_B.first.FIGURE": (
        "The figures above are on `pass_final`; these are the same on `pass_first`. "
        "Their `p_holm` is adjusted over the first-round comparisons, as a family of their own."
    ),
    "SET.A_vs_B.group.SLUG.FIGURE": "The comparison on `pass_final` within a group, with no `p_holm`.",
    "SET.A_vs_B.cost_ratio": (
        "A's cost over B's: in money where both arms have `prices` and neither is a command, else in characters sent. "
        f"Unanswered sendings are left out of every ratio. {_RANGED}"
    ),
    "SET.A_vs_B.chars_ratio": f"The same, always in characters. {_RANGED}",
    "SET.A_vs_B.tokens_ratio": f"The same in tokens. {_RANGED}",
}
