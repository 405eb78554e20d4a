import numpy as np
import pytest

import onnxport
from tests.kit.data import floats
from tests.kit.tflite import Net, slot

X = floats(2, 3)


def function(name, *constants):
    """A subgraph that applies one operator to its input."""
    net = Net()
    return net.emit(name, net.input(X), *constants)


def handle(net, name="total"):
    return net.op(
        "VAR_HANDLE", to="resource", VarHandle={"sharedName": name, "container": "c" * (name == "fixed")}
    )


def initialised(net):
    start = Net()
    start.op("ASSIGN_VARIABLE", handle(start), X, to=[])
    start.op("ASSIGN_VARIABLE", handle(start, "fixed"), X * 2, to=[])
    net.op("CALL_ONCE", to=[], CallOnce={"initSubgraphIndex": start})
    return net


def accumulate(net, resource, x):
    total = net.op("ADD", net.op("READ_VARIABLE", resource, to="float32"), x)
    net.op("ASSIGN_VARIABLE", resource, total, to=[])
    return total


def test_if():
    net, branches = (
        Net(),
        {"thenSubgraphIndex": function("EXP"), "elseSubgraphIndex": function("RESHAPE", [3, 2])},
    )
    net.emit("IF", net.input(np.array([True])), net.input(X), to="float32", If=branches)
    net.check([np.array([False]), X])


def test_case():
    net, options = Net(), {"branchSubgraphIndices": [function("EXP"), function("NEG"), function("SIN")]}
    net.emit("STABLEHLO_CASE", net.input(np.int32(0)), net.input(X), to="float32", StablehloCase=options)
    net.check(*([np.array(index, "int32"), X] for index in (1, 2, 7, -1)))


def test_composite():
    net, options = (
        Net(),
        {"name": "test.exp", "decompositionSubgraphIndex": function("EXP"), "compositeAttributes": [0]},
    )
    net.emit("STABLEHLO_COMPOSITE", net.input(X), StableHLOComposite=options).check()


def test_while_with_a_growing_tensor():
    net, cond, body = Net(), Net(), Net()
    (count, x), (left, _), (turn, rows) = (
        (g.input(np.int32(3)), g.input(X, dynamic=[0])) for g in (net, cond, body)
    )
    cond.emit("GREATER", left, 0, to="bool")
    body.emit("SUB", turn, 1).emit("CONCATENATION", rows, body.op("SIN", rows), Concatenation={})
    net.emit(
        "WHILE",
        count,
        x,
        to=["int32", "float32"],
        While={"condSubgraphIndex": cond, "bodySubgraphIndex": body},
    )
    net.check([np.array(0, "int32"), X])


def test_assigned_variables_become_state_and_others_constants():
    net = initialised(Net())
    x = net.op("MUL", net.input(X, name="x"), net.op("READ_VARIABLE", handle(net, "fixed"), to="float32"))
    graph = net.out(accumulate(net, handle(net), x)).check(calls=3).model.graph
    assert [value.name for value in graph.input] == ["x", "total"]
    assert graph.output[-1].name == "total.next"
    assert "total" in [value.name for value in graph.initializer]


def test_a_variable_is_assigned_inside_a_loop():
    net, cond, body = initialised(Net()), Net(), Net()
    for graph in (cond, body):
        graph.input(np.int32(0))
        graph.inputs.append(slot("resource"))
    cond.emit("GREATER", cond.inputs[0], 0, to="bool")
    accumulate(body, body.inputs[1], X)
    body.emit("SUB", body.inputs[0], 1).out(body.inputs[1])
    options = {"condSubgraphIndex": cond, "bodySubgraphIndex": body}
    _, resource = net.op(
        "WHILE", net.input(np.int32(2)), handle(net), to=["int32", "resource"], While=options
    )
    net.emit("READ_VARIABLE", resource, to="float32").check(calls=2)


@pytest.mark.parametrize("by_word", [False, True])
def test_hash_tables(by_word):
    words, numbers = np.array(["a", "bé", "c", "a"], object), np.array([5, 2**40, -1, 5])
    keys, values = (words, numbers + np.arange(4)) if by_word else (numbers, words + "!")
    options = {"tableId": 3, "keyDtype": 5 if by_word else 4, "valueDtype": 4 if by_word else 5}
    net, start = Net(), Net()
    start.op(
        "HASHTABLE_IMPORT",
        start.op("HASHTABLE", to=slot("resource", [1]), Hashtable=options),
        keys,
        values,
        to=[],
    )
    net.op("CALL_ONCE", to=[], CallOnce={"initSubgraphIndex": start})
    table = net.op("HASHTABLE", to=slot("resource", [1]), Hashtable=options)
    wanted = net.input(np.array([["a", "?", "bé"]], object) if by_word else np.array([[2**40, 9, 5]]))
    default = np.array([-7]) if by_word else np.array(["none"], object)
    net.emit("HASHTABLE_FIND", table, wanted, default, to="int64" if by_word else "string")
    net.emit("HASHTABLE_SIZE", table, to="int64").check()


def test_a_subgraph_that_calls_itself_is_refused():
    net = Net()
    net.emit(
        "IF",
        net.input(np.array([True])),
        to="float32",
        If={"thenSubgraphIndex": net, "elseSubgraphIndex": net},
    )
    with pytest.raises(onnxport.InvalidModelError, match="calls itself"):
        onnxport.convert(net.build())
