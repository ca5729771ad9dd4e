"""Matrix products: the quickest kernel of each device that loses no precision."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.functional import linear

Projection = Callable[[Tensor], Tensor]

PACKED_BYTES = 2 * 2**30
"""Packed weights are a second copy, so only models up to this size in float32 get them."""
FEW_ROWS = 48
"""Up to here a product is bound by reading the weights, and oneDNN's packed layout reads them best."""
WIDENED_ROWS = 2048
"""Rows of a half-precision weight that are in float32 at once."""


@cache
def working_dtype(device: torch.device, dtype: torch.dtype) -> torch.dtype:
    """Without instructions for half precision, a CPU is many times quicker on the same numbers in float32."""
    if device.type != "cpu" or dtype == torch.float32:
        return dtype
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return dtype if native and dtype == torch.bfloat16 else torch.float32


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")


class Projections:
    """Makes the projections of one base and its adapters, which share each packed weight."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._packs = 4 * sum(parameter.numel() for parameter in model.parameters()) <= PACKED_BYTES
        self._packed: dict[int, tuple[Tensor, Tensor]] = {}

    def rewire(self, model: torch.nn.Module, head: torch.nn.Module) -> None:
        """Give a view's linear layers their kernels. Those of `head` answer in float32."""
        wide = set(head.modules())
        for module in model.modules():
            if type(module) is torch.nn.Linear and (module in wide or module.weight.is_cpu):
                dtype = torch.float32 if module in wide else module.weight.dtype
                module.forward = self.of(module.weight, module.bias, dtype)  # type: ignore[assignment]

    def of(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Projection:
        """`x @ weight.T + bias`, rounded to `dtype`."""
        if not weight.is_cpu:
            return partial(_on_gpu, weight, bias, dtype)
        if weight.dtype == dtype and working_dtype(weight.device, dtype) != torch.float32:
            return partial(linear, weight=weight, bias=bias)
        bias = None if bias is None else bias.float()
        if self._packs and _has_onednn() and min(weight.shape) >= 64:
            return partial(self._packed_product, weight, bias, dtype)
        return lambda x: _widened(x, weight, bias).to(dtype)

    def _packed_product(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, x: Tensor) -> Tensor:
        if weight.dtype == torch.float32 and x.numel() > FEW_ROWS * x.shape[-1] and not _onednn_leads():
            return linear(x, weight, bias)
        if weight.data_ptr() not in self._packed:
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.float(), 256)
            self._packed[weight.data_ptr()] = (weight, packed)  # Holding the weight keeps its address unique.
        return _onednn(x.float(), self._packed[weight.data_ptr()][1], bias).to(dtype)


@cache
def _onednn_leads() -> bool:
    """torch's default is MKL, which leaves AVX-512 unused on AMD. On AVX2 it is a little ahead."""
    return _has_onednn() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return product


def _widened(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The product in float32, without a float32 copy of the whole weight."""
    product = _onednn if x.is_cpu and _onednn_leads() else linear
    x = x.float()
    if weight.dtype == torch.float32:
        return product(x, weight, bias)
    result = torch.cat([product(x, rows.float(), None) for rows in weight.split(WIDENED_ROWS)], -1)
    return result if bias is None else result.add_(bias)


def _on_gpu(weight: Tensor, bias: Tensor | None, dtype: torch.dtype, x: Tensor) -> Tensor:
    x = x.to(weight.device, weight.dtype)
    if dtype == weight.dtype:
        return linear(x, weight, bias)
    if not weight.is_cuda or torch.cuda.get_device_capability(weight.device) < (8, 0):
        return _widened(x, weight, bias)
    result = torch.mm(x.flatten(0, -2), weight.T, out_dtype=dtype).unflatten(0, x.shape[:-1])
    return result if bias is None else result.add_(bias)
