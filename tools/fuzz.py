"""Fuzz a reader with atheris, starting from a generated model.

    pip install atheris
    python -m tools.fuzz pir/model.json -max_total_time=180

The argument is the file to mutate, in one of the samples of tests/kit/samples.py, or `stablehlo-
FORM/model` for a form in tests/kit/jax.py. A fault is a conversion that takes over 10 seconds or 1 GB,
crashes, or meets a bug of ours.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import atheris

from tests.kit import jax
from tests.kit.samples import write_samples

WORK = Path(__file__).parent.parent / "build" / "fuzz"


def main(member: str, *flags: str) -> None:
    if not (WORK / "samples").exists():
        (WORK / "samples").mkdir(parents=True)
        write_samples(WORK / "samples")
    for form in jax.SAMPLE_FORMS:
        if member == f"stablehlo-{form}/model":
            (WORK / "samples" / member).parent.mkdir(exist_ok=True)
            (WORK / "samples" / member).write_bytes(jax.sample(form))
    name = member.partition("/")[0]
    corpus = WORK / "corpus" / member.replace("/", "_")
    corpus.mkdir(parents=True, exist_ok=True)
    shutil.copy(WORK / "samples" / member, corpus)

    # The test kit has loaded the package already, and instrumenting happens on import.
    for module in [module for module in sys.modules if module.startswith("onnxport")]:
        del sys.modules[module]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(WORK / "samples" / name, Path(scratch, name))
        with atheris.instrument_imports(include=["onnxport"], exclude=["onnxport.passes", "onnxport.tensor"]):
            import onnxport

            onnxport.convert(folder)

        def convert(data: bytes) -> None:
            Path(scratch, member).write_bytes(data)
            try:
                onnxport.convert(folder)
            except onnxport.ConversionError as error:
                if isinstance(error, onnxport.InternalError) or isinstance(error.__cause__, MemoryError):
                    raise

        limits = ["-timeout=10", "-rss_limit_mb=1024", f"-artifact_prefix={corpus}-"]
        atheris.Setup([sys.argv[0], str(corpus), *limits, *flags], convert)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
