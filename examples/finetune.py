"""Fine-tune the last two layers of the example model on digits that lie on their side, with no framework."""

from pathlib import Path

import numpy as np
import onnxruntime
from digits import dataset

import onnxport
from onnxport.training import Adam, cross_entropy


def sideways(count, seed):
    pictures, digits = dataset(count, seed)
    return np.ascontiguousarray(np.rot90(pictures, axes=(1, 2))), digits


model = onnxport.load(Path(__file__).with_name("digits.tflite"))
new_pictures, new_digits = sideways(200, seed=4)
print(f"before: {(model(new_pictures).argmax(1) == new_digits).mean():.0%} read correctly")

# The parameters come in the order in which the model reads them: a kernel and a bias for each layer.
last_layers = model.parameters.matching(*list(model.parameters)[-4:])
step = Adam(0.005).minimize(lambda pictures, digits: cross_entropy(model(pictures), digits), last_layers)

pictures, digits = sideways(1600, seed=3)
for epoch in range(8):
    losses = list(map(step, np.split(pictures, 50), np.split(digits, 50)))
    print(f"epoch {epoch + 1}: loss {np.mean(losses):.3f}")

output = Path("build", "sideways.onnx")
output.parent.mkdir(exist_ok=True)
model.save(output)

(scores,) = onnxruntime.InferenceSession(output).run(None, {model.input_names[0]: new_pictures})
print(f"after: {(scores.argmax(1) == new_digits).sum()} of {len(new_digits)} read correctly")
