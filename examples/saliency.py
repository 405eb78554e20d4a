"""Draw which pixels the example model's answers depend on most."""

from pathlib import Path

import numpy as np
from digits import SIZE, dataset

import onnxport
from onnxport import op

model = onnxport.load(Path(__file__).with_name("digits.tflite"))


def log_odds(images):
    """Of each picture's likeliest digit against the runner-up."""
    best, _ = op.TopK(op.Log(model(images)), [2])
    return best[:, 0] - best[:, 1]


images, _ = dataset(5, seed=2)
saliency = abs(onnxport.grad(log_odds)(images))
saliency /= saliency.max((1, 2, 3), keepdims=True)

# The pictures side by side, and under each its saliency.
sheet = np.vstack([np.hstack(row[..., 0]) for row in (images.clip(0, 1), saliency)])
for line in sheet:
    print("".join(" .+#"[min(int(value * 4), 3)] for value in line))

colours = ["white", "orange"]
squares = [
    f'<rect x="{x}" y="{y}" width="1" height="1" fill="{colours[y // SIZE]}" opacity="{value:.2f}"/>'
    for (y, x), value in np.ndenumerate(sheet)
]
height, width = sheet.shape
output = Path("build", "saliency.svg")
output.parent.mkdir(exist_ok=True)
output.write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" shape-rendering="crispEdges">'
    f'<rect width="{width}" height="{height}"/>{"".join(squares)}</svg>'
)
print(f"Wrote {output}")
