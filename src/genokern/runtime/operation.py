"""Operations, and their implementations for each backend."""

import functools
import importlib
import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from genokern.runtime.device import CPU
from genokern.runtime.workers import Worker


class Implementation[Inputs, Task, Result](ABC):
    """How one backend executes the tasks of one operation. It has no state.

    A `workload` is whatever the operation's engine knows about a job before it creates tasks, often the inputs.
    """

    @abstractmethod
    def execute_task(self, worker: Worker, inputs: Inputs, task: Task) -> Result:
        """Return the result of `task`. The CPU's implementation must accept tasks that were sized for any backend."""

    def get_task_limits(self, workload: Any) -> Any:
        """Return the task sizes that suit this backend, in a type that the operation's engine defines."""
        raise NotImplementedError(f"{type(self).__name__} has no task limits")

    def estimate_seconds(self, workload: Any) -> float:
        """Return the time for `workload` on one Zen 5 core or on one accelerator, without its start-up time."""
        return 0


@dataclass(frozen=True)
class Operation[Inputs, Task, Result]:
    """A kind of task, with the way to find each backend's implementation. It can be pickled."""

    name: str
    """It identifies the operation's results in a checkpoint, so it is unique."""
    find_implementation: Callable[[str], Implementation[Inputs, Task, Result] | None]
    """Return the implementation for a backend's name, or None if the backend has none."""
    has_side_effects: bool = False
    """Whether tasks write to the caller's memory, so that each must be executed exactly once, in this process."""

    @staticmethod
    def from_package(
        name: str, package_name: str, class_name: str, has_side_effects: bool = False
    ) -> "Operation[Any, Any, Any]":
        """Return an operation whose implementations are the classes `class_name` in `<package_name>.<backend>`."""
        return Operation(name, functools.partial(_import_implementation, package_name, class_name), has_side_effects)

    @staticmethod
    def from_function[FunctionInputs, FunctionTask, FunctionResult](
        name: str,
        function: Callable[[Worker, FunctionInputs, FunctionTask], FunctionResult],
        delegate: "Operation[Any, Any, Any] | None" = None,
    ) -> "Operation[FunctionInputs, FunctionTask, FunctionResult]":
        """Return an operation that calls `function` on the CPU, and on each backend that implements `delegate`.

        With a `delegate`, `function` does the host's part of a task and passes its worker to that operation.
        """
        return Operation(name, functools.partial(_find_function_implementation, function, delegate))

    def get_implementation(self, backend_name: str) -> Implementation[Inputs, Task, Result]:
        """Return the implementation for `backend_name`, or else the CPU's. This is the only fallback to the CPU."""
        implementation = self.find_implementation(backend_name) or self.find_implementation(CPU.backend_name)
        if implementation is None:
            raise NotImplementedError(f"the operation {self.name} has no CPU implementation")
        return implementation

    def get_worker_implementation(self, worker: Worker) -> Implementation[Inputs, Task, Result]:
        """Return the implementation for the device of `worker`, for an operation that delegates to this one."""
        return self.get_implementation(worker.device.backend_name)

    def wrap(self, wrapper: Callable[..., Any]) -> "Operation[Inputs, Any, Any]":
        """Return an operation that executes `wrapper(execute_task, worker, inputs, task)` on the same backends."""
        return Operation(
            self.name, functools.partial(_find_wrapped_implementation, self, wrapper), self.has_side_effects
        )


class _FunctionImplementation[Inputs, Task, Result](Implementation[Inputs, Task, Result]):
    def __init__(self, function: Callable[[Worker, Inputs, Task], Result]) -> None:
        self._function = function

    def execute_task(self, worker: Worker, inputs: Inputs, task: Task) -> Result:
        return self._function(worker, inputs, task)


@functools.cache
def _import_implementation(package_name: str, class_name: str, backend_name: str) -> Any:
    module_name = f"{package_name}.{backend_name}"
    if importlib.util.find_spec(module_name) is None:
        return None
    implementation_class = getattr(importlib.import_module(module_name), class_name, None)
    return implementation_class and implementation_class()


def _find_function_implementation(
    function: Callable[..., Any], delegate: Operation[Any, Any, Any] | None, backend_name: str
) -> Implementation[Any, Any, Any] | None:
    is_supported = backend_name == CPU.backend_name or (delegate and delegate.find_implementation(backend_name))
    return _FunctionImplementation(function) if is_supported else None


def _find_wrapped_implementation(
    operation: Operation[Any, Any, Any], wrapper: Callable[..., Any], backend_name: str
) -> Implementation[Any, Any, Any] | None:
    implementation = operation.find_implementation(backend_name)
    return implementation and _FunctionImplementation(functools.partial(wrapper, implementation.execute_task))
