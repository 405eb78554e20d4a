"""Rebuilds TensorFlow 1's dataflow control as branches and loops.

    y = Merge(g(Switch(x, p):0), f(Switch(x, p):1))        y = f(x) if p else g(x)

    m = Merge(Enter(x), NextIteration(f(s:1)))             while c(m): m = f(m)
    s = Switch(m, LoopCond(c(m))); y = Exit(s:0)

A loop becomes a LoopCond with two regions, and a conditional a Merge with one for each branch.
Inside them, what is left of the other operators only passes values on.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.formats.tensorflow.nodes import (
    Node,
    Region,
    constant_node,
    constant_value,
    in_order,
    passed_on,
    producers,
)

# For each predicate that a tensor depends on, the branch in which it has a value.
Guards: TypeAlias = Mapping[str, int]

ENTERS, EXITS, MERGES = ({op, f"Ref{op}"} for op in ("Enter", "Exit", "Merge"))
SWITCHES = {"Switch", "RefSwitch", "_SwitchN"}
_DEEPEST = 100


def structured(nodes: Sequence[Node], roots: Sequence[str], depth: int = 0) -> Sequence[Node]:
    if not any(node.op in MERGES or node.op in SWITCHES for node in nodes):
        return nodes
    if depth > _DEEPEST:
        raise UnsupportedError(f"branches and loops are nested more than {_DEEPEST} deep")
    nodes = in_order(roots, producers(_with_loops(nodes, depth)).get)
    nodes = in_order(roots, producers(_with_conditionals(nodes, depth)).get)
    return list(map(_settled, nodes))


def _settled(node: Node) -> Node:
    """What is left of a conditional that an optimiser or a cut took one branch from."""
    if node.op in MERGES and not node.regions:
        if len(node.inputs) != 1:
            raise UnsupportedError(
                f"Merge {node.name!r} lies in a branch that has no end; no output can lie in one"
            )
        return replace(node, op="Identity", attrs={})
    return _opened(node) if node.op in SWITCHES else node


def _opened(switch: Node) -> Node:
    """A Switch whose branch is known to run."""
    return replace(switch, inputs=switch.inputs[:1])


def _region(parameters: Sequence[str], results: Sequence[str], nodes: Iterable[Node], depth: int) -> Region:
    index = {name: node for name, node in producers(nodes).items() if name not in parameters}
    return Region(parameters, results, structured(in_order(results, index.get), results, depth + 1))


def _with_loops(nodes: Sequence[Node], depth: int) -> list[Node]:
    """The nodes, with one in place of each outermost loop."""
    frames: dict[str, tuple[str, ...]] = {}
    members: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
    own: set[Node] = set()  # those of no inner loop
    for node in nodes:
        frame = max((frames.get(name, ()) for name in node.needs), key=len, default=())
        if node.op in ENTERS and "frame_name" in node.attrs:
            frame = (*frame, node.attrs["frame_name"])
        members[frame[:1]].append(node)
        if len(frame) == 1:
            own.add(node)
        frames.update(dict.fromkeys([*node.outputs, *node.marks], frame[:-1] if node.op in EXITS else frame))
    outside = members.pop((), [])
    return outside + [node for (name,), inside in members.items() for node in _loop(name, inside, own, depth)]


def _loop(name: str, nodes: Sequence[Node], own: set[Node], depth: int) -> list[Node]:
    index, direct = producers(nodes), [node for node in nodes if node in own]
    tests = [node for node in direct if node.op == "LoopCond" and node.inputs]
    exits = [node for node in direct if node.op in EXITS]
    if len(tests) != 1 or not exits:
        raise UnsupportedError(f"loop {name!r} must be converted whole; no input or output can lie in it")
    (test,) = tests

    def makes(tensor: str, op: str) -> bool:
        return tensor in index and index[tensor].op.endswith(op)

    merges = [n for n in direct if n.op in MERGES and any(makes(x, "NextIteration") for x in n.inputs)]
    # Enter, and with it the start of each variable, is computed before the loop.
    enters = [replace(node, attrs={}) for node in direct if node.op in ENTERS]
    switches = {n for n in direct if n.op in SWITCHES and passed_on(n.inputs[-1], index.get) in test.outputs}
    apart = {*merges, *exits, *(node for node in direct if node.op in ENTERS)}
    inside = [_opened(node) if node in switches else node for node in nodes if node not in apart]

    starts, nexts = (
        [x for merge in merges for x in merge.inputs if makes(x, "NextIteration") == back]
        for back in (False, True)
    )
    if not len(starts) == len(nexts) == len(merges):
        raise InvalidModelError(f"a variable of loop {name!r} has not one first and one next value")
    variables = [merge.outputs[0] for merge in merges]
    finals = [f"{merge.name}:final" for merge in merges]
    regions = [_region(variables, results, inside, depth) for results in (test.inputs, nexts)]
    loop = Node("LoopCond", test.name, starts, finals, {}, [e.marks[0] for e in enters], regions=regions)

    final_of = dict(zip(variables, finals, strict=True))
    sources = [passed_on(node.inputs[0], index.get, {"Identity", *SWITCHES}) for node in exits]
    if not all(source in final_of for source in sources):
        raise InvalidModelError(f"an Exit of loop {name!r} gives none of its variables")
    ends = [replace(n, inputs=[final_of[x]], after=()) for n, x in zip(exits, sources, strict=True)]
    return [*enters, loop, *ends]


def _with_conditionals(nodes: Sequence[Node], depth: int) -> list[Node]:
    """The nodes, with one in place of the Merges that end each outermost conditional."""
    index = producers(nodes)
    guards: dict[str, Guards] = {}
    inside: dict[Node, Guards] = {}
    predicates: dict[Node, str] = {}
    constants: dict[object, str] = {}
    for node in nodes:
        own = {p: k for name in node.needs for p, k in guards.get(name, {}).items()}
        if node.op in MERGES and len(node.inputs) > 1:
            predicate = _deciding(node, [guards.get(name, {}) for name in node.inputs])
            del own[predicate]
            if not own:
                predicates[node] = predicate
        inside[node] = own
        guards.update(dict.fromkeys([*node.outputs, *node.marks], own))
        if node.op in SWITCHES and len(node.inputs) == 2:
            predicate = passed_on(node.inputs[1], index.get)
            if (value := constant_value(predicate, index)) is not None:  # folding makes copies of it
                predicate = constants.setdefault((value.tobytes(), *own.items()), predicate)
            guards.update({name: {**own, predicate: k} for k, name in enumerate(node.outputs)})

    def branch(results: Sequence[str], predicate: str) -> list[Node]:
        return in_order(results, lambda name: index[name] if predicate in guards.get(name, ()) else None)

    def conditional(merges: Sequence[Node]) -> Node:
        predicate, regions, read = predicates[merges[0]], [], []
        for k in range(len(merges[0].inputs)):
            picks = [[guards[name][predicate] for name in merge.inputs].index(k) for merge in merges]
            results = [merge.inputs[pick] for merge, pick in zip(merges, picks, strict=True)]
            members = branch(results, predicate)
            members = [_opened(n) if n.op in SWITCHES and predicate not in inside[n] else n for n in members]
            read += [name for n in members for name in n.needs if predicate not in guards.get(name, ())]
            # A Merge's second result tells which of its inputs it took.
            members += [
                constant_node(m.outputs[1], np.array(pick, np.int32))
                for m, pick in zip(merges, picks, strict=True)
            ]
            regions.append(_region([], results + [merge.outputs[1] for merge in merges], members, depth))
        outputs = [merge.outputs[k] for k in (0, 1) for merge in merges]
        after = read + [mark for merge in merges for mark in merge.after]
        return Node(
            "Merge", merges[0].name, [predicate], outputs, {}, after, [m.marks[0] for m in merges], regions
        )

    groups = _sharing_work({merge: branch(merge.inputs, p) for merge, p in predicates.items()})
    return [node for node in nodes if node not in predicates] + list(map(conditional, groups))


def _deciding(merge: Node, guards: Sequence[Guards]) -> str:
    """The predicate that gives exactly one of a Merge's inputs a value."""
    for predicate in guards[0]:
        if sorted(each.get(predicate, -1) for each in guards) == list(range(len(guards))):
            return predicate
    raise UnsupportedError(
        f"Merge {merge.name!r} does not join the branches of one condition; no input can lie in a branch"
    )


def _sharing_work(branches: Mapping[Node, Sequence[Node]]) -> list[list[Node]]:
    """The Merges in groups whose branches overlap, so that nothing is computed or assigned twice."""
    groups = {merge: [merge] for merge in branches}
    owners: dict[Node, Node] = {}
    for merge, members in branches.items():
        # Optimisers share these between conditionals, of which one may feed the other.
        work = [node for node in members if node.op not in ("Const", "Identity", *SWITCHES)]
        for other in {owners.setdefault(node, merge): None for node in work}:
            if groups[other] is not groups[merge]:
                joined = groups[other] + groups[merge]
                groups.update(dict.fromkeys(joined, joined))
    return list({id(group): group for group in groups.values()}.values())
