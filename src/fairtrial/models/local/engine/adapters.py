"""Puts one PEFT adapter on a view of the base, so that no adapter can touch the base or another adapter."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from fairtrial.errors import Void
from fairtrial.models.local.engine.loading import cause, view_of
from fairtrial.models.local.engine.machine import out_of_memory

NAME = "default"


@dataclass(frozen=True)
class Adapted:
    whole: torch.nn.Module
    """The model as PEFT runs it."""
    layers: PreTrainedModel | None
    """The transformers model inside, if the adapter lives in its layers alone and adds no tokens."""
    detail: str


def adapt(base: PreTrainedModel, folder: Path | None) -> Adapted:
    view = view_of(base)
    if folder is None:
        return Adapted(view, view, "no adapter")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _load(view, folder)
    except Exception as error:  # a wrong shape, a missing module and a torn file each have their own kind
        if isinstance(error, Void) or out_of_memory(error):
            raise
        raise _refusal(cause(error, folder)) from error


def _load(view: PreTrainedModel, folder: Path) -> Adapted:
    import peft  # It takes a second, which a study without adapters need not pay.

    if not any((folder / name).is_file() for name in ("adapter_model.safetensors", "adapter_model.bin")):
        raise _refusal("its folder has no adapter_model.safetensors")
    config = peft.PeftConfig.from_pretrained(str(folder), local_files_only=True)
    config.inference_mode = True
    trained_on = str(config.base_model_name_or_path or "")
    model = peft.PeftModelForCausalLM(view, config, NAME)
    offered: list[str] = []
    hook = model.register_load_state_dict_pre_hook(lambda *call: offered.extend(_unshare(model, call[1])))
    report = model.load_adapter(
        str(folder),
        NAME,
        torch_device="cpu",
        key_mapping=None
        if config.is_prompt_learning
        else getattr(view, "_checkpoint_conversion_mapping", {}),
        local_files_only=True,
    )
    hook.remove()
    # Virtual tokens are loaded in a step of their own, which raises if they are absent.
    stray = [key for key in report.unexpected_keys if not (config.is_prompt_learning and "prompt_" in key)]
    missing = [] if config.is_prompt_learning else report.missing_keys
    if stray:
        raise _refusal(f"{len(stray)} of its tensors match nothing in the model, such as {min(stray)}")
    if missing:
        raise _refusal(f"{len(missing)} tensors that its config calls for are absent, such as {min(missing)}")
    if not offered:
        raise _refusal("it holds no tensors")
    model.eval().requires_grad_(False)
    detail = f"all {len(offered)} tensors landed by name and shape"
    if trained_on:
        # A folder is named by its last part alone, which keeps paths out of the evidence.
        is_hub_id = trained_on.count("/") <= 1 and trained_on[0].isalnum() and "\\" not in trained_on
        last = trained_on.replace("\\", "/").rstrip("/").rpartition("/")[2]
        detail += f"; its config names the base {trained_on if is_hub_id else last}"
    reads_whole_prompt = config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None)
    return Adapted(model, None if reads_whole_prompt else view, detail)


def _unshare(model: torch.nn.Module, incoming: dict[str, Any]) -> list[str]:
    """An adapter may overwrite biases or embeddings in place, so each tensor it names gets its own memory."""
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name in incoming:
            tensor.data = tensor.data.clone()
    return list(incoming)


def _refusal(why: str) -> Void:
    return Void(f"The adapter does not fit the model: {why}. Check that it was trained on this base.")
