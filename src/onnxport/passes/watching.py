"""Tells the log what each stage did to the graph. `--debug` prints it."""

import logging
from collections import Counter

from onnxport.graph.text import as_text
from onnxport.tensor.nodes import Model

_LOG = logging.getLogger("onnxport")
_MOST_NODES_PRINTED = 100


def log_stage(name: str, before: Model | None, after: Model) -> None:
    if not _LOG.isEnabledFor(logging.DEBUG):
        return
    text = as_text(after)
    if before is not None and text == as_text(before):
        _LOG.debug("%s: no change", name)
        return
    counts = _operators(after)
    changes = counts.copy()
    changes.subtract(_operators(before) if before else {})
    effect = "".join(f", {change:+} {op}" for op, change in sorted(changes.items()) if change)
    _LOG.debug("%s: %d nodes%s", name, counts.total(), effect)
    if counts.total() <= _MOST_NODES_PRINTED:
        for line in text.splitlines():
            _LOG.debug("    %s", line)


def _operators(model: Model) -> Counter[str]:
    return Counter(node.op for node in model.graph.walk())
