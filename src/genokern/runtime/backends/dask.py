"""The backend for a Dask cluster. Each worker executes tasks on its own fastest device."""

import contextlib
import logging
import math
import threading
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

from genokern.errors import DeviceError
from genokern.runtime.backends.base import Backend
from genokern.runtime.backends.dask_worker import (
    OpaquePayload,
    SharedPayload,
    execute_remote_task,
    select_worker_device,
)
from genokern.runtime.backends.registry import get_backend_rank
from genokern.runtime.device import CPU, Device, DeviceDescription
from genokern.runtime.scheduler import Executor
from genokern.runtime.stage import Stage
from genokern.runtime.workers import DeviceCache

log = logging.getLogger(__name__)
_CONNECT_SECONDS = 20
_TASKS_PER_THREAD = 2
_RECOUNT_SECONDS = 1
_POLL_SECONDS = 2
_WORKER_POLL_SECONDS = 0.2
_DISCONNECT_DELAY_SECONDS = 2
# Long enough for Dask's nanny to restart a worker.
_REPLACEMENT_TIMEOUT_SECONDS = 30
_MAX_ATTEMPTS = 10
_RESUME_HINT = "run again, with a checkpoint to resume"


@dataclass
class _SharedInputs:
    """The inputs of a stage, and Dask's future for their replicas once they have been sent."""

    payload: SharedPayload
    future: Any = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class DaskBackend(Backend):
    """A connection to `scheduler`, whose workers use `device_names`. Creating it waits for the first worker."""

    name = "cluster"
    is_local = False
    # Dask schedules about 1,000 tasks a second.
    min_task_seconds = 0.2

    def __init__(self, scheduler: Any, device_names: str) -> None:
        try:
            import distributed
        except ImportError:
            raise DeviceError("a scheduler needs Dask; install genokern with its extra `cluster`") from None
        self._client = scheduler
        self._device_names = device_names
        self._shared_inputs: _SharedInputs | None = None
        if isinstance(scheduler, str):
            try:
                self._client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError) as error:
                raise DeviceError(f"cannot reach the scheduler {scheduler} ({error}); check its address") from None
            weakref.finalize(self, _close_client, self._client)
        self._address = scheduler if isinstance(scheduler, str) else getattr(scheduler.scheduler, "address", "")
        self._is_scheduler_lost = False
        self._worker_deadline: float | None = None
        with self._detect_lost_scheduler():
            # A batch system may queue the workers for hours.
            self._wait_for_worker(math.inf)
            try:
                worker_devices = self._client.run(select_worker_device, device_names).values()
            except ImportError:
                raise DeviceError("a worker lacks genokern; install the same version on all of them") from None
        backend_names = (device.backend_name for device in worker_devices)
        self.implementation_name = min(backend_names, key=get_backend_rank, default=CPU.backend_name)

    def describe_device(self, device: Device) -> DeviceDescription:
        return DeviceDescription(str(device), None)

    def create_executor(
        self, device: Device, stage: Stage[Any, Any, Any], cache: DeviceCache, worker_count: int
    ) -> Executor:
        """Return an executor as wide as the cluster. The workers retain the inputs until a stage has other ones."""
        if self._shared_inputs is None or self._shared_inputs.payload.content is not stage.inputs:
            self._shared_inputs = _SharedInputs(SharedPayload(stage.inputs))
        shared_inputs = self._shared_inputs
        last_count_time = time.monotonic()

        def execute_task(task: Any) -> Any:
            nonlocal last_count_time
            request = OpaquePayload((stage.operation, self._device_names, task))
            with self._detect_lost_scheduler():
                result = self._execute_with_retries(shared_inputs, request)
                # A batch system starts and stops workers at any time.
                if time.monotonic() - last_count_time > _RECOUNT_SECONDS and (live_executor := executor_reference()):
                    last_count_time = time.monotonic()
                    live_executor.worker_count = self._count_task_slots()
            return result

        with self._detect_lost_scheduler():
            executor = Executor(self._count_task_slots(), execute_task)
        # A reference cycle would delay the release of the inputs until the next garbage collection.
        executor_reference = weakref.ref(executor)
        return executor

    def _count_task_slots(self) -> int:
        return _TASKS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)

    def _execute_with_retries(self, shared: _SharedInputs, request: OpaquePayload) -> Any:
        """Return the result of `request`. If the last replica of `shared` is lost with its worker, it is sent again.

        Dask's memory manager drops all but one replica of idle data, so losing one worker is enough for that.
        """
        from distributed import KilledWorker

        lost_inputs = None
        for _ in range(_MAX_ATTEMPTS):
            inputs = None
            try:
                with shared.lock:
                    if shared.future is None or shared.future is lost_inputs:
                        self._wait_for_worker(_REPLACEMENT_TIMEOUT_SECONDS)
                        (shared.future,) = self._client.scatter([shared.payload], broadcast=True, hash=False)
                    inputs = shared.future
                return self._wait_for_result(self._client.submit(execute_remote_task, inputs, request, pure=False))
            except KilledWorker:
                raise DeviceError("several workers died on one task; give them more memory") from None
            except CancelledError:
                lost_inputs = inputs
            except OSError:
                # Before submission, it means that a worker died while it received the inputs. Later, it is the task's.
                if inputs is not None:
                    raise
            self._check_scheduler()
        raise DeviceError(f"the cluster lost a task's inputs {_MAX_ATTEMPTS} times; {_RESUME_HINT}")

    def _wait_for_result(self, future: Any) -> Any:
        """Return the content of `future`. A scheduler that shuts down in order never completes or cancels it."""
        while not future.done():
            try:
                return future.result(_POLL_SECONDS).content
            except TimeoutError:
                self._check_scheduler()
        return future.result().content

    def _wait_for_worker(self, timeout_seconds: float) -> None:
        """Return once the scheduler has a worker. A wait is logged, and raises `DeviceError` after the timeout."""
        while not self._client.nthreads():
            # All tasks share one deadline, and one message.
            if self._worker_deadline is None:
                self._worker_deadline = time.monotonic() + timeout_seconds
                log.warning("The scheduler %s has no workers; waiting for one to join", self._address)
            if time.monotonic() >= self._worker_deadline:
                raise DeviceError(f"the cluster lost all its workers; {_RESUME_HINT}")
            time.sleep(_WORKER_POLL_SECONDS)
            self._check_scheduler()
        self._worker_deadline = None

    def _check_scheduler(self) -> None:
        """Raise `DeviceError` if the connection to the scheduler is lost."""
        stream = self._client.scheduler_comm
        if self._is_scheduler_lost or self._client.status != "running" or stream is None or stream.closed():
            self._is_scheduler_lost = True
            raise DeviceError(f"lost the connection to the scheduler {self._address}; {_RESUME_HINT}") from None

    @contextlib.contextmanager
    def _detect_lost_scheduler(self) -> Iterator[None]:
        """Replace any error of the block with the loss of the scheduler, if that is its cause."""
        self._check_scheduler()
        try:
            yield
        except Exception as error:
            self._check_scheduler()
            if isinstance(error, OSError):
                # A request's connection can break before the client notices that its event stream is closed.
                time.sleep(_DISCONNECT_DELAY_SECONDS)
                self._check_scheduler()
            raise


def _close_client(client: Any) -> None:
    """Close `client`, unless it is trying to reconnect, which closing would wait for."""
    if client.status == "running":
        client.close()
