"""Seeded inputs. The same arguments always give the same array; `seed` gives another."""

import zlib

import numpy as np

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, -2.5, 1e-10, 100.0, -100.0]


def rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def floats(*shape, low=-3.0, high=3.0, dtype="float32", seed=0):
    return np.asarray(rng(shape, low, high, seed).uniform(low, high, shape), dtype)


def ints(*shape, low=0, high=10, dtype="int64", seed=0):
    return np.asarray(rng(shape, low, high, seed).integers(low, high, shape), dtype)


def bools(*shape, seed=0):
    return np.asarray(ints(*shape, high=2, seed=seed), bool)


def special(dtype="float32"):
    """Zeros of both signs, infinities, NaN, and some tiny and large numbers."""
    return np.array(SPECIAL, dtype)
