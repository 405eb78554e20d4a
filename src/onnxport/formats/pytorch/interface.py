"""Names for a program's inputs and outputs, from the trees of its arguments and its results."""

from collections.abc import Iterable, Iterator

from onnxport.base.errors import InvalidModelError, UnsupportedError
from onnxport.base.limits import DEEPEST_NESTING
from onnxport.formats.documents import parse_json, require
from onnxport.formats.pytorch.schema import Json

_NAMED_TUPLE = "collections.namedtuple"


def input_names(module: Json) -> list[str]:
    """`forward(x, state)` with a pair for `state` has `x`, `state_0` and `state_1`."""
    signature = _signature(module)
    if not signature:
        return []
    arguments = _tree(signature["in_spec"])["children_spec"]
    if len(arguments) != 2:
        raise InvalidModelError("the program is damaged: its arguments are not positions and keywords")
    positional, keywords = arguments
    declared, trees = signature.get("forward_arg_names") or [], positional["children_spec"]
    names = [declared[k] if k < len(declared) else f"input_{k}" for k in range(len(trees))]
    paths = [path for name, tree in zip(names, trees, strict=True) for path in _paths(module, tree, [name])]
    return distinct("_".join(path) for path in [*paths, *_paths(module, keywords, [])])


def output_names(module: Json) -> list[str]:
    """Keys and fields are names by themselves, and positions follow `output`."""
    signature = _signature(module)
    if not signature:
        return []
    tree = _tree(signature["out_spec"])
    start = ["output", "0"] if tree["type"] is None else [] if _keys(module, tree) else ["output"]
    return distinct("_".join(path) for path in _paths(module, tree, start))


def _parsed(text: str) -> object:
    """JSON that is itself a string in the program's JSON."""
    return parse_json(f'{{"value": {text}}}', "a tree of arguments")["value"]


def _tree(text: str) -> Json:
    match _parsed(text):
        case [_, dict(tree)]:
            return _checked(tree)
    raise InvalidModelError("the program is damaged: a tree of arguments has no root")


def _checked(tree: Json, depth: int = 0) -> Json:
    require(tree, {"children_spec": [dict]}, "a tree of arguments")
    if depth > DEEPEST_NESTING:
        raise UnsupportedError(f"the program's arguments or results are nested over {DEEPEST_NESTING} deep")
    for child in tree["children_spec"]:
        _checked(child, depth + 1)
    return tree


def _signature(module: Json) -> Json | None:
    signature = next((call["signature"] for call in module["module_call_graph"] if not call["fqn"]), None)
    if signature is not None:
        require(signature, {"in_spec": str, "out_spec": str}, "the program's signature")
        require(signature.get("forward_arg_names") or [], [str], "the names of its arguments")
    return signature


def _paths(module: Json, tree: Json, start: list[str]) -> Iterator[list[str]]:
    if tree["type"] is None:
        yield start
    keys = _keys(module, tree)
    for position, child in enumerate(tree["children_spec"]):
        yield from _paths(module, child, [*start, str(keys[position] if keys else position)])


def _keys(module: Json, tree: Json) -> list[object]:
    """Empty for a sequence, and for a class that keeps its keys in some way of its own."""
    context = tree["context"]
    if tree["type"] == _NAMED_TUPLE:
        fields = module.get("treespec_namedtuple_fields", {}).get(str(context), {})
        require(fields, dict, "the fields of a named tuple")
        context = fields.get("field_names")
    elif isinstance(context, str) and context.startswith("["):
        context = _parsed(context)
    if isinstance(context, dict):
        context = context.get("dict_context")
    if isinstance(context, list) and context and isinstance(context[0], list):
        context = context[0]  # a dataclass lists its fields, and then those that are None
    return context if isinstance(context, list) and len(context) == len(tree["children_spec"]) else []


def distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        while name in taken or not name:
            name += "_"
        taken[name] = None
    return list(taken)
