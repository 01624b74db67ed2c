import torch
from hypothesis import given
from hypothesis import strategies as st

from fieldmark.vision.features.bursts import find_scenes
from fieldmark.vision.features.photo_set import PhotoSet


def at(degrees):
    angles = torch.as_tensor(degrees).float().deg2rad()
    return torch.stack([angles.cos(), angles.sin()], dim=1)


def test_a_scene_chains_from_angle_to_angle_within_its_class():
    # A cosine of 0.9 is 26 degrees.
    scenes = find_scenes(at([0, 20, 40, 90, 20]), torch.tensor([0, 0, 0, 0, 2])).tolist()
    assert scenes[0] == scenes[1] == scenes[2]
    assert len(set(scenes)) == 3


def test_a_large_class_of_uniform_photos_is_not_one_scene():
    assert 10 < find_scenes(at(range(200)), torch.zeros(200, dtype=torch.long)).bincount().max() <= 20


@given(st.lists(st.integers(0, 60), min_size=1, max_size=60), st.integers(0, 99))
def test_a_hold_out_splits_a_scene_only_where_its_class_has_no_other(bursts, seed):
    bursts = torch.tensor(bursts)
    photos = PhotoSet(torch.arange(len(bursts)), bursts % 4, bursts, bursts % 12)
    kept, held = photos.hold_out(0.2, torch.Generator().manual_seed(seed))
    for scene in set(kept.scenes.tolist()) & set(held.scenes.tolist()):
        assert set(photos.scenes[photos.labels == scene % 4].tolist()) == {scene}
        assert photos.in_one_scene()[scene % 4]
    assert not set(kept.bursts.tolist()) & set(held.bursts.tolist())
    assert set(held.labels.tolist()) == set((photos.counts() > 1).nonzero()[:, 0].tolist())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), min_size=1, max_size=40), st.integers(0, 99))
def test_a_hold_out_takes_whole_sites_and_leaves_every_class_some(pairs, seed):
    # The last site has every class, so that one can always be spared.
    labels, sites = torch.tensor([*pairs, *((label, 6) for label, _ in pairs)]).T
    rows = torch.arange(len(labels))
    kept, held = PhotoSet(rows, labels, rows, 4 * sites + labels, sites=sites).hold_out(
        0.2, torch.Generator().manual_seed(seed)
    )
    assert len(held) > 0
    assert not {*kept.sites.tolist()} & {*held.sites.tolist()}
    assert {*kept.labels.tolist()} == {*labels.tolist()}
