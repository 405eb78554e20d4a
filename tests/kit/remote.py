"""Runs functions in a framework's own process, since the frameworks cannot share one.

tf = module("tensorflow")
TENSORFLOW.call(lambda x: tf.nn.relu(x).numpy(), floats(3))
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle

from tests.kit import worker

ROOT = Path(__file__).parents[2]


class FrameworkError(Exception):
    """The framework itself failed, or refused the model."""


class CrashError(FrameworkError):
    """The framework took its process down."""


class Remote:
    """A module, or something in one, that is imported only in the worker."""

    def __init__(self, module, path=()):
        self._module = module
        self._path = path

    def __getattr__(self, name):
        if name.startswith("__") or name in ("pytestmark", "_pytestfixturefunction"):
            raise AttributeError(name)
        return Remote(self._module, (*self._path, name))

    def __reduce__(self):
        return worker.resolve, (self._module, self._path)

    def __repr__(self):
        return ".".join(self._path or [self._module])


module = Remote


class Process:
    """A worker that starts on first use, and again after a crash."""

    def __init__(self, python=sys.executable, **environment):
        self._python = python
        self._environment = environment
        self._process = None
        atexit.register(self._stop)

    def call(self, function, *args, **keywords):
        """An earlier test's edge may have damaged the worker's memory, so only a fresh one's crash counts."""
        if self._process is not None:
            with contextlib.suppress(CrashError):
                return self.call_once(function, *args, **keywords)
        return self.call_once(function, *args, **keywords)

    def call_once(self, function, *args, **keywords):
        if self._process is None:
            self._start()
        # The worker cannot import test modules, which need pytest and onnxport.
        for name, loaded in list(sys.modules.items()):
            if name.startswith("tests.") and loaded is not worker and hasattr(loaded, "__file__"):
                cloudpickle.register_pickle_by_value(loaded)
        try:
            # numpy 1, which Paddle 2 needs, cannot read the arrays that numpy 2 writes in protocol 5.
            pickle.dump(cloudpickle.dumps((function, args, keywords), protocol=4), self._process.stdin)
            self._process.stdin.flush()
            succeeded, result = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            self._log.seek(0)
            log = self._log.read().decode(errors="replace")[-2000:]
            self._stop()
            raise CrashError(f"the framework crashed:\n{log}") from None
        if not succeeded:
            raise FrameworkError(result)
        return result

    def _start(self):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        quiet = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
        self._process = subprocess.Popen(
            [self._python, "-c", "from tests.kit.worker import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=ROOT,
            env=os.environ | quiet | self._environment,
        )

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._log.close()
            self._process = None
