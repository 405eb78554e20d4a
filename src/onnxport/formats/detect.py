"""What a file is, by its content: a model's graph, or something that is often mistaken for one."""

from pathlib import Path

from onnxport.base.mistakes import not_the_file
from onnxport.formats import FORMATS
from onnxport.formats.format import Format, Glimpse

_MISTAKES = {
    rb"\Z": "is empty; download it again",
    rb"(\xff\xfe.\0|\xfe\xff\0.).": "is text in UTF-16; save it as UTF-8",
    rb'.{4}\0{4}\{\s*"': "holds safetensors weights, with no graph; export the model from its framework",
}


def format_of(path: Path) -> Format | None:
    """The format of a file that holds a graph."""
    file = Glimpse(path)
    return next((format for format in FORMATS if format.recognises(file)), None)


def mistake_in(path: Path) -> str | None:
    """Why a file is no model, and the way out, if it is of a kind that people mistake for one."""
    file = Glimpse(path)
    reasons = [reason for pattern, reason in _MISTAKES.items() if file.begins(pattern)]
    reasons += filter(None, [not_the_file(file.head), *(format.mistake(file) for format in FORMATS)])
    if file.begins(b"PK\x03\x04") and not file.zipped:
        reasons.append("is a truncated zip file; download it again")
    return f"{path} {reasons[0]}" if reasons else None
