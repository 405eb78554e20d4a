"""Train a new head on the example model, to tell odd digits from even ones, in onnxruntime alone."""

from pathlib import Path

import numpy as np
import onnxruntime
from digits import SIZE, dataset

import onnxport
from onnxport import axes as ax

FEATURES = "sequential/features/MatMul;sequential/features/Relu;sequential/features/BiasAdd"
backbone = onnxport.load(Path(__file__).with_name("digits.tflite"), outputs=[FEATURES])

N, PARITY = ax.make_axis(name="N"), ax.make_axis(2, "parity")
images = ax.placeholder(
    [N, ax.make_axis(SIZE, "H"), ax.make_axis(SIZE, "W"), ax.make_axis(1, "C")], name="images"
)
labels = ax.placeholder([N], "int64", name="labels")

features = backbone(images)
weights, bias = ax.variable((features.axes - N) | PARITY, name="weights"), ax.variable([PARITY], name="bias")
scores = ax.softmax(ax.dot(features, weights) + bias)
loss = ax.mean(ax.cross_entropy_multi(scores, ax.one_hot(labels, PARITY))).named("loss")

output = Path("build", "train_step.onnx")
output.parent.mkdir(exist_ok=True)
ax.executor([loss, ax.Adam(0.01)(loss)], images, labels).save(output)

# The file is a whole training step. Each `v.next` that it gives is the `v` of the next call.
onnxruntime.set_default_logger_severity(3)  # it warns of every input that has a default
session, state = onnxruntime.InferenceSession(output), {}
names = [value.name.removesuffix(".next") for value in session.get_outputs()]
pictures, digits = dataset(640, seed=3)
for epoch in range(5):
    for batch in np.split(np.arange(len(digits)), 20):
        feeds = {"images": pictures[batch], "labels": digits[batch] % 2, **state}
        state = dict(zip(names, session.run(None, feeds), strict=True))
        last_loss = state.pop("loss")
    print(f"epoch {epoch + 1}: loss {last_loss:.3f}")

weights.value, bias.value = state["weights"], state["bias"]
pictures, digits = dataset(200, seed=4)
guesses = ax.executor(ax.argmax(scores, PARITY), images)(pictures)
print(f"{(guesses == digits % 2).sum()} of {len(digits)} new pictures judged correctly")
