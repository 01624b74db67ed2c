import torch

from fieldmark.vision.encoder.patch_choice import distinct_on_subject


def test_a_muzzle_is_kept_before_more_of_the_coat_and_before_the_background():
    coat, muzzle, ear, grass = torch.tensor([[1, 0, 0, 0], [0.8, 0.6, 0, 0], [0.8, 0, 0.6, 0], [0, 0, 0, 1]])
    grid = torch.stack([*[coat] * 6, muzzle, ear, *[grass] * 8])[None]
    kept = distinct_on_subject(grid, grid @ coat).topk(3).indices[0]
    assert torch.equal(grid[0, kept.sort().values], torch.stack([coat, muzzle, ear]))


def test_a_blank_photo_has_finite_ratings():
    assert distinct_on_subject(torch.zeros(1, 4, 3), torch.zeros(1, 4)).isfinite().all()
