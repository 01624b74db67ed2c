"""Choosing the device and the precision."""

import numpy as np
import torch

from fieldmark.data.base.errors import InputError

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str | None = None) -> torch.device:
    """Give the named device, or else a GPU where there is one."""
    gpu = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if name in (None, "auto"):
        return gpu or torch.device("cpu")
    usable = ["cpu"]
    if gpu:
        usable += [gpu.type, *(f"{gpu.type}:{index}" for index in range(torch.accelerator.device_count()))]
    if name not in usable:
        raise InputError(f"--device {name}: this machine has no such device. Choose from: {', '.join(usable)}.")
    return torch.device(name)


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
