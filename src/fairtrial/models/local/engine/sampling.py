"""Replies, each drawn from its own seeded stream."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fairtrial.errors import Void
from fairtrial.models.local.engine.paths.protocol import ModelPath, Prefix
from fairtrial.models.local.engine.scoring import NOT_FINITE
from fairtrial.models.local.engine.work import Sample


class Reply:
    """A sample as it grows."""

    def __init__(self, sample: Sample, index: int, ended: Callable[[int, list[int]], bool]) -> None:
        self.sample = sample
        self.ids = list(sample.ids)
        self.tokens: list[int] = []
        self.over = sample.max_tokens < 1
        self._ended = partial(ended, index)
        self._stream: torch.Generator | None = None

    def stream(self, device: torch.device) -> torch.Generator:
        self._stream = self._stream or torch.Generator(device).manual_seed(self.sample.seed)
        return self._stream

    def add(self, token: int) -> None:
        self.ids.append(token)
        self.tokens.append(token)
        self.over = self._ended(self.tokens) or len(self.tokens) == self.sample.max_tokens


def extend(path: ModelPath, prefix: Prefix, replies: Sequence[Reply], limit: int | None) -> None:
    """Draw until each reply is over, or is longer than `limit` with its prompt."""
    for batch in path.batches(prefix, [replace(reply.sample, ids=tuple(reply.ids)) for reply in replies]):
        live, logits = [replies[member] for member in batch.members], batch.logits
        # MPS has no float64, so its draws are made on the CPU.
        device = logits.device if logits.is_cuda else torch.device("cpu")
        while live:
            temperatures = [reply.sample.temperature for reply in live]
            tokens = draw(logits.to(device), temperatures, [reply.stream(device) for reply in live])
            for reply, token in zip(live, tokens, strict=True):
                reply.add(token)
            rows = [
                row for row, r in enumerate(live) if not r.over and (limit is None or len(r.ids) <= limit)
            ]
            live = [live[row] for row in rows]
            if live:
                logits = batch.advance(rows, [tokens[row] for row in rows])


def draw(logits: Tensor, temperatures: Sequence[float], streams: Sequence[torch.Generator]) -> list[int]:
    """The Gumbel-max trick, over the whole vocabulary. Rounding in the logits seldom changes its winner."""
    if not logits.amax(-1).isfinite().all():
        raise Void(NOT_FINITE)
    noise = torch.full(logits.shape, 0.5, dtype=torch.float64, device=logits.device)
    for row, temperature, stream in zip(noise, temperatures, streams, strict=True):
        if temperature:
            row.uniform_(2**-60, 1, generator=stream)
    noise.log_().neg_().log_().mul_(noise.new_tensor(temperatures)[:, None])
    tokens: list[int] = noise.sub_(logits).argmin(-1).tolist()
    return tokens
