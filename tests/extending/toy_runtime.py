"""A whole runtime: it knows only the operators in `KERNELS`, and gets a product with 3 wrong."""

import numpy as np
import onnx

from onnxport.lowering.engine import Faults
from onnxport.lowering.kernels import Kernels
from onnxport.runtimes.runtime import Runtime

KERNELS = {"Abs": np.abs, "Add": np.add, "Div": np.divide, "Mul": lambda x, y: x * np.where(y == 3, 4, y)}
FAULTS = Faults()


@FAULTS.of("Mul")
def triples(node):
    return node[1].known == 3


@FAULTS.workarounds.decomposes("Mul")
def by_adding(x, _):
    return x + x + x


class FewKernels(Kernels):
    def of(self, op, opset):
        return [{"T": "float"}] if op in KERNELS else []


class Abacus(Runtime):
    name, kernels, faults = "abacus", FewKernels(), FAULTS

    def load(self, path):
        graph = onnx.load(path).graph

        def run(inputs):
            values = {x.name: onnx.numpy_helper.to_array(x) for x in graph.initializer} | inputs
            for node in graph.node:
                values[node.output[0]] = KERNELS[node.op_type](*map(values.get, node.input))
            return [values[y.name] for y in graph.output]

        return run
