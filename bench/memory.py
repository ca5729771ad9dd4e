"""The peak memory of scoring a duel turn whose transcript has 7,000 tokens."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from bench.setting import Setting, print_table
from bench.workloads import duel_requests, framer_of, reads_of


def measure(setting: Setting) -> None:
    # A fresh process, which on Linux does not inherit this one's peak if a small server forks it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        print_table(f"One long duel turn, {setting.dtypes[0]}", [pool.submit(_score, setting).result()])


def _score(setting: Setting) -> dict[str, str]:
    reads, engine = (
        reads_of(framer_of(setting.model), duel_requests(0, 7000)),
        setting.engine(setting.dtypes[0]),
    )
    engine.score(reads, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    totals = engine.totals()
    row = {
        "transcript": f"{len(reads[0].context):,} tokens",
        "texts scored": str(len(reads)),
        "tokens computed": f"{totals['tokens_computed']:,}",
        "peak memory": f"{peak / 1e9:.2f} GB",
    }
    return row | (
        {"on the GPU": f"{totals['peak_gpu_bytes'] / 1e9:.2f} GB"} if "peak_gpu_bytes" in totals else {}
    )
