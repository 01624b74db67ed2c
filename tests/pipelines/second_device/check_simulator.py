"""The simulated device refuses what a real one does. Otherwise the other checks could not fail."""

import numpy as np
import pytest
import torch
from simulator import DEVICE, NAME

from fieldmark.vision.hardware import pick_device


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda there: there + torch.ones(3), "same device"),
        (lambda there: torch.cat([torch.ones(3), there]), "same device"),
        (lambda there: torch.ones(3)[there.long()], "same device"),
        (lambda there: there.index_select(0, torch.tensor([0])), "same device"),
        (lambda there: torch.nn.Linear(3, 1)(there), "same device"),
        (lambda there: there.numpy(), "to numpy"),
        (np.asarray, "to numpy"),
        (lambda there: there.double(), "no float64"),
        (lambda there: torch.from_numpy(np.ones(3)).to(there.device), "no float64"),
        (lambda there: there.normal_(generator=torch.Generator()), "expected a generator"),
        (lambda there: torch.rand(3, device=there.device, generator=torch.Generator()), "expected a generator"),
    ],
)
def test_it_refuses(mistake, message):
    there = torch.ones(3, device=DEVICE)
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(there)


def test_it_allows_scalars_and_indices_from_the_cpu_and_gives_gradients():
    there = torch.tensor([1.0, 2, 3], device=DEVICE, requires_grad=True)
    (there[torch.tensor([0, 2])] * torch.tensor(2.0)).square().sum().backward()
    assert (there.grad.device, there.grad.tolist()) == (DEVICE, [8, 0, 24])


def test_it_is_the_gpu_that_is_chosen():
    assert pick_device().type == pick_device(f"{NAME}:0").type == NAME
