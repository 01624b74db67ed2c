"""A recipe's training step against the same network in plain eager fp32, and a check of this machine's device.

Weights are random and photos generated, so it needs no download. It exits with 1 if the device's outputs or
gradients differ from the CPU's.
"""

import argparse
import statistics
import sys
import tempfile
import time
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from measuring import hardware
from PIL import Image

from fieldmark.data.base.settings import override
from fieldmark.vision.encoder.encoder import Encoder
from fieldmark.vision.features.photo_set import PhotoSet
from fieldmark.vision.hardware import pick_device
from fieldmark.vision.head.head import Head
from fieldmark.vision.recipe import read_recipe
from fieldmark.vision.record import HeadSpec
from fieldmark.vision.runtime.onnx_export import blank_pixels
from fieldmark.vision.streams.projection_stream import ProjectionStream
from fieldmark.vision.training.augmentation import TrainingPhoto, augmented_batches
from fieldmark.vision.training.fine_tune import speed_up
from fieldmark.vision.training.loop import Loop
from fieldmark.vision.training.objective import Objective

CLASSES, WARM_UP = 200, 2
RECIPES = ("dfl-vgg16", "dfl-vgg16-2scale", "dfl-resnet50", "tcnn", "accurate")


def network(recipe):
    torch.manual_seed(0)
    encoder = Encoder.pretrained(recipe)
    width, settings = encoder(blank_pixels(encoder, 1)).vectors.shape[1], recipe.head
    shape = width, encoder.patch_widths, CLASSES, CLASSES, settings.filters_per_class, settings.streams
    head = Head(HeadSpec(*shape, {"transr": 120, "word2vec": 120}, plain=settings.layers == "plain"))
    head.prototypes.counts += 1
    for weights in head.parameters():
        torch.nn.init.normal_(weights, std=0.01)
    for projection in head.stream(ProjectionStream).by_space:
        projection.class_vectors = F.normalize(torch.randn(CLASSES, 120), dim=1)
    return head, encoder.requires_grad_(True)


def batches(recipe, photo, steps, device):
    plan = torch.arange(steps * recipe.schedule.batch_size).view(steps, -1)
    photos = PhotoSet(plan.flatten() * 0, plan.flatten() % CLASSES, plan.flatten(), plan.flatten())
    return photos, augmented_batches(
        [TrainingPhoto(photo, subject=(0.2, 0.2, 0.8, 0.8))], photos, plan, plan, recipe, device
    )


def seconds_a_step(recipe, photo, device, steps, *, plain):
    """Time steps, the loading of their photos included."""
    head, encoder = (part.to(device) for part in network(recipe))
    objective = Objective(head, recipe, encoder)
    photos, stream = batches(recipe, photo, WARM_UP + steps, device)
    loop, times = Loop(objective.train(), photos, torch.Generator()), [time.perf_counter()]
    if plain:
        objective.encoder.to(memory_format=torch.contiguous_format)
    else:
        speed_up(objective)
    for batch in stream:
        if plain:  # Channels first, and autograd's own gradient for the max pool.
            batch = batch._replace(inputs=batch.inputs.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1))
            with patch(
                "fieldmark.vision.streams.filter_bank.global_max_pool", lambda p, f: (p @ f.T).max(dim=1).values
            ):
                losses = loop.advance(objective, batch)
        else:
            losses = loop.advance(objective, batch)
        float(next(iter(losses.values())))  # Waits for the device.
        times.append(time.perf_counter())
    return statistics.median(np.diff(times)[WARM_UP:])


def agreement(recipe, photo, device):
    """Give the cosines between the CPU's fp32 results and the device's: for the vectors, and for the gradients."""
    recipe = override(recipe, {"batch_size": 2})
    found, (head, encoder) = [], network(recipe)
    for where, chosen in ((torch.device("cpu"), override(recipe, {"precision": "fp32"})), (device, recipe)):
        objective = Objective(deepcopy(head).to(where), chosen, deepcopy(encoder).to(where)).eval()
        batch, vectors = next(batches(chosen, photo, 1, where)[1]), []
        inlet = objective.head.stream(ProjectionStream).inlet
        inlet.register_forward_pre_hook(lambda _, given, to=vectors: to.append(given[0]))
        objective.total(objective(batch)).backward()
        gradients = [weights.grad.flatten() for weights in objective.parameters() if weights.grad is not None]
        found.append([vectors[0].detach().flatten().cpu(), torch.cat(gradients).cpu()])
    return [float(torch.cosine_similarity(a.double(), b.double(), dim=0)) for a, b in zip(*found, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=RECIPES)
    parser.add_argument("--device")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    device, agrees = pick_device(given.device), True
    changes = {"backbone_weights": "random", "learning_rate": 1e-6} | dict(s.split("=", 1) for s in given.set)
    print(f"{hardware()}; on {device}")
    with tempfile.TemporaryDirectory() as work:
        photo = Path(work) / "photo.jpg"
        Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype="u1")).resize((500, 375)).save(
            photo
        )
        for name in given.recipes:
            recipe = read_recipe(name, changes)
            vectors, gradients = agreement(recipe, photo, device)
            agrees &= vectors > 0.99 and gradients > 0.9
            plain = seconds_a_step(override(recipe, {"precision": "fp32"}), photo, device, given.steps, plain=True)
            if device.type == "cuda":
                torch.cuda.reset_peak_memory_stats(device)
            ours = seconds_a_step(recipe, photo, device, given.steps, plain=False)
            memory = f"; peak {torch.cuda.max_memory_allocated(device) / 1e9:.1f} GB" if device.type == "cuda" else ""
            print(
                f"{name}, {recipe.schedule.batch_size} photos a step: plain {plain:.3f} s, fieldmark {ours:.3f} s, "
                f"{plain / ours:.2f} times{memory}; cosine with fp32 on the CPU: vectors {vectors:.4f}, "
                f"gradients {gradients:.4f}",
                flush=True,
            )
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
