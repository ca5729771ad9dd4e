"""Small duels whose every number a test decides."""

import json
import re

from fairtrial.digests import derive_seed
from tests.scripted import write_study

PADDING = " and so it seems to me that this is the right step to take at this point in the session."
LIVE = """
instrument: duel
teacher: {model: teacher}
arms: {king: {model: king}, challenger: {model: challenger}}
control: king
sets: {turns: {file: turns.jsonl}}
"""
OFFLINE = """
instrument: duel
teacher: {model: teacher}
arms: {king: {recorded: duel.json, side: king}, challenger: {model: challenger}}
control: king
sets: {turns: {file: turns.jsonl, references: duel.json}}
"""


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def turn_records(count):
    """Two turns a transcript."""
    return [
        {"turn_id": f"t{n // 2}:{n % 2}", "messages": [{"role": "user", "content": f"turn {n}"}]}
        for n in range(count)
    ]


def study(folder, text=LIVE, turns=8, files=None):
    return write_study(folder, text, {"turns.jsonl": lines(turn_records(turns)), **(files or {})})


def turn_of(request):
    return int(re.search(r"turn (\d+)", request.messages[-1].content)[1])


def reply(thought, command):
    return f"THOUGHT: {thought}\n\n```bash\n{command}\n```"


def speak(arm, request):
    """A thought names its author and its turn. Each reference has a command of its own."""
    tag = f"{arm}-{turn_of(request)}" + (f"-{request.seed}" if arm == "teacher" else "")
    return reply(f"{tag}{PADDING}", f"run_{tag}")


def wobble(*seed):
    return derive_seed(*seed) / 2**31 - 0.5


def by_author(turn, thought, command):
    """The challenger's thoughts lift every action by 0.03 more than the king's, give or take."""
    base = {"king": 0.05, "challenger": 0.08}.get(thought.partition("-")[0], 0.1)
    return base + 0.01 * wobble(turn, thought, command)


def play(script, lift=by_author, generate=speak, shift=lambda turn: 0.0):
    """The teacher gives −0.5 a byte with the empty thought, and `lift` more with any other."""

    def force(arm, request):
        thought = request.before.removeprefix("</think>\nTHOUGHT: ").removesuffix("\n\n")
        turn, command = turn_of(request), request.text.split("\n")[1]
        lifted = lift(turn, thought, command) if thought else 0
        return lifted if not isinstance(lifted, float | int) else _total(lifted + shift(turn), request)

    script.generate, script.force = generate, force


def _total(lift, request):
    return (lift - 0.5) * len(request.text.encode())


def calls(script, kind):
    return [(arm, requests) for arm, requests in script.calls if type(requests[0]).__name__ == kind]


def pair(lift, thought="x" * 100, command="true", gate=0.05):
    return {
        "z_a": thought,
        "y_a": f"```bash\n{command}\n```",
        "lpC_yc_za": lift - 0.5,
        "lpC_yc_e": -0.5,
        "lpC_yc_zc": -0.25,
        "lpC_ya_za": gate - 0.5,
        "lpC_ya_e": -0.5,
    }


def artifact(differences, **challenger):
    """One reference a turn, on which the king gains nothing."""
    ids = [f"t{n}:0" for n in range(len(differences))]
    reference = {"z": "why", "y": "```bash\nls\n```", "lp_own": -0.25, "lp_empty": -0.5}
    return {
        "turn_ids": ids,
        "teacher_refs": {turn: [reference] for turn in ids},
        "king_rows": [{"turn_id": turn, "valid": True, "pairs": [pair(0)]} for turn in ids],
        "challenger_rows": [
            {"turn_id": turn, "valid": True, "pairs": [pair(one, **challenger)]}
            for turn, one in zip(ids, differences, strict=True)
        ],
    }
