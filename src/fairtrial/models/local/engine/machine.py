"""Settings of the process that the engine runs in, and its memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import transformers

from fairtrial.errors import Stopped

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def configure(threads: int) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = False
    # cuDNN builds a plan for each new shape, and no two chunks have the same shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each layer's temporaries go back to the kernel, and the next layer faults them in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def gpu_bytes() -> int:
    if torch.backends.mps.is_available():
        return int(torch.mps.current_allocated_memory())
    return sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count())))


def out_of_memory(error: BaseException) -> bool:
    """CUDA has a class for it. The allocators of the CPU and MPS, cuBLAS and mmap only have words."""
    words = ("out of memory", "can't allocate memory", "cannot allocate memory", "alloc_failed", "bad_alloc")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError | OSError) and any(word in str(error).lower() for word in words)
    )


@contextmanager
def stop_if_out_of_memory(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not out_of_memory(error):
            raise
        raise Stopped(
            f"Memory ran out while {doing}. No row is lost: free some memory and run again. If it recurs, "
            "amend the study with a smaller `dtype`, shorter prompts, or `device: auto` over more cards."
        ) from None
