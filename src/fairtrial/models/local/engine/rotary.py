"""Rotary embeddings that change with the length of the sequence."""

from typing import Any

import torch


def stable_length(model: torch.nn.Module) -> int | None:
    """The longest sequence whose frequencies are those of a short one. None if they never change."""
    limits = []
    for _, kind, parameters, config in _embeddings(model):
        if kind == "longrope":
            limits.append(parameters["original_max_position_embeddings"])
        elif "dynamic" in kind:
            limits.append(config.max_position_embeddings)
    return min(limits, default=None)


def forget_lengths(model: torch.nn.Module) -> None:
    """Dynamic RoPE keeps the frequencies of the longest sequence so far. Have it start afresh each time."""

    def reset(module: Any, _: object) -> None:
        for name in list(vars(module)):
            if name.endswith("max_seq_len_cached"):
                setattr(module, name, 0)

    for module, kind, _, _ in _embeddings(model):
        if "dynamic" in kind:
            module.register_forward_pre_hook(reset)


def _embeddings(model: torch.nn.Module) -> list[tuple[Any, str, dict[str, Any], Any]]:
    found = []
    for module in model.modules():
        kinds, config = getattr(module, "rope_type", None), getattr(module, "config", None)
        if config is not None and isinstance(kinds, str):
            found.append((module, kinds, config.rope_parameters, config))
        elif config is not None and isinstance(kinds, dict):
            found += [(module, kind, config.rope_parameters[layer], config) for layer, kind in kinds.items()]
    return found
