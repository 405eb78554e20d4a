"""From any of TensorFlow's files to the source graph."""

import re
from pathlib import Path

from onnxport.base.diagnostics import notify
from onnxport.formats.format import Found, Glimpse
from onnxport.formats.tensorflow import files
from onnxport.formats.tensorflow.model import source_model
from onnxport.graph.mapping import map_file
from onnxport.translation.options import ReadOptions
from onnxport.translation.source import SourceModel


def is_json(path: Path) -> bool:
    return Glimpse(path).begins(rb'(\xef\xbb\xbf)?\s*\{\s*"')


_AUGMENTATION = re.compile(
    r"random_(flip|rotation|zoom|translation|crop|contrast|brightness|shear|erasing|perspective|hue|saturation"
    r"|height|width|color|grayscale|invert|sharpness|posterization|gaussian_blur|elastic_transform)\w*"
    r"|(rand_augment|aug_mix|cut_mix|mix_up)\w*"
)


def read(path: Path, options: ReadOptions) -> SourceModel:
    if is_json(path):
        from onnxport.formats.tensorflow import tfjs

        return source_model(tfjs.read_stored(path, options), options)
    model = source_model(files.read_stored(path, map_file(path), options), options)
    _notify_of_augmentation(model)
    return model


def _notify_of_augmentation(model: SourceModel) -> None:
    """Keras' layers go on drawing where nothing tells them that training is over."""
    draws = (node.name for node in model.graph.walk() if "Random" in node.op)
    if found := next(filter(None, map(_AUGMENTATION.search, draws)), None):
        notify(
            f"the export holds the augmentation {found[0]!r}, which still changes each input at random; "
            "call it with training=False, or take it out, and export again"
        )


def with_weights(found: Found, named: Path) -> Found | None:
    if is_json(found.path) != (named.suffix.lower() == ".bin") and named.is_file():
        return None
    if named.name in ("checkpoint", "fingerprint.pb") or named.is_dir():
        # A MetaGraph is often written at the first step alone, and its folder means the last.
        folder = named if named.is_dir() else named.parent
        has_other_steps = files.own_index(found.path).is_file() and len(list(folder.glob("*.index"))) > 1
        return found._replace(weights=folder) if has_other_steps else found
    return found._replace(weights=named)
