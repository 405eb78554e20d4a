"""Synthetic pictures of the ten digits, drawn as on a seven-segment display."""

import numpy as np

SIZE = 16
# The ends of each segment, as (row, column) in a box of 2 by 1.
SEGMENTS = np.array(
    [
        [(0, 0), (0, 1)],
        [(0, 1), (1, 1)],
        [(1, 1), (2, 1)],
        [(2, 0), (2, 1)],
        [(1, 0), (2, 0)],
        [(0, 0), (1, 0)],
        [(1, 0), (1, 1)],
    ]
)
LIT = ["012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356"]


def draw(digit, random):
    """One picture, at a random place, size and slant, with noise."""
    scale, slant = random.uniform([4, 4], [5.5, 7]), random.uniform(-0.25, 0.25)
    ends = (SEGMENTS[list(map(int, LIT[digit]))] - (1, 0.5)) * scale @ [[1, slant], [0, 1]]
    ends += (SIZE - 1) / 2 + random.uniform(-1.5, 1.5, 2)
    points = np.linspace(ends[:, 0], ends[:, 1], 12).reshape(-1, 2)
    distances = np.linalg.norm(np.stack(np.indices((SIZE, SIZE)), -1)[:, :, None] - points, axis=-1)
    return np.exp(-(distances.min(-1) ** 2)) + random.normal(0, 0.1, (SIZE, SIZE))


def dataset(count, seed=0):
    """Pictures of shape [count, 16, 16, 1], and the digit in each."""
    random = np.random.default_rng(seed)
    labels = random.integers(10, size=count)
    return np.float32([draw(label, random) for label in labels])[..., None], labels
