"""Damaged and hostile modules: each converts or is refused, within 10 seconds and 1 GB."""

import pytest

from tests.kit.capped import attempt, refusal
from tests.kit.data import rng
from tests.kit.jax import SAMPLE_FORMS, as_module, sample
from tests.kit.mutations import mutate

SCALAR = "tensor<f32>"


@pytest.mark.parametrize("form", SAMPLE_FORMS)
def test_mutants(form):
    original, random = sample(form), rng(form)
    assert attempt(original) is None
    assert any([attempt(mutate(original, random)) for _ in range(60)])  # noqa: C419  # every one must run


def calls(depth, times):
    """Functions of which each calls the next."""

    def function(level, body):
        name = f"f{level}" if level else "main"
        return f"func.func @{name}(%x0: {SCALAR}) -> {SCALAR} {{ {body} return %x{times} : {SCALAR} }}\n"

    def chain(level):
        return " ".join(
            f"%x{k + 1} = call @f{level + 1}(%x{k}) : ({SCALAR}) -> {SCALAR}" for k in range(times)
        )

    last = function(depth, f"%x{times} = stablehlo.sine %x0 : {SCALAR}")
    return ("".join(function(level, chain(level)) for level in range(depth)) + last).encode()


def test_too_many_nodes_and_too_deep_nesting():
    assert "over 2,000,000 nodes" in refusal(calls(30, 2))
    assert "nested more than 32 deep" in refusal(calls(40, 1))
    assert "nested more than 32 deep" in refusal(b"module { " * 100)
    assert "nested too deeply" in refusal(b"func.func @main(%x: " + b"tuple<" * 5000)
    assert attempt(calls(30, 1)) is None


def test_a_tuple_that_doubles_at_each_level():
    aliases = "".join(f"!t{k + 1} = tuple<!t{k}, !t{k}>\n" for k in range(60))
    text = f"!t0 = tuple<{SCALAR}>\n{aliases}func.func @main(%x: !t60) {{ return }}"
    assert "a tuple has over" in refusal(text.encode())


def test_a_splat_that_would_fill_the_memory_is_not_written_out():
    huge = "tensor<1000000x1000000xf32>"
    body = f"%c = stablehlo.constant dense<1.0> : {huge}\n%y = stablehlo.sine %c : {huge}"
    assert attempt(as_module(body, gives={"y": huge}).encode()) is None
