"""A long-lived Python process that runs calls for its parent, and may crash without harming it.

Only the standard library is imported here, since what a child imports first can matter.
"""

import os
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any

# With one thread for each task, results don't depend on how many cores a worker has.
ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
}
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
KERAS = {
    "KERAS_BACKEND": "jax" if os.environ.get("KERAS_BACKEND") == "jax" else "tensorflow",
    "TF_ENABLE_ONEDNN_OPTS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # Or they take all of a GPU's memory, and starve CuPy.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


class ChildError(RuntimeError):
    """The call raised. The message is its traceback."""


class ChildDied(RuntimeError):
    def __init__(self, status: int) -> None:
        self.status = status
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        super().__init__(f"the process died with {cause}")


def last_line(error: ChildError | ChildDied) -> str:
    return str(error).strip().splitlines()[-1].strip()


class Child:
    def __init__(self, environment: Mapping[str, str | None]) -> None:
        """A variable that is None is unset."""
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment}
        self._pipe, theirs = Pipe()
        self.process = subprocess.Popen(
            [sys.executable, "-Pu", "-X", "faulthandler", "-m", __name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            env={name: value for name, value in variables.items() if value is not None},
        )
        theirs.close()

    def call(self, function: str, *args: Any) -> Any:
        """Run `function`, named as "module:function"."""
        try:
            self._pipe.send((function, args))
            raised, result = self._pipe.recv()
        except (EOFError, OSError):
            raise ChildDied(self.process.wait()) from None
        if raised:
            raise ChildError(result)
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def _serve(pipe: Connection) -> None:
    calls: queue.SimpleQueue = queue.SimpleQueue()

    def listen() -> None:
        # On its own thread, so that an orphan ends at once, even in the middle of a call.
        try:
            while True:
                calls.put(pipe.recv())
        finally:
            os._exit(0)

    # Ctrl-C is for the parent to act on. Blocked, since R would put its own handler in place.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, args = calls.get()
        try:
            pipe.send((False, resolve_name(function)(*args)))
        except Exception:
            pipe.send((True, traceback.format_exc()))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    _serve(Connection(int(sys.argv[1])))
