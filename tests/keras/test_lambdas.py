"""Lambdas that are plain enough to be read from their bytecode."""

import base64
import marshal

import numpy as np
import pytest

from onnxport.formats.keras.bytecode import Term, argument, term_of
from tests.kit.data import floats
from tests.kit.keras import check, every_file

FORMULA = lambda x: (1 - x[:, 1:, ::2] / 255.0) ** 2 * -x[..., :1, 0, None] + (x * x)[:, :1, :2]  # noqa: E731
# The same, marshalled by each of these Pythons.
SAVED = {
    "2.7": (
        "YwEAAAABAAAABwAAAEMAAABzdAAAAGQBAHwAAGQAAGQAAIUCAGQBAGQAAIUCAGQAAGQAAGQCAIUDAGYDABlkAwAVGGQCABN8"
        "AABkBABkAABkAQCFAgBkBQBkAABmBAAZCxR8AAB8AAAUZAAAZAAAhQIAZAAAZAEAhQIAZAAAZAIAhQIAZgMAGRdTKAYAAABO"
        "aQEAAABpAgAAAGcAAAAAAOBvQC5pAAAAACgBAAAAdAQAAABOb25lKAEAAAB0AQAAAHgoAAAAACgAAAAAcwgAAAA8c3RyaW5n"
        "PnQIAAAAPGxhbWJkYT4CAAAAdAAAAAA="
    ),
    "3.6": (
        "4wEAAAAAAAAAAQAAAAcAAABDAAAAc1wAAABkAXwAZABkAIUCZAFkAIUCZABkAGQChQNmAxkAZAMbABgAZAITAHwAZARkAGQB"
        "hQJkBWQAZgQZAAsAFAB8AHwAFABkAGQAhQJkAGQBhQJkAGQChQJmAxkAFwBTACkGTukBAAAA6QIAAADnAAAAAADgb0Au6QAA"
        "AACpACkB2gF4cgUAAAByBQAAANoIPHN0cmluZz7aCDxsYW1iZGE+AgAAAHMAAAAA"
    ),
    "3.8": (
        "4wEAAAAAAAAAAAAAAAEAAAAHAAAAQwAAAHNcAAAAZAF8AGQAZACFAmQBZACFAmQAZABkAoUDZgMZAGQDGwAYAGQCEwB8AGQE"
        "ZABkAYUCZAVkAGYEGQALABQAfAB8ABQAZABkAIUCZABkAYUCZABkAoUCZgMZABcAUwApBk7pAQAAAOkCAAAA5wAAAAAA4G9A"
        "LukAAAAAqQApAdoBeHIFAAAAcgUAAADaCDxzdHJpbmc+2gg8bGFtYmRhPgIAAADzAAAAAA=="
    ),
    "3.10": (
        "4wEAAAAAAAAAAAAAAAEAAAAHAAAAQwAAAHNcAAAAZAF8AGQAZACFAmQBZACFAmQAZABkAoUDZgMZAGQDGwAYAGQCEwB8AGQE"
        "ZABkAYUCZAVkAGYEGQALABQAfAB8ABQAZABkAIUCZABkAYUCZABkAoUCZgMZABcAUwApBk7pAQAAAOkCAAAA5wAAAAAA4G9A"
        "LukAAAAAqQApAdoBeHIFAAAAcgUAAADaCDxzdHJpbmc+2gg8bGFtYmRhPgIAAABzAgAAAFwA"
    ),
    "3.12": (
        "4wEAAAAAAAAAAAAAAAcAAAADAAAA83AAAACXAGQBfABkAGQAhQJkAWQAhQJkAGQAZAKFA2YDGQAAAGQDegsAAHoKAABkAnoI"
        "AAB8AGQEZABkAYUCZAVkAGYEGQAAAAsAegUAAHwAfAB6BQAAZABkAIUCZABkAYUCZABkAoUCZgMZAAAAegAAAFMAKQZO6QEA"
        "AADpAgAAAOcAAAAAAOBvQC7pAAAAAKkAKQHaAXhzAQAAACD6CDxzdHJpbmc++gg8bGFtYmRhPnIJAAAAAgAAAHNhAAAAgACI"
        "UZARkjGQYZFimSOYQZgjkDqRHaAV0REm0Q0mqDHRDCywAbAjsHK4AbByuDG4ZNAyQtEwQ9AvQ9EMQ8BxyDHBdcph0FFT0FJT"
        "0FFT0FVX0FZX0FVXyGnRRljRDFiAAPMAAAAA"
    ),
    "3.13": (
        "4wEAAAAAAAAAAAAAAAcAAAADAAAA824AAACVAFMBVQBTAFMAMgJTAVMAMgJTAFMAUwIyAzQDBQAAAFMDLQsAAC0KAABTAi0I"
        "AABVAFMEUwBTATICUwVTADQEBQAAACoALQUAAFgALQUAAFMAUwAyAlMAUwEyAlMAUwIyAjQDBQAAAC0AAAAkACkGTukBAAAA"
        "6QIAAADnAAAAAADgb0Au6QAAAACpACkB2gF4cwEAAAAg2gg8c3RyaW5nPtoIPGxhbWJkYT5yCQAAAAIAAABzXQAAAIAAiFGQ"
        "EZIxkGGRYpkjmEGYI5A6kR2gFdERJtENJqgx0QwssAGwI7ByuAGwcrgxuGTQMkLRMEPQL0PRDEPAccF1ymHQUVPQUlPQUVPQ"
        "VVfQVlfQVVfIadFGWNIMWPMAAAAA"
    ),
}


def saved(function):
    return [base64.b64encode(marshal.dumps(function.__code__)).decode(), None, None]


@every_file
def test_arithmetic_and_slices(version, suffix):
    def build(keras, x, y):
        plain = keras.layers.Lambda
        return plain(FORMULA)(x), plain(lambda pair: pair[0] - pair[1] * 2)([x, y]), plain(lambda z: z)(y)

    check(version, build, floats(2, 3, 4), floats(2, 3, 4, seed=1), suffix=suffix, edges=suffix == "h5")


@pytest.mark.parametrize("python", SAVED)
def test_every_python_gives_the_same_term(python):
    assert term_of(SAVED[python]) == term_of(saved(FORMULA)) is not None


def test_old_keras_saves_the_bytes_as_text():
    head = "\xe3" + "".join(chr(count) + "\0\0\0" for count in (1, 0, 1, 2, 67))
    code = "s\x08\0\0\0|\0\0d\x01\0\x1bS)\x02N\xe9\xff\0\0\0"  # as Python 3.5 has it
    assert term_of([head + code, None, None]) == Term("truediv", (argument(), 255))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.abs(x),
        lambda x: x.T,
        lambda x, y: x + y,
        lambda x: x % 2,
        lambda x: x[x],
        lambda x: 3,
        lambda x: x * "a",
    ],
)
def test_anything_else_is_left_alone(function):
    assert term_of(saved(function)) is None


def test_damaged_code_is_left_alone():
    whole = base64.b64decode(SAVED["3.8"])
    for size in range(len(whole) // 3):
        assert term_of(base64.b64encode(whole[:size]).decode()) is None
