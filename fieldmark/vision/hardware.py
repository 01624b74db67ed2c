"""Choosing the device and the precision, and getting by when a GPU cannot be used."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log

Result = TypeVar("Result")

CPU = torch.device("cpu")
# CUDA's libraries and Apple's MPS raise a plain RuntimeError.
_FULL = re.compile("out of memory|_ALLOC_FAILED", re.IGNORECASE)
_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class DeviceFull(InputError):
    """A GPU has too little free memory."""


def pick_device(name: str | None = None) -> torch.device:
    """Give the named device, or else a GPU where there is one that works. A full one raises DeviceFull."""
    gpu = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if name in (None, "auto"):
        if gpu and (failure := _failure_on(gpu)):
            log.warning("Using the CPU, because the GPU cannot be used (%s).", failure)
            return CPU
        return gpu or CPU
    usable = ["cpu"]
    if gpu:
        usable += [gpu.type, *(f"{gpu.type}:{index}" for index in range(torch.accelerator.device_count()))]
    if name not in usable:
        raise InputError(f"--device {name}: this machine has no such device. Choose from: {', '.join(usable)}.")
    if failure := _failure_on(torch.device(name)):
        raise InputError(f"--device {name}: cannot be used ({failure}). Install a torch that supports it, or use cpu.")
    return torch.device(name)


def _failure_on(device: torch.device) -> str:
    """torch calls a GPU available even if it is too old for this build's kernels, so one is run."""
    try:
        with explaining_full_memory():
            (torch.ones(2, 2, device=device) @ torch.ones(2, device=device)).sum().item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return ""


@contextmanager
def explaining_full_memory(advice: str = "Free it, or pass --device cpu.") -> Iterator[None]:
    """Turn a full GPU's error into advice, in a block or in a whole function."""
    try:
        yield
    except (RuntimeError, DeviceFull) as error:
        if isinstance(error, torch.OutOfMemoryError | DeviceFull) or _FULL.search(str(error)):
            raise DeviceFull(f"The GPU's memory is full. {advice}") from error
        raise


def on_any_device(name: str | None, work: Callable[[torch.device], Result]) -> Result:
    """Do the work on the named device. A GPU that nobody asked for gives way to the CPU when it is full."""
    device = None
    try:
        with explaining_full_memory():
            device = pick_device(name)
            return work(device)
    except DeviceFull:
        if name not in (None, "auto") or device == CPU:
            raise
    log.warning("Using the CPU, because the GPU's memory is full.")
    return work(CPU)


def pick_precision(device: torch.device, setting: str = "auto") -> torch.dtype:
    """Use 16 bits only where the hardware computes in them: emulated bf16 is several times slower than fp32."""
    if setting in _PRECISIONS:
        return _PRECISIONS[setting]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def computing_in(precision: torch.dtype, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, precision if precision != torch.float32 else None, precision != torch.float32)


def send(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Copy an array to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)
