"""Batches of triples laid out in blocks that share a relation, and so one projection matrix."""

from collections.abc import Iterator

import numpy as np

PADDING = -1


def relation_blocks(
    relations: np.ndarray, *, batch_size: int, block_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield every triple's index once, in (blocks, width) arrays whose rows each hold one relation.

    Blocks of similar length go together, so rare relations need little PADDING.
    """
    shuffled = rng.permutation(len(relations))
    order = shuffled[np.argsort(relations[shuffled], kind="stable")]
    counts = np.bincount(relations)
    pieces = -(-counts // block_size)
    owner = np.repeat(np.arange(len(counts)), pieces)
    piece = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    begin, end = (counts[owner] * edge // pieces[owner] for edge in (piece, piece + 1))
    starts, lengths = (np.cumsum(counts) - counts)[owner] + begin, end - begin

    # The noise mixes the relations among blocks of nearly the same length.
    longest_first = np.argsort(-lengths * rng.uniform(0.85, 1, len(lengths)))
    per_batch = max(1, batch_size // block_size)
    for first in rng.permutation(np.arange(0, len(lengths), per_batch)):
        blocks = longest_first[first : first + per_batch]
        offsets = np.arange(lengths[blocks].max())
        positions = np.minimum(starts[blocks, None] + offsets, len(order) - 1)
        yield np.where(offsets < lengths[blocks, None], order[positions], PADDING)
