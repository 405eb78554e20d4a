"""Source files are mapped: from many threads, in any number, and while someone saves them again."""

import gzip
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxport
from onnxport.graph import mapping
from onnxport.graph.mapping import map_file


def save(path, count=2, size=4096, **options):
    steps = " ".join(f"s{i} = Add(x{i}, w{i}) x{i + 1} = Sin(s{i})" for i in range(count))
    header = '<ir_version: 8, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(
        f"{header} g (float[{size}] x0) => (float[{size}] x{count}) {{ {steps} }}"
    )
    weights = (numpy_helper.from_array(np.arange(size, dtype="float32") + i, f"w{i}") for i in range(count))
    model.graph.initializer.extend(weights)
    onnx.save(model, path, **options)
    return path


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="cannot count descriptors")
def test_a_mapped_file_holds_no_descriptor(tmp_path):
    path, before = save(tmp_path / "net.onnx"), len(os.listdir("/dev/fd"))
    views = [map_file(path) for _ in range(50)]
    assert len(os.listdir("/dev/fd")) <= before and views[-1] == path.read_bytes()


def test_pages_are_given_back_while_a_weight_is_read_in_tiles(tmp_path, monkeypatch):
    with (tmp_path / "weight").open("wb") as file:
        file.truncate(size := 40 * mapping.PAGE_BYTES)
    weight, given_back = np.frombuffer(map_file(tmp_path / "weight"), np.uint8), []
    monkeypatch.setattr(mapping, "_give_back", lambda *span: given_back.append(span))
    rows = mapping.to_read(weight).reshape(4, size // 4)
    given_back.clear()
    for start in range(0, size // 4, 1 << 18):
        mapping.to_read(rows[:, start : start + (1 << 18)])
    # Often enough to bound the memory, and not for each of the 80 tiles.
    assert 3 <= sum(span[1] == size for span in given_back) <= 10


def test_threads_convert_at_once(tmp_path):
    large = save(tmp_path / "large.onnx", 4, 1 << 21)
    parts = save(tmp_path / "parts.onnx", 40, 300, save_as_external_data=True, all_tensors_to_one_file=False)
    with ThreadPoolExecutor(4) as threads:
        sizes = list(threads.map(lambda path: onnxport.convert(path).summary.size, [large, parts] * 4))
    assert sizes == sizes[:2] * 4


@pytest.mark.parametrize("stage", ["Converting", "Lowering", "Writing"])
def test_a_source_that_shrinks_during_the_run_is_refused(tmp_path, stage):
    source = save(tmp_path / "net.onnx", 4, 1 << 21)

    def save_again(now, _):
        if now == stage:
            save(source, 1, 8)

    with pytest.raises(onnxport.UsageError, match="changed while it was being read"):
        onnxport.convert(source, tmp_path / "out.onnx", progress=save_again)
    assert not (tmp_path / "out.onnx").exists()


def test_weights_that_are_a_web_page(tmp_path):
    source = save(tmp_path / "net.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").write_text("<!DOCTYPE html>\n" + "<p>Please sign in</p>\n" * 9000)
    with pytest.raises(onnxport.InvalidModelError, match="weights is a web page"):
        onnxport.convert(source)


def test_an_odd_file_is_named_for_what_it_is(tmp_path):
    (tmp_path / "net.onnx.gz").write_bytes(gzip.compress(save(tmp_path / "net.onnx").read_bytes()))
    (tmp_path / "graph.pbtxt").write_text('node { name: "x" op: "Placeholder" }', "utf-16")
    for name, cause in [("net.onnx.gz", "decompress it"), ("graph.pbtxt", "UTF-16")]:
        with pytest.raises(onnxport.ConversionError, match=cause):
            onnxport.convert(tmp_path / name)


def test_a_path_leads_on_into_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        for count, name in enumerate("ab", 1):
            archive.write(save(tmp_path / "net.onnx", count), f"{name}/net.onnx")
        archive.writestr("b/labels.json", '{"0": {"class_name": "cat"}}')
    with pytest.raises(onnxport.UsageError, match=r"name one: both.zip/a/net.onnx, both.zip/b/net.onnx$"):
        onnxport.convert(tmp_path / "both.zip")
    assert onnxport.convert(tmp_path / "both.zip/b").summary.nodes == 4


def test_the_process_ends_cleanly_with_an_hdf5_file_still_open(tmp_path):
    h5py.File(tmp_path / "empty.h5", "w").close()
    program = f"""
import ctypes, pathlib
from onnxport.formats.keras.hdf5 import Hdf5
opened = Hdf5(memoryview(pathlib.Path({str(tmp_path / "empty.h5")!r}).read_bytes()), "empty.h5")
ctypes.pythonapi.Py_IncRef(ctypes.py_object(opened))  # as a frozen collector keeps it
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
