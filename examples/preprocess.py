"""Export the example model with its pre- and post-processing as one ONNX file."""

from pathlib import Path

import numpy as np
import onnxruntime
from digits import dataset

import onnxport
from onnxport import op, script
from onnxport.types import UINT8

model = onnxport.load(Path(__file__).with_name("digits.tflite"))


@script
def read_digits(photos: UINT8["N", "H", "W"]):  # noqa: F821
    """Takes grey photos of any size, light on dark or dark on light."""
    images = op.Resize(photos.astype("float32") / 255, sizes=[16, 16], axes=[1, 2], mode="linear")
    is_light = images.mean([1, 2], keepdims=True) > 0.5
    scores = model(op.Where(is_light, 1 - images, images)[..., None])
    return {"digit": op.ArgMax(scores, axis=-1, keepdims=0), "confidence": scores.max(-1)}


output = Path("build", "read_digits.onnx")
output.parent.mkdir(exist_ok=True)
read_digits.save(output)

images, labels = dataset(200, seed=2)
photos = np.uint8(255 * (1 - images[..., 0].clip(0, 1))).repeat(3, axis=1).repeat(3, axis=2)
digits, _ = onnxruntime.InferenceSession(output).run(None, {"photos": photos})
assert (digits == read_digits(photos)["digit"]).all()
print(f"{output} reads {(digits == labels).sum()} of {len(labels)} photos correctly")
