"""Conversions in a process that may use 1 GB, and 10 seconds of processor time for each."""

import re

from tests.kit.remote import Process

CAPPED = Process()
MOST_BYTES = 1 << 30
MOST_SECONDS = 10


def _convert(source, options):
    import resource
    import signal

    import onnxport

    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)  # unhandled, so it ends the process
    try:
        onnxport.convert(source, **options)
    except onnxport.ConversionError as error:
        cause = error
        while cause is not None:
            assert not isinstance(cause, MemoryError), "it ran out of memory"
            disguised = re.search(rf"\b{type(cause).__name__}[:(]", str(error))
            assert not disguised, f"no check saw this, and a catch-all passed it off: {error}"
            cause = cause.__cause__
        return str(error)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def attempt(source, **options):
    """The message of the refusal, or None if the model converts. Anything else fails the test."""
    return CAPPED.call_once(_convert, source, options)


def refusal(source, **options):
    message = attempt(source, **options)
    assert message is not None, "it was converted"
    return message
