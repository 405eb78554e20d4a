"""Processor time and peak memory. Nothing large is imported: a child inherits its parent's peak."""

import os
import subprocess
import sys
import tempfile
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command, output, repeats=1, environment=None):
    """The fastest of some runs. Raises CalledProcessError if one fails."""
    return min(_run(command, output, environment) for _ in range(repeats))


def _run(command, output, environment):
    output.unlink(missing_ok=True)  # some file systems flush to disk when a file is replaced
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (environment or {}))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise subprocess.CalledProcessError(process.returncode, command, log.read()[-2000:])
    # Unlike the clock on the wall, this is hardly moved by whatever else the machine is doing.
    return Cost(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    )


def onnxport(source, output, *flags):
    return [sys.executable, "-m", "onnxport", "convert", source, "-o", output, "--quiet", *flags]


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
