"""Convert the example TFLite model, and read some digits with the result."""

from pathlib import Path

import onnxruntime
from digits import dataset

import onnxport

output = Path("build", "digits.onnx")
output.parent.mkdir(exist_ok=True)
summary = onnxport.convert(Path(__file__).with_name("digits.tflite"), output).summary
print(f"Converted digits.tflite to {output}: {summary.nodes} nodes in {summary.seconds:.2f} s")

images, labels = dataset(200, seed=2)
session = onnxruntime.InferenceSession(output)
(scores,) = session.run(None, {summary.inputs[0].name: images})
guesses = scores.argmax(-1)

for rows in zip(*images[:5, :, :, 0], strict=True):
    print("".join(" .+#"[int(min(max(pixel, 0), 0.99) * 4)] for row in rows for pixel in row))
print("".join(f"read as {guess}".center(16) for guess in guesses[:5]))
print(f"{(guesses == labels).sum()} of {len(labels)} pictures read correctly")
