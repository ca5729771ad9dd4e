"""Replies, each drawn from its own seeded stream."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fairtrial.errors import Void
from fairtrial.models.local.engine.paths.protocol import ModelPath, Prefix
from fairtrial.models.local.engine.scoring import NOT_FINITE
from fairtrial.models.local.engine.work import Sample


def generate(
    path: ModelPath, prefix: Prefix, samples: Sequence[Sample], ended: Callable[[int, list[int]], bool]
) -> list[list[int]]:
    replies: list[list[int]] = [[] for _ in samples]
    for batch in path.batches(prefix, samples):
        live, logits = batch.members, batch.logits
        # MPS has no float64, so its draws are made on the CPU.
        device = logits.device if logits.is_cuda else torch.device("cpu")
        streams = {index: torch.Generator(device).manual_seed(samples[index].seed) for index in live}
        while True:
            temperatures = [samples[index].temperature for index in live]
            tokens = draw(logits.to(device), temperatures, [streams[index] for index in live])
            rows = []
            for row, (index, token) in enumerate(zip(live, tokens, strict=True)):
                replies[index].append(token)
                if not ended(index, replies[index]) and len(replies[index]) < samples[index].max_tokens:
                    rows.append(row)
            if not rows:
                break
            live = [live[row] for row in rows]
            logits = batch.advance(rows, [tokens[row] for row in rows])
    return replies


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
