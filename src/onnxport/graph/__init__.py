"""The immutable graph: values, nodes, types, lazy weights, inference and folding."""
