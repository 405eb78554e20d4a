"""Damage of the kinds that finds a reader's faults."""

import re

EXTREMES = [
    b"\0",
    b"\xff",
    b"\x7f",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff",
    b"\0\0\0\x80",
    b"\xff" * 9 + b"\1",
]
NUMBERS = [b"0", b"-1", b"7", b"65536", b"2147483647", b"1000000000000", b"1e99", b"null", b"[]", b'""']


def mutate(data, random):
    """A few changes: flipped bits, extreme bytes, other numbers in text, and moved or missing spans."""
    data = bytearray(data)
    for _ in range(random.integers(1, 4)):
        at, length = int(random.integers(len(data) + 1)), int(random.integers(1, 32))
        kind = random.integers(6)
        if kind < 2 and (number := re.compile(rb"-?\d+").search(data, at)) and data.isascii():
            data[number.start() : number.end()] = NUMBERS[random.integers(len(NUMBERS))]
        elif kind < 3:
            data[at : at + 1] = [byte ^ 1 << int(random.integers(8)) for byte in data[at : at + 1]]
        elif kind == 3:
            extreme = EXTREMES[random.integers(len(EXTREMES))]
            data[at : at + len(extreme)] = extreme
        elif kind == 4:
            span = data[int(random.integers(len(data) + 1)) :][:length]
            data[at : at + len(span)] = span
        elif random.random() < 0.3:
            del data[at : at + length]
    return bytes(data)
