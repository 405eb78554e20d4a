"""Models that were made in TensorFlow.js, against the answers that tools/make_tfjs_models.js recorded."""

import json
from pathlib import Path

import numpy as np
import pytest

from onnxport import UnsupportedError
from tests.kit.compare import assert_converts

RECORDS = json.loads(Path(__file__).with_name("javascript.json").read_text())


def check(folder, record):
    manifest = [{"paths": ["weights.bin"], "weights": record["weightSpecs"]}] * bool(record["weights"])
    model = {"format": "layers-model", "modelTopology": record["modelTopology"], "weightsManifest": manifest}
    (folder / "model.json").write_text(json.dumps(model))
    np.float32(record["weights"]).tofile(folder / "weights.bin")
    assert_converts(folder / "model.json", [([np.float32(record["x"])], [np.float32(record["y"])])])


@pytest.mark.parametrize("name", RECORDS)
def test_a_layer_has_the_meaning_of_tensorflow_js(tmp_path, name):
    check(tmp_path, RECORDS[name])


def test_a_layer_whose_meaning_is_not_repeated_is_refused(tmp_path):
    record = json.loads(json.dumps(RECORDS["bilinear"]).replace('"UpSampling2D"', '"CenterCrop"'))
    with pytest.raises(UnsupportedError, match="in a way of its own"):
        check(tmp_path, record)
