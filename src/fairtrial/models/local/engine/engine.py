"""One base model in memory, with any number of adapters."""

import os
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from fairtrial.errors import Stopped, Void
from fairtrial.models.local.engine import rotary, sampling, scoring
from fairtrial.models.local.engine.adapters import Adapted, adapt
from fairtrial.models.local.engine.loading import load_base, out_of_memory
from fairtrial.models.local.engine.network import Network
from fairtrial.models.local.engine.paths.plain import PlainPath
from fairtrial.models.local.engine.paths.protocol import ModelPath, Prefix
from fairtrial.models.local.engine.projections import Projections
from fairtrial.models.local.engine.selection import select_path
from fairtrial.models.local.engine.sizes import Sizes
from fairtrial.models.local.engine.work import Read, Sample

KEPT_PREFIXES = 8
KEPT_PREFIX_TOKENS = 32_768
"""Beyond either limit the prefix used longest ago is dropped, though never the one in use."""
RESIDENT_SHARE = 0.95


@dataclass(frozen=True)
class Variant:
    """The base with one adapter, or with none."""

    path: ModelPath
    long_path: ModelPath | None
    """For sequences past the length at which the model's rotary frequencies change."""
    receipt: dict[str, Any]


class Engine:
    """The bits of an answer depend on the call's arguments and the adapter, and never on an earlier call."""

    def __init__(
        self, folder: Path, *, device: str | None, dtype: str | None, threads: int | None, remote_code: bool
    ) -> None:
        _configure(threads)
        before = _gpu_bytes()
        with _stopping("loading the model"):
            self._base = load_base(folder, device, dtype, remote_code)
        self._growth = _gpu_bytes() - before
        self._devices = sorted({parameter.device for parameter in self._base.parameters()}, key=str)
        self._sizes = Sizes.fitting(self._base, self._base.config.get_text_config().vocab_size)
        self._stable_length = rotary.stable_length(self._base)
        self._projections = Projections(self._base)
        self._variants: dict[Path | None, Variant] = {}
        self._active: Variant | None = None
        self._prefixes: OrderedDict[tuple[ModelPath, tuple[int, ...]], Prefix] = OrderedDict()

    def use(self, adapter: Path | None) -> dict[str, Any]:
        """Make exactly this adapter, or none, the one that answers. Gives the receipt."""
        self._active = None  # If this adapter is refused, the one before must not answer in its name.
        if adapter not in self._variants:
            with _stopping("preparing the model"):
                self._variants[adapter] = self._prepare(adapt(self._base, adapter))
        self._active = self._variants[adapter]
        return dict(self._active.receipt)

    def score(self, reads: Sequence[Read], shared_tokens: int) -> list[list[float]]:
        """Each continuation's summed log-probability. All contexts start with the same `shared_tokens`."""
        variant = self._variant()
        if not all(continuation for read in reads for continuation in read.continuations):
            raise ValueError("a continuation is empty")
        shared = self._shared([read.context for read in reads], shared_tokens)
        self._need_known([ids for read in reads for ids in (read.context, *read.continuations)])
        short = [
            Read(
                read.context, [ids for ids in read.continuations if not self._is_long(read.context, len(ids))]
            )
            for read in reads
        ]
        with _stopping("scoring"), torch.inference_mode():
            quick = scoring.score(variant.path, self._prefix(variant.path, shared, short), short)
            if variant.long_path is None:
                return quick
            return [self._mend(variant.long_path, *pair) for pair in zip(reads, quick, strict=True)]

    def generate(
        self,
        prompts: Sequence[Sample],
        shared_tokens: int,
        end_ids: Collection[int],
        done: Callable[[int, list[int]], bool],
    ) -> list[list[int]]:
        """Each reply's tokens, with the end token if one came. `done(index, reply)` may end one early."""
        variant = self._variant()
        shared = self._shared([prompt.ids for prompt in prompts], shared_tokens)
        self._need_known([prompt.ids for prompt in prompts])
        replies: list[list[int]] = [[] for _ in prompts]

        def draw(path: ModelPath | None, long: bool) -> None:
            indices = [
                index
                for index, prompt in enumerate(prompts)
                if prompt.max_tokens > 0 and self._is_long(prompt.ids, prompt.max_tokens) == long
            ]
            if path and indices:
                drawn = sampling.generate(
                    path,
                    self._prefix(path, () if long else shared, [Read((), [()])]),
                    [prompts[index] for index in indices],
                    lambda place, reply: reply[-1] in end_ids or done(indices[place], reply),
                )
                for index, reply in zip(indices, drawn, strict=True):
                    replies[index] = reply

        with _stopping("generating"), torch.inference_mode():
            draw(variant.path, False)
            draw(variant.long_path, True)
        return replies

    def totals(self) -> dict[str, Any]:
        """Over all adapters. The check of each path is not counted."""
        paths = [path for each in self._variants.values() for path in (each.path, each.long_path) if path]
        totals = {"tokens_computed": sum(path.network.tokens_computed for path in paths)}
        if cards := [device for device in self._devices if device.type == "cuda"]:
            totals["peak_gpu_bytes"] = sum(map(torch.cuda.max_memory_allocated, cards))
        return totals

    def _prepare(self, adapted: Adapted) -> Variant:
        path, agreement = select_path(adapted, self._projections, self._sizes)
        long_path = None
        if self._stable_length is not None:
            long_path = PlainPath(Network(adapted.whole, self._projections), self._sizes)
            rotary.forget_lengths(long_path.network.model)
            agreement += f"; plain past {self._stable_length} tokens, where the rotary frequencies change"
        training = sum(module.training for module in path.network.model.modules())
        checks = [
            _check("evaluation mode", not training, f"{training} modules are in training mode"),
            _check("adapter tensors", True, adapted.detail),
            _check("path against a plain pass", True, agreement),
        ]
        if self._devices[0].type != "cpu":
            weights = sum(parameter.nbytes for parameter in self._base.parameters())
            detail = f"grew by {self._growth} bytes for {weights} bytes of parameters"
            checks.append(_check("GPU memory growth", self._growth >= RESIDENT_SHARE * weights, detail))
        receipt = {
            "class": type(self._base).__name__,
            "dtype": str(self._base.dtype).removeprefix("torch."),
            "device": ",".join(map(str, self._devices)),
            "threads": torch.get_num_threads(),
            "path": path.name,
            "chunk": self._sizes.chunk,
            "checks": checks,
        }
        return Variant(path, long_path, receipt)

    def _variant(self) -> Variant:
        if self._active is None:
            raise ValueError("no adapter is in use: call `use` first, with None for the base")
        return self._active

    def _is_long(self, context: Sequence[int], more: int) -> bool:
        return self._stable_length is not None and len(context) + more - 1 > self._stable_length

    def _mend(self, path: ModelPath, read: Read, quick: list[float]) -> list[float]:
        rest = iter(quick)
        return [
            scoring.score(path, path.prefill(()), [Read(read.context, [ids])])[0][0]
            if self._is_long(read.context, len(ids))
            else next(rest)
            for ids in read.continuations
        ]

    def _need_known(self, sequences: list[Sequence[int]]) -> None:
        size = self._base.config.get_text_config().vocab_size
        if (largest := max(map(max, sequences), default=0)) >= size:
            raise Void(f"The tokenizer gave the id {largest}, but the model has only {size} tokens.")

    def _shared(self, contexts: list[Sequence[int]], length: int) -> tuple[int, ...]:
        heads = {tuple(context[:length]) for context in contexts}
        if not all(contexts) or len(heads) > 1 or any(len(head) < length for head in heads):
            raise ValueError(f"a prompt is empty, or the prompts do not share their first {length} tokens")
        return heads.pop() if heads else ()

    def _prefix(self, path: ModelPath, ids: tuple[int, ...], reads: list[Read]) -> Prefix:
        if not ids or not any(read.continuations for read in reads):
            return path.prefill(())
        key = (path, ids)
        prefix = self._prefixes.pop(key, None)
        while self._prefixes and (
            len(self._prefixes) >= KEPT_PREFIXES
            or len(ids) + sum(len(kept) for _, kept in self._prefixes) > KEPT_PREFIX_TOKENS
        ):
            self._prefixes.popitem(last=False)
        self._prefixes[key] = prefix or path.prefill(ids)
        return self._prefixes[key]


def _configure(threads: int | None) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else torch.get_num_threads()
    torch.set_num_threads(threads or min(allowed, torch.get_num_threads()))
    torch.backends.cudnn.allow_tf32 = False
    # cuDNN builds a plan for each new shape, and no two chunks have the same shape.
    torch.backends.cuda.enable_cudnn_sdp(False)


def _gpu_bytes() -> int:
    if torch.backends.mps.is_available():
        return int(torch.mps.current_allocated_memory())
    return sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count())))


def _check(name: str, passed: bool, detail: str) -> dict[str, Any]:
    if not passed:
        raise Void(f"The check of {name} failed: {detail}.")
    return {"name": name, "passed": passed, "detail": detail}


@contextmanager
def _stopping(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not out_of_memory(error):
            raise
        raise Stopped(
            f"Memory ran out while {doing}. No row is lost: free some memory and run again. If it recurs, "
            "amend the study with a smaller `dtype`, shorter prompts, or `device: auto` over more cards."
        ) from None
