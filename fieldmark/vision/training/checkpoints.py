"""A fine-tuning run's folder: its last and its best checkpoint, and a log that TensorBoard reads."""

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fieldmark.data.base.errors import InputError, for_caller, listing
from fieldmark.data.base.files import replacing
from fieldmark.data.base.progress import log
from fieldmark.data.base.tensor_file import FileFormat
from fieldmark.vision.hardware import explaining_full_memory
from fieldmark.vision.model import arrays_of, restore
from fieldmark.vision.training.loop import Loop

FORMAT = FileFormat("fieldmark-checkpoint", version=1, made_by="train")
LAST, BEST = "last.safetensors", "best.safetensors"
_LONGEST_WAIT = 600  # Seconds.
# On a GPU, writing a large model can take as long as an epoch does.
_TRAINING_PER_WRITING = 20


class Checkpointer:
    def __init__(self, folder: Path, loop: Loop, identity: Mapping[str, Any]) -> None:
        """`identity` is all that a resumed run must share with the one that it carries on."""
        self.folder, self.loop, self.identity = folder, loop, dict(identity)
        self.best_accuracy = -1.0
        self._best: dict[str, Any] = {}
        self._is_best_saved = True
        self._saved_at, self._saving_took = time.monotonic(), 0.0
        self._writer: Any = None

    def open(self, *, resume: bool) -> None:
        if resume and (self.folder / LAST).exists():
            self._resume()
        elif resume:
            log.warning("%s: has no checkpoint, so training starts from the beginning.", self.folder)
        elif (self.folder / LAST).exists():
            advice = for_caller("To carry on from it, stop now and add --resume.")
            log.warning("%s: will be replaced. %s", self.folder / LAST, advice)
        if self.loop.processes.is_main:
            from tensorboardX import SummaryWriter  # Only fine-tuning needs it.

            self.folder.mkdir(parents=True, exist_ok=True)
            self._writer = SummaryWriter(str(self.folder), purge_step=self.loop.step + 1)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def log_scalars(self, figures: Mapping[str, float]) -> None:
        if self._writer:
            for name, value in figures.items():
                self._writer.add_scalar(name.replace(":", "/"), value, self.loop.step)
            self._writer.flush()

    def keep_if_best(self, accuracy: float) -> None:
        if accuracy >= self.best_accuracy:
            self.best_accuracy, self._is_best_saved = accuracy, False
            self._best = {name: array.copy() for name, array in arrays_of(self.loop.objective).items()}

    def save_if_due(self) -> None:
        loop, began = self.loop, time.monotonic()
        waited, ends_epoch = began - self._saved_at, loop.step % loop.per_epoch == 0
        is_cheap = waited >= _TRAINING_PER_WRITING * self._saving_took
        if loop.step == loop.steps or (ends_epoch and is_cheap) or waited > _LONGEST_WAIT:
            self._save()
            self._saved_at, self._saving_took = time.monotonic(), time.monotonic() - began

    def _save(self) -> None:
        """The best checkpoint goes first, so that a run resumed from the last one finds it."""
        if not self._is_best_saved:
            self._write(BEST, self._best, {"accuracy": self.best_accuracy})
            self._is_best_saved = True
        loop, weights = self.loop, arrays_of(self.loop.objective)
        state = loop.optimiser.state_dict()["state"]
        moments = {f"optimiser/{n}/{key}": t.cpu().numpy() for n, each in state.items() for key, t in each.items()}
        self._write(LAST, weights | moments, {"curves": loop.curves, "scaler": loop.scaler.state_dict()})

    def return_to_best(self) -> None:
        if self._best:
            restore(self.loop.objective, self._best)

    def _write(self, name: str, arrays: dict[str, Any], header: dict[str, Any]) -> None:
        if self.loop.processes.is_main:
            with replacing(self.folder / name) as file:
                file.write(FORMAT.to_bytes(arrays, {"identity": self.identity, "step": self.loop.step, **header}))

    def _resume(self) -> None:
        loop = self.loop
        with FORMAT.reading(self.folder / LAST) as (arrays, header), explaining_full_memory():
            if changed := [key for key, value in self.identity.items() if header["identity"].get(key) != value]:
                raise InputError(
                    f"{self.folder}: was trained with other {listing(changed)}. Repeat the first command with "
                    "--resume, or leave that out to start again."
                )
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for name in [name for name in arrays if name.startswith("optimiser/")]:
                _, number, key = name.split("/")
                weights = [each for group in loop.optimiser.param_groups for each in group["params"]][int(number)]
                moment = torch.from_numpy(arrays.pop(name))
                # A fused step walks through memory, so a moment must be laid out as its weights are.
                state[int(number)][key] = torch.empty_like(weights).copy_(moment) if moment.ndim else moment
            restore(loop.objective, arrays)
            loop.optimiser.load_state_dict(loop.optimiser.state_dict() | {"state": state})
            if header["scaler"]:
                loop.scaler.load_state_dict(header["scaler"])
            loop.step, loop.curves = header["step"], header["curves"]
        if (self.folder / BEST).exists():
            with FORMAT.reading(self.folder / BEST) as (arrays, header):
                if header["identity"] == self.identity:
                    self.best_accuracy, self._best = header["accuracy"], arrays
        log.info("Resuming at step %d of %d.", loop.step, loop.steps)
