"""A model as people really have it converts to the same bytes as the clean one."""

import codecs
import shutil
import tarfile
import zipfile

import pytest

import onnxport
from tests.kit.command import command
from tests.kit.samples import NAMES


def converted(source, **options):
    return onnxport.convert(source, **options).model.SerializeToString()


def with_clutter(folder):
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7 Mac OS X")
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (folder / "README.md").write_text("# A model\n")
    return folder


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
@pytest.mark.parametrize("name", NAMES)
def test_an_archive_with_a_top_folder_and_clutter(samples, copy, tmp_path, name, kind):
    with_clutter(copy(name, "content/top folder"))
    shutil.copytree(samples / name, tmp_path / "content" / "__MACOSX" / "top folder")
    archive = shutil.make_archive(tmp_path / "download", kind, tmp_path / "content")
    assert converted(archive) == converted(samples / name)


@pytest.mark.parametrize("kind", ["gztar", "zip"])
@pytest.mark.parametrize("name", ["saved_model", "tflite", "legacy"])
def test_an_archive_without_a_top_folder_as_bytes(samples, tmp_path, name, kind):
    with open(shutil.make_archive(tmp_path / "download", kind, samples / name), "rb") as archive:
        assert converted(archive.read()) == converted(samples / name)


def test_numbered_versions(samples, copy, tmp_path):
    copy("frozen", "served/9")
    copy("saved_model", "served/10")
    result = onnxport.convert(tmp_path / "served")
    assert result.warnings == ("took version 10, the newest in served",)
    assert result.model.SerializeToString() == converted(samples / "saved_model")


@pytest.mark.parametrize(
    "member",
    [
        "saved_model/saved_model.pb",
        "saved_model/fingerprint.pb",
        "saved_model/variables",
        "saved_model/variables/variables.index",
        "saved_model/variables/variables.data-00000-of-00001",
        "saved_model/variables/variables",
        "pir/model.pdiparams",
        "legacy/model.pdiparams",
        "checkpoint/model.ckpt-7",
        "checkpoint/model.ckpt-7.index",
        "checkpoint/checkpoint",
    ],
)
def test_any_member_names_the_model(samples, member):
    assert converted(samples / member) == converted(samples / member.partition("/")[0])


def test_the_weights_that_are_named_are_read(copy):
    folder = copy("pir")
    weights = bytearray((folder / "model.pdiparams").read_bytes())
    weights[-3] ^= 1
    best = folder / "best.pdiparams"
    best.write_bytes(weights)
    assert (
        converted(best)
        == onnxport.convert(folder, weights=best).model.SerializeToString()
        != converted(folder)
    )


@pytest.mark.parametrize("suffix", ["", ".PB", ".onnx", ".txt"])
@pytest.mark.parametrize("name", ["tflite", "frozen", "text", "keras", "h5", "onnx", "pir", "legacy"])
def test_any_suffix_and_any_letters(samples, copy, name, suffix):
    folder = copy(name, "мои модели 模型 [1]")
    (graph,) = (path for path in folder.iterdir() if path.suffix != ".pdiparams")
    assert converted(graph.rename(graph.with_suffix(suffix))) == converted(samples / name)


@pytest.mark.parametrize("name", ["pir", "legacy"])
def test_upper_case_names(samples, copy, name):
    folder = copy(name)
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.upper()))
    assert converted(folder) == converted(samples / name)


@pytest.mark.parametrize("name", NAMES)
def test_a_read_only_cache_of_links(samples, copy, tmp_path, name):
    snapshot, blobs = copy(name, "snapshot"), tmp_path / "blobs"
    blobs.mkdir()
    for index, path in enumerate([path for path in snapshot.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(blobs / f"{index:040x}"))
    before = sorted(tmp_path.rglob("*"))
    for path in (snapshot, blobs):
        path.chmod(0o555)
    assert converted(snapshot) == converted(samples / name)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("member", ["pir/model.json", "text/model.pbtxt"])
def test_a_byte_order_mark_and_crlf(samples, copy, member):
    name, file = member.split("/")
    path = copy(name) / file
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert converted(path) == converted(samples / name)


def test_spaces_after_commas(samples, tmp_path):
    for index, flags in enumerate(
        [["--inputs", "x:0[1,4,4,2]"], ["--inputs", " x [1, 4, 4, 2], "], ["--shape", "x = 1, 4, 4, 2"]]
    ):
        assert command("convert", samples / "frozen", "-o", tmp_path / str(index), *flags).exit_code == 0
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_a_hard_link_in_a_tar(samples, copy, tmp_path):
    folder = copy("pir")
    (folder / "backup").hardlink_to(folder / "model.pdiparams")
    with tarfile.open(tmp_path / "model.tar", "w") as tar:
        tar.add(folder, "top")
    assert converted(tmp_path / "model.tar") == converted(samples / "pir")


def test_a_zip_with_a_config_is_not_taken_for_keras(samples, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("config.json", '{"Global": {"model_name": "det"}}')
        for path in (samples / "pir").iterdir():
            archive.write(path, path.name)
    assert converted(tmp_path / "model.zip") == converted(samples / "pir")
