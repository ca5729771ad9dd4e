"""Makes a toolchain's output repeatable, and short enough to send."""

import re
from collections.abc import Mapping

_TIME_UNIT = r" ?(?:[nµum]?s|secs?|seconds?|milliseconds?)\b"
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r(?=\n)|\x00")
_UNREPEATABLE = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\b0x[0-9a-fA-F]{9,16}\b|(?<= at )0x[0-9a-fA-F]{6,}\b", "<address>"),
        (
            r"/tmp/(?:pytest-of-[^/\s]+/pytest-\d+|(?:\.?tmp|go-build|rustc|cc)[\w.]{6,}|[\w-]+-\w{6}\b)",
            "<scratch>",
        ),
        (
            rf"(?:(?<=\bin )|(?<=\btook )|(?<=\bafter )|(?<=[(\[]))(?:\d+m ?)?\d+(?:\.\d+)?{_TIME_UNIT}",
            "<time>",
        ),
        (
            rf"(?im)^(\W{{0,8}}(?:time|duration|elapsed|ok\s+\S+|FAIL\s+\S+):?\s+)\d+(?:\.\d+)?{_TIME_UNIT}",
            r"\1<time>",
        ),
        (rf"(?<![\w.'\"])\d+\.\d+{_TIME_UNIT}(?!['\"])", "<time>"),
        (r"(?<=<time>) \(\d+:\d\d:\d\d\)", ""),
        (r"(duration_ms:? |Start at +)[\d.:]+", r"\1<time>"),
        (r"(\(node:|\bpid[ =:]+|thread '[^'\n]{1,200}' \(| id=')\d+", r"\1<id>"),
        # pytest centres its last line in a rule, whose length therefore gives the duration away.
        (r"(?m)^=+ (.{0,200}<time>) =+$", r"=== \1 ==="),
    ]
]


def repeatable(output: str, stand_ins: Mapping[str, str]) -> str:
    """`stand_ins` gives what to write for each text of this run or this machine, such as a path."""
    output = _CONTROL.sub("", output)
    if stand_ins:
        longest_first = "|".join(map(_whole, sorted(stand_ins, key=len, reverse=True)))
        output = re.sub(longest_first, lambda found: stand_ins[found[0]], output)
    for pattern, replacement in _UNREPEATABLE:
        output = pattern.sub(replacement, output)
    return output.strip()


def _whole(text: str) -> str:
    """The home `/root` is no part of `tree/root` or `/roots`."""
    if not text.startswith("/"):
        return re.escape(text)
    return rf"(?<![a-z0-9_.]){re.escape(text)}" + ("" if text.endswith("/") else r"(?![\w-])")


def cut(output: str, chars: int) -> str:
    """Both ends are kept: a compiler's first error matters most, and so does a traceback's last line."""
    if len(output) <= chars:
        return output
    gap = "\n[...]\n"
    head = (chars - len(gap)) // 2
    return output[:head] + gap + output[len(output) - (chars - len(gap) - head) :]
