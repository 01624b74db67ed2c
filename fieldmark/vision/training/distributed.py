"""The processes that train together: one, or those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fieldmark.data.base.errors import InputError
from fieldmark.data.base.progress import log
from fieldmark.vision.recipe import Recipe


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device  # This process's own.
    rank: int = 0
    size: int = 1
    accelerator: Any = None

    @property
    def is_main(self) -> bool:
        """Tell whether this is the one process that writes files."""
        return self.rank == 0

    def share(self, module: nn.Module) -> nn.Module:
        """Give the module with its gradients averaged over the processes."""
        return self.accelerator.prepare_model(module) if self.accelerator else module

    def total(self, values: Tensor) -> Tensor:
        return self.accelerator.reduce(values.to(self.device), "sum") if self.accelerator else values


@contextmanager
def joining(device: torch.device, recipe: Recipe) -> Iterator[ProcessGroup]:
    size = int(os.environ.get("WORLD_SIZE") or 1)
    if size == 1:
        yield ProcessGroup(device)
        return
    if not recipe.fine_tune:
        raise InputError("A frozen recipe trains in one process. Run it without torchrun, or choose another --recipe.")
    if recipe.schedule.batch_size % size:
        raise InputError(
            f"batch_size={recipe.schedule.batch_size} is shared among {size} processes. Use a multiple of {size}."
        )
    from accelerate import Accelerator, DistributedDataParallelKwargs  # Slow to import.

    # Without cpu=True, processes on a CPU would each train a model of their own, and say nothing.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision="no", kwargs_handlers=[sharing])
    if accelerator.num_processes != size:
        raise InputError(f"WORLD_SIZE is {size}, but the processes did not meet. Start them with torchrun.")
    log.info("Training in %d processes.", accelerator.num_processes)
    own = device if device.type == "cpu" else accelerator.device
    yield ProcessGroup(own, accelerator.process_index, size, accelerator)
    accelerator.wait_for_everyone()
    accelerator.state.destroy_process_group()
