"""What each part of a program's JSON must look like, in the terms of `documents.require`."""

_NAMED = {"name": str}
_REAL = float | int | str
_SIZE = {"as_expr": {"expr_str": str, "hint": dict | None}}
_STORED = {"arg": _NAMED, "parameter_name": str, "buffer_name": str, "tensor_constant_name": str}

MODULE = {
    "graph": dict,
    "signature": {"input_specs": [dict], "output_specs": [dict]},
    "module_call_graph": [dict],
    "treespec_namedtuple_fields": dict,
}
GRAPH = {
    "inputs": [dict],
    "outputs": [dict],
    "nodes": [{"target": str, "inputs": [{"name": str, "arg": dict}], "outputs": [dict]}],
    **dict.fromkeys(["tensor_values", "sym_int_values", "sym_float_values", "sym_bool_values"], dict),
}
TENSOR = {"dtype": int, "sizes": [_SIZE], "strides": [_SIZE], "storage_offset": _SIZE, "device": dict}

# The content of a union, by the kind that it has chosen.
_CHOICES = {
    "as_name as_string as_operator": str,
    "as_int as_scalar_type as_memory_format as_layout": int,
    "as_bool": bool,
    "as_float": _REAL,
    "as_ints as_bools as_strings": list,
    "as_floats": [_REAL],
    "as_int_lists": [list],
    "as_float_lists": [[_REAL]],
    "as_complex": {"real": _REAL, "imag": _REAL},
    "as_tensor": _NAMED,
    "as_tensors": [_NAMED],
    "as_graph": {"name": str, "graph": dict},
    "as_device as_sym_int as_sym_float as_sym_bool as_optional_tensor constant_input token": dict,
    "as_sym_ints as_sym_floats as_sym_bools as_optional_tensors": [dict],
    "parameter buffer tensor_constant parameter_mutation buffer_mutation": _STORED,
    "user_input_mutation": {"arg": _NAMED, "user_input_name": str},
    "user_input user_output": {"arg": dict},
}
CHOICES = {kind: form for kinds, form in _CHOICES.items() for kind in kinds.split()}
