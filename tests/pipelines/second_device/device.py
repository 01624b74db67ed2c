"""The device under test: the simulator or, with FIELDMARK_TEST_GPU=1, this machine's CUDA GPU."""

import os
from collections import Counter

import torch

IS_REAL = bool(os.environ.get("FIELDMARK_TEST_GPU"))

if IS_REAL:
    NAME = "cuda"
    torch.backends.cudnn.allow_tf32 = False  # Its convolutions would keep 10 bits, and differ from the CPU's.
else:
    from simulator import NAME, state

__all__ = ["IS_REAL", "NAME", "activity"]


def activity():
    """Count what has run on the device. CUDA tells only how often its memory was asked for."""
    if IS_REAL:
        return Counter(allocation=torch.cuda.memory_stats().get("allocation.all.allocated", 0))
    return state.operations.copy()
