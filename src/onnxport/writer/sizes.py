"""Which of the inputs' sizes can go by one name, which a runtime takes as a promise that they are equal."""

from onnxport.graph.dims import Symbol
from onnxport.tensor.nodes import Graph


def equal_sizes(graph: Graph) -> dict[Symbol, Symbol]:
    """For a size, the first that it must equal. A sum proves nothing, since a batch of 1 broadcasts."""
    own = dict.fromkeys(dim for x in graph.inputs if x.dims for dim in x.dims if isinstance(dim, Symbol))
    groups = {size: {size} for size in own}
    for node in graph.nodes if len(graph.inputs) > 1 else ():
        if node.op == "Concat" and node.domain is None:
            shapes = (x.dims for x in node.dependencies if x.dims is not None)
            for axis, sizes in enumerate(zip(*shapes, strict=False)):
                if axis != node.attrs["axis"] >= 0:
                    joined = set().union(*(groups[size] for size in sizes if size in groups))
                    groups |= dict.fromkeys(joined, joined)
    firsts: dict[int, Symbol] = {}  # by the address of each group
    return {size: firsts.setdefault(id(groups[size]), size) for size in own}
