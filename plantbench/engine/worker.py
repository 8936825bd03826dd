"""What a Dask worker does with a task: hand it to a child process and report what happened.

A crash then costs one task and not the worker, and no computation starves Dask's heartbeat.
"""

import signal
import sys
from typing import Any

from distributed import Worker, get_worker
from tornado.httpserver import HTTPServer
from tornado.web import Application

from plantbench.engine.execute import Order, Outcome
from plantbench.plumbing.child import KERAS, ONE_THREAD, Child, ChildDied, ChildError, last_line


class NoGPU(RuntimeError):
    pass


class WithoutHTTP:
    """Dask serves metrics and logs over plain HTTP to anyone, and has no setting to stop that."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        self.http_server = HTTPServer(Application())  # Dask expects one; it never listens


class TaskWorker(WithoutHTTP, Worker):
    """Serves one pool. `gpu` is its CUDA_VISIBLE_DEVICES, or None to compute on the CPU."""

    def __init__(self, *args: Any, pool: str, gpu: str | None = None, **kwargs: Any) -> None:
        self.gpu, self.device = gpu, "cpu"
        self._child: Child | None = None
        super().__init__(*args, nthreads=1, resources={pool: 1}, memory_limit=0, data={}, **kwargs)

    def child(self) -> Child:
        """The process that computes. Raises NoGPU if it was promised one and can't use it."""
        if self._child is None:
            self._child = child = Child(
                ONE_THREAD | KERAS | {"CUDA_VISIBLE_DEVICES": self.gpu or ""}
            )
            try:
                if self.gpu is not None:
                    self.device = child.call("plantbench.plumbing.devices:prove_gpu")
            except (ChildError, ChildDied) as error:
                self.drop_child()
                cause = last_line(error)
                raise NoGPU(f"This worker was promised a GPU and can't use it: {cause}") from None
        return self._child

    def drop_child(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child = None

    def run_order(self, order: Order) -> Outcome:
        try:
            child = self.child()
            return child.call("plantbench.engine.execute:execute", order, self.device, self.name)
        except ChildDied as death:
            self.drop_child()
            # These two come from outside: the batch system, or the kernel short of memory.
            outside = -death.status in (signal.SIGTERM, signal.SIGKILL)
            return Outcome("interrupted" if outside else "failed", str(death))
        except ChildError as error:
            return Outcome("failed", last_line(error))
        except NoGPU as error:
            print(error, file=sys.stderr)
            self.loop.add_callback(self.close)  # and leave the task to a worker that can
            return Outcome("interrupted", str(error))

    async def close(self, *args: Any, **kwargs: Any) -> Any:
        self.drop_child()
        return await super().close(*args, **kwargs)


def run_order(order: Order) -> Outcome:
    worker = get_worker()
    assert isinstance(worker, TaskWorker)
    return worker.run_order(order)._replace(worker=str(worker.name))
