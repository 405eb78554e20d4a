"""Random programs with control flow and indexing: numpy, the eager run and the model must agree."""

import runpy

import numpy as np
import pytest

from onnxport import script
from tests.kit.data import rng
from tests.script.kit import assert_agrees


class Writer:
    """Writes `f(x, n)` over matrices x and y, a scalar s and Python integers. Values stay whole, so exact."""

    def __init__(self, seed):
        self.random = rng("program", seed)
        self.loops = 0

    def pick(self, *choices):
        choice = choices[self.random.integers(len(choices))]
        return choice() if callable(choice) else choice

    def integer(self):
        return self.pick("k", "k + 1", "2", "-1", "x.shape[0]", "len(y) - k", "k // 2", "int(n)")

    def scalar(self):
        return self.pick(
            "s",
            lambda: f"x[({self.integer()}) % x.shape[0], {self.pick('0', '-1', 'k % 3')}]",
            lambda: f"y[{self.pick('1:', '::-2', ':k', 'k:, 1', '..., -2:', 'x > 0', '-k:1')}].sum()",
            lambda: f"(s + {self.integer()})",
            lambda: f"(s if {self.condition()} else x.max())",
        )

    def matrix(self):
        return self.pick(
            "x[::-1]",
            "y[:, [2, 0, 1]]",
            "x - y[0]",
            "y + x[:, k % 3, None]",
            lambda: f"x * {self.scalar()} % 7",
            lambda: f"y - ({self.integer()}) * 0.5",
        )

    def condition(self):
        return self.pick(
            lambda: f"{self.scalar()} > {self.integer()}",
            lambda: f"{self.integer()} < n",
            "k % 2 == 0",
            lambda: f"-3 <= {self.scalar()} < {self.integer()}",
            lambda: f"({self.condition()} {self.pick('and', 'or')} not {self.pick('k', 's', 'n > 1')})",
        )

    def simple(self):
        return [
            self.pick(
                lambda: f"{self.pick('x', 'y')} = {self.matrix()}",
                lambda: f"s = ({self.scalar()} + 1) % 11",
                lambda: f"k {self.pick('+=', '-=')} 1",
                "x, y = y, x",
            )
        ]

    def block(self, depth, in_loop, may_jump=False):
        lines = [line for _ in range(self.random.integers(1, 4)) for line in self.statement(depth, in_loop)]
        if may_jump and self.random.random() < 0.5:
            lines.append(self.pick("return y, s, k", *["break", "continue"] * in_loop))
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        if depth == 0 or self.random.random() < 0.4:
            return self.simple()
        self.loops += 1
        counter, kind = f"i{self.loops}", self.pick("if", "if", "for", "while")
        if kind == "if":
            lines = [f"if {self.condition()}:", *self.block(depth - 1, in_loop, may_jump=True)]
        elif kind == "for":
            bounds = self.pick("n", "2", "1, x.shape[0]", "n, 0, -2")
            lines = [
                f"for {counter} in range({bounds}):",
                f"    k += {counter}",
                *self.block(depth - 1, True),
            ]
        else:
            lines = [f"{counter} = 0", f"while {counter} < 3 and {self.condition()}:", f"    {counter} += 1"]
            lines += self.block(depth - 1, True)
        if self.random.random() < 0.3:
            lines += ["else:", *self.block(depth - 1, in_loop, may_jump=True)]
        return lines

    def program(self):
        start = ["def f(x, n):", "    y, s, k = x + 1, x[0, 0], 0"]
        return "\n".join([*start, *self.block(3, False), *self.block(2, False), "    return x + y, s, k", ""])


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.long
def test_random_program(seed, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(Writer(seed).program())
    print(path.read_text())
    random = rng("arguments", seed)
    calls = [
        (random.integers(-4, 5, (rows, 3)).astype("float32"), np.array(n))
        for n, rows in enumerate([2, 1, 4, 3])
    ]
    assert_agrees(script(runpy.run_path(str(path))["f"]), *calls)
