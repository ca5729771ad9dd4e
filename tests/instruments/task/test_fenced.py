import random

import pytest

from fairtrial.instruments.task.fenced import code_in


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("```python\na\n```\nor\n```Python3\nb\n```\nRun:\n```sh\nc\n```", "b\n"),
        ("```\na\n```\n```text\nb\n```", "b\n"),
        ("    return 1\n", "    return 1\n"),
        ("1. So:\n   ```py title=x\n   if a:\n       b\n   ```\n", "if a:\n    b\n"),
        ("````python\ns = '''\n```\n'''\n````", "s = '''\n```\n'''\n"),
        ("~~~python\r\na\r\n~~~\r\n", "a\n"),
        ("```python\nold\n```\n```python\nnew", "new\n"),
        ("```\na\n```\nDone.\n```\n", "a\n"),
        ("```x``` is inline\n```\na\n```", "a\n"),
        ("```python\ns = 'a\u2028b'\n```", "s = 'a\u2028b'\n"),
        ('```python\ndef f():\n    """\n    ```\n    """\n```', 'def f():\n    """\n    ```\n    """\n'),
        ("```python\n```", ""),
    ],
)
def test_the_code_of_a_reply(reply, code):
    assert code_in(reply, "solution.py") == code


def test_the_language_follows_the_file():
    reply = "```typescript\nts\n```\n```c++\ncpp\n```\n```json\nlast\n```"
    assert [code_in(reply, file) for file in ("a.ts", "src/a.cpp", "a.rs")] == ["ts\n", "cpp\n", "last\n"]


def test_any_code_comes_back_from_its_fence():
    chance = random.Random(1)
    for _ in range(300):
        code = "".join(chance.choices(["a", " ", "\n", "```", "~~~", "\t", "é"], k=20)) + "\n"
        fence = "`" * 61
        assert code_in(f"Here:\n{fence}python\n{code}{fence}\nBye", "s.py") == code
