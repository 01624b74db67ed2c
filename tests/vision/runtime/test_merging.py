from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.models.vision_transformer import Block

from fieldmark.vision.runtime.merging import Merged, merge
from fieldmark.vision.runtime.quantising import _MergingBlocks, _rearrange

# About their mean (0, 0), patch 0 has a cosine of 0.8 with patch 3, and patch 2 the same with patch 1.
PATCHES = torch.tensor([[5.0, 0], [-4, -3], [-5, 0], [4, 3]])
ATTENTION = torch.tensor([0.1, 0.2, 0.6, 0.1])


@pytest.mark.parametrize(
    ("tolerance", "patches", "sizes", "owners"),
    [
        # The costs are 0.4 · 0.2 for patch 0, and 2.4 · 0.2 for patch 2.
        (0.07, PATCHES.tolist(), [1, 1, 1, 1], [0, 1, 2, 3]),
        (0.09, [[-4, -3], [-5, 0], [4.5, 1.5]], [1, 1, 2], [2, 0, 1, 2]),
        (0.49, [[-4.5, -1.5], [4.5, 1.5]], [2, 2], [1, 0, 0, 1]),
    ],
)
def test_the_less_attended_patch_merges_first(tolerance, patches, sizes, owners):
    found, merged = merge(PATCHES, ATTENTION, Merged.unmerged(4), tolerance=tolerance)
    assert (found.tolist(), merged.sizes.tolist(), merged.owners.tolist()) == (patches, sizes, owners)


@given(st.integers(0, 10_000), st.integers(16, 50), st.floats(0, 3))
def test_after_several_rounds_each_patch_is_the_mean_of_its_cells(seed, cells, tolerance):
    generator = torch.Generator().manual_seed(seed)
    patches = grid = torch.randn(cells, 5, generator=generator)
    merged = Merged.unmerged(cells)
    for _ in range(3):
        patches, merged = merge(patches, torch.rand(len(patches), generator=generator), merged, tolerance=tolerance)
    assert merged.owners.bincount().tolist() == merged.sizes.tolist()
    means = torch.stack([grid[merged.owners == number].mean(dim=0) for number in range(len(patches))])
    torch.testing.assert_close(patches, means)


@torch.no_grad()
def test_merging_identical_patches_changes_nothing():
    torch.manual_seed(0)
    blocks = torch.nn.Sequential(*(Block(16, 2, qkv_bias=True, init_values=0.5) for _ in range(6))).eval()
    # Two prefix tokens, then four pairs of twins, then eight patches like no other.
    tokens = torch.randn(1, 14, 16).repeat_interleave(torch.tensor([1] * 2 + [2] * 4 + [1] * 8), dim=1)
    rearranged, lengths = deepcopy(blocks), []
    for block in rearranged:
        _rearrange(block, 2)
    rearranged[-1].mlp.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    torch.testing.assert_close(_MergingBlocks(rearranged, 2)(tokens), blocks(tokens), atol=1e-5, rtol=1e-5)
    assert lengths == [18 - 4]
