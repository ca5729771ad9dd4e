"""Runs in lm-eval's own environment, and scores the token sequences that arrive on stdin."""

import json
import sys
import time

import torch
from lm_eval.models.huggingface import HFLM


def main(folder: str, device: str, dtype: str, threads: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    torch.set_num_threads(int(threads))
    model = HFLM(folder, device=device, dtype=dtype, batch_size=1)
    for line in sys.stdin:
        model.batch_size_per_gpu, pairs = json.loads(line)
        requests = [(("", ""), context, continuation) for context, continuation in pairs]
        start = time.perf_counter()
        try:
            values = [value for value, _ in model._loglikelihood_tokens(requests, disable_tqdm=True)]
        except torch.OutOfMemoryError:
            values = None
        print(json.dumps([time.perf_counter() - start, values]), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
