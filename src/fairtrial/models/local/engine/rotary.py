"""Rotary embeddings whose frequencies change with the length of the sequence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor


def stable_length(model: torch.nn.Module) -> int | None:
    """The longest sequence whose frequencies are those of a short one. None if they never change."""
    return min((limit for _, _, limit in _changing(model)), default=None)


def changes_once(model: torch.nn.Module) -> bool:
    """LongRoPE has one set of frequencies for all long sequences. Dynamic RoPE has one for each length."""
    return {(kind, limit) for _, kind, limit in _changing(model)} == {("longrope", stable_length(model))}


def hold_long(model: torch.nn.Module) -> None:
    """Make a view treat every forward pass as part of a long sequence, whatever came before it."""
    for module, kind, limit in _changing(model):
        if kind == "longrope":
            module.forward = partial(_with_far_position, module.forward, limit)
        else:
            module.register_forward_pre_hook(_forget_longest)


def _with_far_position(
    forward: Any, far: int, x: Tensor, position_ids: Tensor, *rest: Any, **keys: Any
) -> Any:
    padded = torch.nn.functional.pad(position_ids, (0, 1), value=far)
    return tuple(part[..., :-1, :] for part in forward(x, padded, *rest, **keys))


def _forget_longest(module: Any, _: object) -> None:
    """Dynamic RoPE keeps the frequencies of the longest sequence that it has met."""
    for name in list(vars(module)):
        if name.endswith("max_seq_len_cached"):
            setattr(module, name, 0)


def _changing(model: Any) -> Iterator[tuple[Any, str, int]]:
    for module in model.modules():
        if not (hasattr(module, "rope_type") and hasattr(module, "config")):
            continue
        parameters = module.config.rope_parameters
        by_layer = isinstance(module.rope_type, dict)
        for each in [parameters[layer] for layer in module.rope_type] if by_layer else [parameters]:
            if each["rope_type"] == "longrope":
                yield module, "longrope", each["original_max_position_embeddings"]
            elif "dynamic" in each["rope_type"]:
                yield module, "dynamic", module.config.max_position_embeddings
