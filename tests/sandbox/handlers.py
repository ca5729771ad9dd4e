"""The far side of the worker's tests."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from fairtrial import errors
from fairtrial.models.requests import Chosen, Message
from fairtrial.sandbox.serve import serve


def shout(message: Message):
    return Message(message.role, message.content.upper())


def fail(name: str):
    raise getattr(errors, name, KeyError)("first", "second")


def die(words: str):
    print(words, file=sys.stderr)
    os._exit(7)


def scribble():
    for number in [int(path.name) for path in Path("/proc/self/fd").iterdir()]:
        with contextlib.suppress(OSError):
            os.write(number, b'["forged",null,[]]\n' * 300)


def noisy(text: str):
    """It goes on scribbling while the answer is sent."""

    def go_on():
        for _ in range(50):
            scribble()

    print("forged")
    scribble()
    threading.Thread(target=go_on, daemon=True).start()
    return text


def fork(text: str):
    os.fork()
    return text


def linger(nap: str):
    subprocess.Popen(["sleep", nap], start_new_session=True)
    time.sleep(float(nap))


if __name__ == "__main__":
    serve(
        {
            **{handler.__name__: handler for handler in (shout, fail, die, noisy, fork, linger)},
            "value": lambda word: [Chosen("null", [None, float(word)])],
            "hold": lambda megabytes: len(b"x" * (megabytes << 20)),
            "cpus": lambda _: sorted(os.sched_getaffinity(0)),
        }
    )
