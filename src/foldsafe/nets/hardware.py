"""Where networks train, and at what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from foldsafe.core.errors import InputError, OutOfMemory, unknown


def training_device(light: bool = False) -> torch.device:
    """CUDA or Apple's MPS where present. `FOLDSAFE_DEVICE` names one instead.

    A light network, which a CPU trains in seconds, is not worth the risk of MPS's gaps.
    """
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    devices = [name for name, there in present.items() if there]
    name = os.environ.get("FOLDSAFE_DEVICE") or ("cpu" if light and devices[0] == "mps" else devices[0])
    if name not in devices:
        raise InputError(f"FOLDSAFE_DEVICE cannot be used here. {unknown('device', name, devices)}")
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Without instructions for it bfloat16 is emulated, and several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def training_setup() -> str:
    """Such as "cpu bfloat16". Networks trained on different setups differ in their last digits."""
    device = training_device()
    return f"{device.type} {'bfloat16' if has_fast_bfloat16(device) else 'float32'}"


@contextmanager
def within_memory(device: torch.device) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # only CUDA's allocator has an error type of its own
        if not any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator")):
            raise
        remedy = "add --jobs 1" if device.type == "cpu" else "set FOLDSAFE_DEVICE=cpu"
        raise OutOfMemory(
            f"Training ran out of {device.type.upper()} memory.\n"
            f"Close other programs or {remedy}, and the same command resumes. Or lower `batch` in the recipe."
        ) from error
