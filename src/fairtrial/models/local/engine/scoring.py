"""Log-probabilities of continuations."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

import torch

from fairtrial.errors import Void
from fairtrial.models.local.engine.paths.protocol import ModelPath, Prefix
from fairtrial.models.local.engine.trie import ROOT, Trie
from fairtrial.models.local.engine.work import Read

NOT_FINITE = (
    "The model gave a value that is not finite (NaN or infinity). Its weights may be damaged, "
    "or they overflow in this `dtype`: try bfloat16 or float32."
)


def score(path: ModelPath, prefix: Prefix, reads: Sequence[Read]) -> list[list[float]]:
    shared = len(prefix.ids)
    # A continuation's last token is predicted and never fed, so all the letters of a read share one sequence.
    sequences: list[list[int]] = []
    numbers: list[list[int]] = []
    for read in reads:
        fed: dict[tuple[int, ...], int] = {}
        heads = [tuple(continuation[:-1]) for continuation in read.continuations]
        numbers.append([len(sequences) + fed.setdefault(head, len(fed)) for head in heads])
        sequences += ([*read.context, *head] for head in fed)
    trie = Trie(sequences, shared)
    steps = [
        [
            list(zip(trie.ways[number][len(read.context) - shared :], continuation, strict=True))
            for number, continuation in zip(own, read.continuations, strict=True)
        ]
        for read, own in zip(reads, numbers, strict=True)
    ]
    found = _logprobs(path, prefix, trie, {step for read in steps for way in read for step in way})
    return [[math.fsum(found[step] for step in way) for way in read] for read in steps]


def _logprobs(
    path: ModelPath, prefix: Prefix, trie: Trie, steps: set[tuple[int, int]]
) -> dict[tuple[int, int], float]:
    """For each (node, token): the log-probability of that token after that node."""
    tokens: dict[int, list[int]] = defaultdict(list)
    for node, token in sorted(steps):
        tokens[node].append(token)
    at_root = [([ROOT], prefix.logits)] if prefix.logits is not None and ROOT in tokens else []
    found: dict[tuple[int, int], float] = {}
    for nodes, logits in chain(at_root, path.read(prefix, trie, [node for node in tokens if node != ROOT])):
        pairs = [(row, token) for row, node in enumerate(nodes) for token in tokens[node]]
        rows, columns = torch.tensor(pairs, device=logits.device).T
        values = logits.log_softmax(-1, dtype=torch.float32)[rows, columns].tolist()
        if not all(map(math.isfinite, values)):
            raise Void(NOT_FINITE)
        found.update(zip([(nodes[row], token) for row, token in pairs], values, strict=True))
    return found
