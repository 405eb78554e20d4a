"""Older, damaged and hostile archives, and the files that are mistaken for one."""

import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import onnxport
from onnxport import ConversionError, InvalidModelError, UnsupportedError
from onnxport.formats.pytorch.reader import read
from onnxport.translation.options import ReadOptions
from tests.kit.capped import attempt
from tests.kit.compare import run
from tests.kit.data import floats, rng
from tests.kit.mutations import mutate
from tests.kit.pytorch import TORCH, nn, save, torch

X = floats(2, 4)
WRONG = [None, "text", -1, 2**70, 0.5, True, [], [1], {}, {"as_int": 1}, {"as_tensors": []}]
MUTANTS = 100


def _model():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True)).eval()
    model[0].weight = nn.Parameter(torch.randn(5, 8)[1:, ::2].t())
    return model


def _saved(make):
    def write():
        torch.manual_seed(0)
        torch.save(make(), file := io.BytesIO())
        return file.getvalue()

    return TORCH.call(write)


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.fixture(scope="module")
def members():
    with zipfile.ZipFile(io.BytesIO(save(_model, X, is_factory=True))) as archive:
        return {f"model/{name.partition('/')[2]}": archive.read(name) for name in archive.namelist()}


def answer(data):
    return run(onnxport.convert(data).model, X)[0]


def pickled_forms(members, state):
    """As 2.7 and 2.8 lay an archive out."""
    program = members["model/models/model.json"]
    return [
        zipped({"serialized_exported_program.json": program, "serialized_state_dict.pt": state}),
        zipped({"m/archive_format": "pt2", "m/models/model.json": program, "m/data/weights/model.pt": state}),
    ]


def test_pickled_and_compressed_weights_give_the_same(members):
    forms = pickled_forms(members, _saved(lambda: _model().state_dict(keep_vars=True)))
    for data in [*forms, zipped(members, zipfile.ZIP_DEFLATED)]:
        np.testing.assert_array_equal(answer(data), answer(zipped(members)))


def test_a_pickle_runs_nothing(members, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    for data in pickled_forms(members, zipped({"archive/data.pkl": pickle.dumps({"0.weight": Trap()}, 2)})):
        with pytest.raises(UnsupportedError, match="mkdir, and only plain tensors are read"):
            onnxport.convert(data)
    assert not (tmp_path / "sprung").exists()


def test_a_subclass_is_refused_with_the_way_round(members):
    def weights():
        from torch.testing._internal.two_tensor import TwoTensor

        return {"0.weight": TwoTensor(torch.ones(1), torch.ones(1))}

    with pytest.raises(UnsupportedError, match=r"subclass.*run_decompositions"):
        onnxport.convert(pickled_forms(members, _saved(weights))[0])


def test_a_weight_must_lie_in_its_storage(members):
    index = "model/data/weights/model_weights_config.json"
    for key, value in [("storage_offset", {"as_int": 99}), ("strides", [{"as_int": -1}, {"as_int": 1}])]:
        config = json.loads(members[index])
        config["config"]["0.weight"]["tensor_meta"][key] = value
        with pytest.raises(InvalidModelError, match="does not fit in its storage"):
            onnxport.convert(zipped(members | {index: json.dumps(config)}))


def test_files_with_no_program_are_refused_with_the_way_to_make_one():
    def script():
        torch.jit.save(torch.jit.trace(nn.Tanh(), torch.ones(1)), file := io.BytesIO())
        return file.getvalue()

    for data, kind in [
        (TORCH.call(script), "TorchScript"),
        (_saved(lambda: _model().state_dict()), "weights"),
    ]:
        with pytest.raises(ConversionError, match=rf"{kind}.*torch\.export\.save"):
            onnxport.convert(data)


def test_mutants(members):
    random, program = rng("pytorch"), "model/models/model.json"
    # Without the stack traces, whose paths would make the mutants differ from one folder to the next.
    bare = json.loads(members[program], object_hook=lambda x: x | {"metadata": {}} if "metadata" in x else x)
    members = members | {program: json.dumps(bare).encode()}
    whole = [mutate(zipped(members), random) for _ in range(30)]
    graphs = [zipped(members | {program: mutate(members[program], random)}) for _ in range(30)]
    assert any([attempt(data) for data in whole + graphs])  # noqa: C419  # every one must run


def _places(value):
    """Each container in a document, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _varied():
    class Varied(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            with torch.no_grad():
                y = self.norm(x).clamp(max=np.inf)
            y[:, 1:].add_(x.shape[0])
            return {"y": torch.cond(y.sum() > 0, torch.sin, torch.cos, [y]), "z": torch.cat([y, x])}

    return Varied()


@pytest.mark.parametrize("decompose", [False, True])
def test_any_entry_of_the_wrong_kind_is_named_as_damage(decompose, tmp_path):
    data = save(_varied, X, free=[[0]], decompose=decompose, is_factory=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        whole = {name: archive.read(name) for name in archive.namelist()}
    random, refusals = rng("kinds"), 0
    for name in [name for name in whole if name.endswith(("model.json", "weights_config.json"))]:
        document = json.loads(whole[name])
        places = list(_places(document))
        for number in range(MUTANTS):
            container, key = places[random.integers(len(places))]
            kept, container[key] = container[key], WRONG[random.integers(len(WRONG))]
            (path := tmp_path / f"{number}.pt2").write_bytes(zipped(whole | {name: json.dumps(document)}))
            container[key] = kept
            try:
                read(path, ReadOptions())
            except ConversionError:
                refusals += 1
            path.unlink()
    assert refusals > MUTANTS / 2
