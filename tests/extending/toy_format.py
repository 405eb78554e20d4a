"""A whole format: a text file of steps, such as `scale 3`, each of which acts on four numbers."""

import numpy as np

from onnxport import op
from onnxport.formats.format import Format
from onnxport.graph.types import tensor_type
from onnxport.oracles import Oracle
from onnxport.translation.registry import RuleSet
from onnxport.translation.source import SourceGraph, SourceModel, SourceNode

RULES = RuleSet("toy")
RULES.same_as({"squash": op.Softsign})


@RULES.rule("scale")
def scale(x, *, by):
    return x * by


class Toy(Format):
    name, title, rules = "toy", "Toy", RULES

    def recognises(self, file):
        return file.begins(b"toy\n")

    def read(self, path, options):
        steps = [line.split() for line in path.read_text().splitlines()[1:]]
        nodes = [
            SourceNode(kind, f"step{k}", [f"x{k}"], [f"x{k + 1}"], {"by": float(by[0])} if by else {})
            for k, (kind, *by) in enumerate(steps)
        ]
        graph = SourceGraph(["x0"], [f"x{len(nodes)}"], nodes, types={"x0": tensor_type("float32", [4])})
        return SourceModel(self.name, self.title, graph)

    def oracle(self, subject):
        return Interpreter(subject.stored.graph.nodes)


class Interpreter(Oracle):
    framework = "Toy 1.0"

    def __init__(self, nodes):
        self.nodes = nodes

    def run(self, calls, tensors, variant="default"):
        calls = list(map(dict, calls))
        for values in calls:
            for node in self.nodes:
                x = values[node.inputs[0]]
                values[node.outputs[0]] = x * node.attrs["by"] if node.attrs else x / (1 + np.abs(x))
        return [{name: values[name] for name in tensors} for values in calls]
