"""Branches, loops and scans."""

import numpy as np
import pytest

from tests.kit.compare import op_counts
from tests.kit.data import floats, ints
from tests.kit.jax import check, check_text, jnp, lax


def test_branches():
    def functions(x, index):
        branches = [jnp.sin, jnp.negative, lambda y: y - x[0], jnp.tanh, jnp.square]
        return [lax.cond(x[0] > 0, lambda: x, lambda: x * 2), lax.switch(index, branches, x)]

    check(
        functions,
        floats(6),
        np.array(0, "int32"),
        more=[[-floats(6), np.array(k, "int32")] for k in (-1, 1, 2, 3, 9)],
    )


@pytest.mark.parametrize("index", [-1, 0, 1, 3])
def test_an_index_out_of_range_takes_the_last_branch(index):
    branches = ", ".join(f"{{ stablehlo.return %{name} : tensor<2xf32> }}" for name in "bcd")
    body = f'%y = "stablehlo.case"(%a) ({branches}) : (tensor<i32>) -> tensor<2xf32>'
    arrays = [floats(2, seed=seed) for seed in range(3)]
    check_text(
        body,
        np.array(index, "int32"),
        *arrays,
        gives={"y": "tensor<2xf32>"},
        given={"extremes": [-(2**31), *arrays]},
    )


def test_loops():
    def functions(x, count):
        z = lax.complex(x, x)
        turned = lax.fori_loop(1, count, lambda k, z: z * 1j + k, z)
        steps, y = lax.while_loop(lambda c: c[0] < 5, lambda c: (c[0] + 2, c[1] * 2 + x), (0, x))
        return [turned.imag, steps, y]

    check(
        functions,
        floats(2, 3),
        np.array(4, "int32"),
        shapes=["n, _", None],
        more=[[floats(1, 3), np.array(-2, "int32")]],
    )


@pytest.mark.parametrize("shapes", [None, ["time, batch, _", "batch, _"], ["time + 1, _, _", None]])
def test_a_scan_stacks_its_rows_without_copying(shapes):
    def functions(frames, state):
        def step(h, x):
            return jnp.tanh(h + x), (h * x, x.sum())

        return [lax.scan(step, state, frames), lax.scan(step, state, frames, reverse=True)]

    counts = op_counts(check(functions, floats(4, 2, 3), floats(2, 3), shapes=shapes).model)
    assert (counts["Loop"], counts["ScatterND"], counts["Less"]) == (2, 0, 0)


def test_a_loop_that_reads_the_rows_that_it_wrote():
    def functions(x):
        def write(k, rows, place=lambda k: k):
            return lax.dynamic_update_index_in_dim(rows, x[k] + 1, place(k), 0)

        return [
            lax.fori_loop(
                0, 4, lambda k, rows: lax.dynamic_update_index_in_dim(rows, rows[k - 1] * 2, k, 0), x
            ),
            lax.fori_loop(0, 3, write, x),
            lax.fori_loop(1, 4, write, x),
            lax.fori_loop(0, 4, lambda k, rows: write(k, rows, lambda k: k + 1), x),
            lax.fori_loop(0, 4, lambda k, rows: lax.dynamic_update_slice(rows, x[:1, :2], (k, 0)), x),
            lax.fori_loop(0, 4, write, x),
        ]

    check(functions, floats(4, 3), skip=True)


def test_chlo_s_scan():
    rows, row = "tensor<2x6xi32>", "tensor<2xi32>"
    body = f"""
    %y:2 = chlo.scan(%a) inits(%b) dimension=1 attributes {{is_reverse = true}} {{
    ^bb0(%x: {row}, %state: {row}):
        %next = stablehlo.subtract %x, %state : {row}
        stablehlo.return %state, %next : {row}, {row}
    }} : ({rows}, {row}) -> ({rows}, {row})
    """
    check_text(body, ints(2, 6, dtype="int32"), ints(2, dtype="int32"), gives={"y#0": rows, "y#1": row})
