"""lm-evaluation-harness, in a process of its own, at its best batch size."""

import json
import math
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.setting import Setting
from fairtrial.models.local.engine.work import Read

SEARCH_SECONDS = 2.0
"""How long each batch size is tried for, unless one batch takes longer."""


@dataclass(frozen=True)
class Pace:
    batch: int
    seconds_per_read: float

    def sample(self, count: int, seconds: float) -> list[int]:
        """All the reads if they fit in the time, else whole batches of evenly spaced ones."""
        fitting = int(min(count, seconds / self.seconds_per_read))
        size = min(count, fitting if fitting == count else max(1, fitting // self.batch) * self.batch)
        return [(2 * step + 1) * count // (2 * size) for step in range(size)]


def tokens_fed(reads: Sequence[Read]) -> int:
    """lm-eval feeds every read whole, once for all its letters. Its time follows this count."""
    return sum(len(read.context) + len(read.continuations[0]) - 1 for read in reads)


class Rival:
    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        self._process, self._log = process, log

    def score(self, reads: Sequence[Read], batch: int) -> tuple[float, list[list[float]]]:
        """Infinite seconds if memory ran out."""
        assert self._process.stdin and self._process.stdout
        pairs = [(read.context, ids) for read in reads for ids in read.continuations]
        print(json.dumps([batch, pairs]), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"lm-eval ended:\n{self._log.read_text()[-2000:]}")
        seconds, values = json.loads(line)
        if values is None:
            return math.inf, []
        flat = iter(values)
        return seconds, [[next(flat) for _ in read.continuations] for read in reads]

    def best_pace(self, reads: Sequence[Read], limit: float) -> Pace:
        """Doubles the batch until two in a row gain nothing, or one batch would pass the time limit."""
        best = Pace(1, self.score(reads[:1], 1)[0])
        batch = 1 if best.seconds_per_read < SEARCH_SECONDS else 2
        while batch < 2 * len(reads) and batch <= 4 * best.batch and batch * best.seconds_per_read <= limit:
            sample = [
                reads[index]
                for index in Pace(batch, best.seconds_per_read).sample(len(reads), SEARCH_SECONDS)
            ]
            seconds = self.score(sample, batch)[0]
            if seconds < SEARCH_SECONDS:  # The first call at a new shape also chooses kernels.
                seconds = min(seconds, self.score(sample, batch)[0])
            best = min(best, Pace(batch, seconds / len(sample)), key=lambda pace: pace.seconds_per_read)
            batch *= 2
        return best


@contextmanager
def rival(setting: Setting, dtype: str) -> Iterator[Rival]:
    script, log = Path(__file__).with_name("lm_eval_side.py"), setting.scratch / "lm-eval.log"
    # Without -P, this folder's modules would hide any package of the same name.
    command = [setting.lm_eval_python, "-P", script, setting.model, setting.device, dtype, setting.threads]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": setting.environment()}
    with log.open("w") as errors, subprocess.Popen(map(str, command), stderr=errors, **pipes) as process:
        started = Rival(process, log)
        started.score([Read(list(range(16)), [[1]])], 1)
        yield started
