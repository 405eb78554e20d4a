"""One small saved model of each kind, made by its own framework."""

import shutil

import pytest

from tests.kit.samples import write_samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    write_samples(folder)
    return folder


@pytest.fixture
def copy(samples, tmp_path):
    """Copies a sample's folder to a place where a test may change it."""
    return lambda name, to=None: shutil.copytree(samples / name, tmp_path / (to or name))
