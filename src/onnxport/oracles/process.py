"""A framework in a Python process of its own, which starts when first needed and again after a crash."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from onnxport.base.errors import ConversionError, UnsupportedError, UsageError
from onnxport.graph.dtypes import Array
from onnxport.oracles import UNVERIFIED, Oracle, RunError, Subject, Values

_SERVER = Path(__file__).with_name("serve.py")
_LONGEST_MESSAGE = 400
_SECONDS_TO_EXIT = 10


class ProcessOracle(Oracle):
    packages: str  # what `pip install` needs
    runner: Path  # a script as serve.py describes

    def __init__(self, subject: Subject):
        self.subject = subject
        python = os.fspath(subject.python or sys.executable)
        # Not resolved, since a virtual environment's Python is a link.
        self._python = os.path.abspath(python) if os.path.dirname(python) else python
        self._arrays, self._log = subject.scratch / "arrays.npz", subject.scratch / "log"
        self._model = {
            "path": str(subject.path),
            "is_reshaped": bool(subject.options.shapes or subject.options.batch),
            "is_stateful": subject.is_stateful,
            **self.describe(subject),
        }
        self._process: subprocess.Popen[str] | None = None
        self._environment: Mapping[str, str] = {}

    def describe(self, subject: Subject) -> dict[str, object]:
        """What the runner must know of a model, besides its path. It travels as JSON."""
        return {}

    def vary(self, variant: str) -> dict[str, object]:
        """How a variant departs from that description."""
        return {}

    def key(self, tensor: str) -> str | int:
        """By which the runner knows a tensor."""
        return tensor

    def environment(self, variant: str) -> Mapping[str, str]:
        return {"CUDA_VISIBLE_DEVICES": "-1", "GLOG_minloglevel": "2"}

    def run(self, calls: Sequence[Values], tensors: Sequence[str], variant: str = "default") -> list[Values]:
        if (environment := self.environment(variant)) != self._environment:
            self.close()
            self._environment = environment
        fed = list(dict.fromkeys([*self.subject.inputs, *calls[0]]))
        arrays: dict[str, Any] = {
            f"{number}/{k}": call[name] for number, call in enumerate(calls) for k, name in enumerate(fed)
        }
        np.savez(self._arrays, **arrays)
        inputs, outputs = (list(map(self.key, names)) for names in (fed, tensors))
        model = {**self._model, "variant": variant, **self.vary(variant)}
        reply = self._ask(
            {
                "model": model,
                "inputs": inputs,
                "outputs": outputs,
                "calls": len(calls),
                "arrays": str(self._arrays),
            }
        )
        if "error" in reply:
            raise self._error(reply["stage"], _gist(reply["error"]))
        self.framework = reply["framework"]
        results: list[dict[str, Array]] = [{} for _ in calls]
        with np.load(self._arrays) as answers:
            for key, value in answers.items():
                number, position = map(int, key.split("/"))
                results[number][tensors[position]] = value
        return list(results)

    def _ask(self, request: Mapping[str, object]) -> dict[str, str]:
        process = self._process = self._process or self._start()
        assert process.stdin is not None and process.stdout is not None
        with suppress(OSError, ValueError):
            print(json.dumps(request), file=process.stdin, flush=True)
            # Whatever wraps that Python may have printed something first.
            return dict(json.loads(next((line for line in process.stdout if line.startswith("{")), "")))
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_EXIT)
        self.close()
        log = self._log.read_text(errors="replace").strip()
        # The script catches every error, so a plain exit means that this Python could not even start it.
        if process.returncode in (0, 1):
            return {"stage": "import", "error": log.rpartition("\n")[2] or "it ran no script"}
        last_words = log[-_LONGEST_MESSAGE // 2 :]
        return {"stage": "run", "error": f"its process ended with status {process.returncode}. {last_words}"}

    def _start(self) -> "subprocess.Popen[str]":
        try:
            with self._log.open("wb") as log:
                return subprocess.Popen(
                    [self._python, "-B", str(_SERVER), str(self.runner)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=self.subject.path.parent,
                    env={**os.environ, **self._environment},
                    errors="replace",
                )
        except OSError as error:
            raise UsageError(f"cannot start {self._python}: {error.strerror}") from error

    def _error(self, stage: str, message: str) -> ConversionError:
        if stage == "import":
            return UsageError(
                f"{UNVERIFIED}{self._python} lacks {self.framework} ({message}); run "
                f"`pip install {self.packages}`, name a Python that has it with --python, or check "
                "against a record with --expect"
            )
        if stage == "load":
            return UnsupportedError(f"{UNVERIFIED}{self.framework} cannot load the source: {message}")
        return RunError(message)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
            self._process = None


def _gist(message: str) -> str:
    """Paddle puts the cause after its tracebacks, and TensorFlow before them."""
    cause = re.split(r"Error Message Summary:\s*-*", message)[-1]
    cause = re.sub(r"(?s)Detected at node.*?\nNode: '.*?'\n|Original stack trace.*", "", cause)
    return " ".join(cause.split())[:_LONGEST_MESSAGE]
