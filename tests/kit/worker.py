"""The other end of `remote.Process`. It needs nothing but cloudpickle."""

import functools
import importlib
import os
import pickle
import sys
import traceback
import zlib  # noqa: F401  # Paddle 2.6 crashes in zlib unless this comes first

import cloudpickle


def resolve(module, path):
    return functools.reduce(getattr, path, importlib.import_module(module))


def serve():
    # Frameworks print to standard output, so the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        request = pickle.load(sys.stdin.buffer)
        try:
            function, args, keywords = pickle.loads(request)
            reply = cloudpickle.dumps((True, function(*args, **keywords)), protocol=4)
        except Exception:
            reply = pickle.dumps((False, traceback.format_exc()[-4000:]))
        replies.write(reply)
        replies.flush()
