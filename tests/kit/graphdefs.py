"""Pieces of a GraphDef in text, for graphs that TensorFlow would not write."""


def node(name, op, *inputs, **attrs):
    fields = [f'input: "{x}"' for x in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def constant(name, dtype, values):
    return node(name, "Const", dtype=f"type: {dtype}", value=f"tensor {{ dtype: {dtype} {values} }}")


def function(name, *steps):
    """One that applies these operators or functions, one after another."""
    inputs = ["x", *(f"n{k}:y:0" for k in range(len(steps)))]
    nodes = " ".join(
        f'node_def {{ name: "n{k}" op: "{op}" input: "{inputs[k]}" }}' for k, op in enumerate(steps)
    )
    signature = f'signature {{ name: "{name}" input_arg {{ name: "x" }} output_arg {{ name: "y" }} }}'
    return f'function {{ {signature} {nodes} ret {{ key: "y" value: "{inputs[-1]}" }} }}\n'
