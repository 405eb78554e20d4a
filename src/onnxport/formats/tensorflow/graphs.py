"""A GraphDef, of which only the functions that are reached get read, and are inlined."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeAlias

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.base.limits import check_nodes
from onnxport.formats.protobuf import require_text
from onnxport.formats.tensorflow import schema
from onnxport.formats.tensorflow.dilation import with_dilations
from onnxport.formats.tensorflow.frames import structured
from onnxport.formats.tensorflow.nodes import (
    CALLS,
    COMBINERS,
    Node,
    Region,
    in_order,
    producers,
    read_node,
    tensor_name,
)
from onnxport.formats.tensorflow.operators import signature_of

# Puts what a format stores elsewhere into the nodes of the graph, or of the function with this name.
Completion: TypeAlias = Callable[[Sequence[Node], str | None], None]
_DEEPEST_CALL = 64
_BRANCHING = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
_LOOPING = frozenset({"While", "StatelessWhile"})
_MAY_HAVE_EFFECTS = frozenset({"StatefulPartitionedCall", "If", "Case", "While"})


class _Function(NamedTuple):
    parameters: Sequence[str]
    results: Sequence[str]
    must_run: Sequence[str]
    nodes: Sequence[Node]


class Library:
    def __init__(self, graph: memoryview, complete: Completion):
        self._complete = complete
        self._stored = {
            bytes(name).decode(errors="replace"): function
            for function in schema.select(graph, "Graph", "library", "function")
            for name in islice(schema.select(function, "Function", "signature", "name"), 1)
        }
        self._functions: dict[str, _Function] = {}
        self._sizes: dict[str, int] = {}
        self._inlined = 0

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def _function(self, name: str) -> _Function:
        if name not in self._functions:
            self._functions[name] = _read_function(self._stored[name], self._result_names)
            self._complete(self._functions[name].nodes, name)
        return self._functions[name]

    def _result_names(self, name: str) -> list[str]:
        """Of a function that a node calls by having its name for an operator."""
        if name not in self._stored:
            return []
        header = schema.parse_without(self._stored[name], "Function", "node_def")
        return [argument.name for argument in header.signature.output_arg]

    def _expanded_size(self, name: str, depth: int) -> int:
        """Counted before any is built, since a few functions that each call the next twice make billions."""
        if name not in self._sizes and name in self._stored and depth < _DEEPEST_CALL:
            nodes, self._sizes[name] = self._function(name).nodes, 0  # a recursion is refused where it is met
            callees = (callee for node in nodes for callee in _callees(node))
            self._sizes[name] = len(nodes) + sum(self._expanded_size(callee, depth + 1) for callee in callees)
        return self._sizes.get(name, 0)

    def instantiate(self, name: str, prefix: str, arguments: Sequence[str] | None) -> _Function:
        """A copy whose names start with `prefix`. Any `arguments` take the place of its parameters."""
        if name not in self._stored:
            raise InvalidModelError(f"the function {name!r} is called, but the model does not hold it")
        function = self._function(name)
        self._inlined += len(function.nodes) + 1
        check_nodes(max(self._inlined, self._expanded_size(name, 0)))
        if arguments is not None and len(arguments) != len(function.parameters):
            raise InvalidModelError(f"{name!r} takes {len(function.parameters)} values, not {len(arguments)}")
        bound = {} if arguments is None else dict(zip(function.parameters, arguments, strict=True))

        def renamed(names: Iterable[str]) -> list[str]:
            return [f"^{prefix}{n[1:]}" if n[0] == "^" else bound.get(n) or prefix + n for n in names]

        nodes = [
            Node(
                n.op,
                prefix + n.name,
                renamed(n.inputs),
                renamed(n.outputs),
                n.attrs,
                renamed(n.after),
                renamed(n.marks),
            )
            for n in function.nodes
        ]
        return _Function(
            renamed(function.parameters), renamed(function.results), renamed(function.must_run), nodes
        )


def _callees(node: Node) -> list[str]:
    if node.op not in CALLS and node.op not in _BRANCHING and node.op not in _LOOPING:
        return [node.op]
    named = (node.attrs.get(role) for role in ("f", "cond", "body", "then_branch", "else_branch"))
    return [*filter(None, named), *node.attrs.get("branches", ())]


def _read_function(data: memoryview, result_names: Callable[[str], Sequence[str]]) -> _Function:
    header = schema.parse_without(data, "Function", "node_def")
    nodes = {node.name: node for node in map(read_node, schema.select(data, "Function", "node_def"))}
    parameters = [argument.name for argument in header.signature.input_arg]
    try:
        require_text(*parameters, *(argument.name for argument in header.signature.output_arg))
        require_text(*header.ret.values(), *header.control_ret.values())
    except UnicodeDecodeError as error:  # for the key of a map
        raise InvalidModelError("the model is damaged: a function's result is not named in text") from error
    # A parameter may share its name with a node, but has no `:k`.
    known = set(parameters) - {""}
    arguments_read: dict[str, str] = {}

    def flat(reference: str) -> str:
        """`node:argument:k` as `node:k`."""
        if reference in known:
            return reference
        name, _, rest = reference.partition(":")
        argument, _, index = rest.partition(":")
        if name in nodes and (index or "0").isdecimal():
            node, signature = nodes[name], signature_of(nodes[name].op)
            if signature is None and argument in (names := result_names(node.op)):
                return f"{name}:{names.index(argument)}"
            if signature is None and arguments_read.setdefault(name, argument) != argument:
                # Nothing tells their order, so not even a user's rule may give them.
                node.op = f"{node.op.partition(' ')[0]} with several named results"
            offset = 0 if signature is None else signature.result_offset(argument, node.attrs)
            if offset is not None:
                return f"{name}:{offset + int(index or 0)}"
        raise InvalidModelError(f"function {header.signature.name!r} reads {reference!r}, which it lacks")

    for node in nodes.values():
        node.inputs = list(map(flat, node.inputs))
        node.after = [mark for mark in node.after if mark[1:] in nodes]
    results = [flat(header.ret.get(argument.name, "")) for argument in header.signature.output_arg]
    # Functions from before control results were recorded run all their effects.
    must_run = sorted(header.control_ret.values()) or [
        name for name, node in nodes.items() if node.has_effect or node.op in _MAY_HAVE_EFFECTS
    ]
    return _Function(parameters, results, [f"^{name}" for name in must_run], list(nodes.values()))


class Graph:
    """Nodes by the names of their tensors. Those of a call are `call/node:k`, as TensorFlow inlines them."""

    def __init__(self, nodes: Iterable[Node], library: Library, callers: tuple[str, ...] = ()):
        self._library = library
        self._producers: dict[str, Node] = {}
        self._calls: dict[Node, tuple[str, ...]] = {}  # not yet inlined, with the functions that they are in
        self._callers: dict[Node, tuple[str, ...]] = {}  # the same for branches and loops
        self._add(list(nodes), callers)

    def _add(self, nodes: Sequence[Node], callers: tuple[str, ...]) -> None:
        self._producers.update(producers(nodes))
        for node in nodes:
            if node.op in CALLS or node.op in self._library:
                self._calls[node] = callers
            elif node.op in _BRANCHING or node.op in _LOOPING or node.op in COMBINERS:
                self._callers[node] = callers

    def add(self, *nodes: Node) -> None:
        self._add(nodes, ())

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(self._producers.values()))

    def tensor_names(self) -> Iterator[str]:
        return (name for name in self._producers if not name.startswith("^"))

    def find(self, name: str) -> Node | None:
        """What makes a tensor, which may be one inside a call."""
        while name not in self._producers:
            call = next((call for call in self._calls if name.startswith(f"{call.name}/")), None)
            if call is None:
                return self._with_more_results(name)
            self._inline(call)
        return self._producers[name]

    def _with_more_results(self, tensor: str) -> Node | None:
        """Only its readers tell how many results an unknown operator has."""
        name, _, index = tensor.rpartition(":")
        node = self._producers.get(f"^{name}")
        if node is None or signature_of(node.op) is not None or not index.isdecimal() or len(index) > 4:
            return None
        node.outputs = [f"{name}:{k}" for k in range(int(index) + 1)]
        self._producers.update(producers([node]))
        return node

    def reached(self, roots: Iterable[str], given: Collection[str] = ()) -> list[Node]:
        """The nodes that `roots` need besides the `given` tensors, in order, with calls inlined."""

        def producer(name: str) -> Node | None:
            if name in given:
                return None
            while (node := self._producers.get(name) or self.find(name)) in self._calls:
                self._inline(node)
            if node is None:
                raise InvalidModelError(f"the graph reads {name!r}, which none of its nodes makes")
            return node

        return in_order(roots, producer)

    def region(
        self,
        parameters: Sequence[str],
        results: Sequence[str],
        others: Sequence[str] = (),
        outer: Collection[str] = (),
    ) -> Region:
        """What computes `results` and `others`, with its branches and loops in regions of their own."""
        roots = [*results, *others]
        nodes = [self._with_regions(node) for node in self.reached(roots, {*parameters, *outer})]
        return Region(parameters, results, structured(with_dilations(nodes), roots))

    def _instantiate(
        self, name: str, prefix: str, arguments: Sequence[str] | None, callers: tuple[str, ...]
    ) -> _Function:
        if name in callers or len(callers) >= _DEEPEST_CALL:
            raise UnsupportedError(f"the function {name!r} is recursive, or calls are nested too deeply")
        return self._library.instantiate(name, prefix, arguments)

    def _inline(self, call: Node) -> None:
        """Each result gets a node of its own, so that those which nothing reads cost nothing."""
        callers, prefix = self._calls.pop(call), f"{call.name}/"
        name = call.attrs.get("f", "") if call.op in CALLS else call.op
        function = self._instantiate(name, prefix, call.inputs, callers)
        while any(node.marks[0] in self._producers for node in function.nodes):
            prefix += "_"
            function = self._instantiate(name, prefix, call.inputs, callers)
        # Whatever reads no other node of the function waits for what the call waits for.
        if call.after:
            arguments = set(call.inputs)
            for node in function.nodes:
                if arguments.issuperset(node.inputs):
                    node.after = [*node.after, *call.after]
        self._add(function.nodes, (*callers, name))
        op, done = call.op if call.op in CALLS else "PartitionedCall", [*function.must_run, *call.after]
        ends = [
            Node(op, call.name, [x], [f"{call.name}:{k}"], {}, done) for k, x in enumerate(function.results)
        ]
        if len(ends) < len(call.outputs) and call.op in CALLS:
            raise InvalidModelError(f"{call.name!r} expects more results than {name!r} gives")
        for stale in call.outputs:
            del self._producers[stale]
        finish = Node("NoOp", call.name, [], [], {}, [*done, *function.results], call.marks)
        self._producers.update(producers([*ends, finish]))

    def _with_regions(self, node: Node) -> Node:
        if node not in self._callers:
            return node
        callers, attrs = self._callers[node], node.attrs

        def region(name: str, role: str, arguments: Sequence[str] | None) -> Region:
            function = self._instantiate(name, f"{node.name}/{role}/", arguments, callers)
            graph = Graph(function.nodes, self._library, (*callers, name))
            parameters = function.parameters if arguments is None else []
            return graph.region(parameters, function.results, function.must_run, arguments or ())

        if role := COMBINERS.get(node.op):
            return replace(node, regions=[region(attrs.get(role, ""), role, None)])
        if node.op in _LOOPING:
            return replace(
                node, regions=[region(attrs.get(role, ""), role, None) for role in ("cond", "body")]
            )
        names = attrs.get("branches") or (attrs.get("else_branch", ""), attrs.get("then_branch", ""))
        branches = [region(name, f"branch_{k}", node.inputs[1:]) for k, name in enumerate(names)]
        return replace(node, inputs=node.inputs[:1], after=[*node.inputs[1:], *node.after], regions=branches)


def read_graph(data: memoryview, complete: Completion = lambda nodes, function: None) -> Graph:
    nodes = list(map(read_node, schema.select(data, "Graph", "node")))
    for node in nodes:
        node.inputs = list(map(tensor_name, node.inputs))
    if len({node.name for node in nodes}) < len(nodes):
        raise InvalidModelError("two of the graph's nodes have the same name")
    complete(nodes, None)
    return Graph(nodes, Library(data, complete))
