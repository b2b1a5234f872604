"""Accounting of host memory for a job whose allocations become known one after another."""

from genokern.runtime.limits import PROCESS_BYTES, require_memory


class MemoryBudget:
    """Named reservations that, with the process itself, must stay within `limit_bytes`. Errors name `purpose`."""

    def __init__(self, limit_bytes: int, purpose: str) -> None:
        self.limit_bytes = limit_bytes
        self._purpose = purpose
        self._reserved_bytes = {"process": PROCESS_BYTES}

    @property
    def free_bytes(self) -> int:
        """The part of the limit that is not reserved."""
        return self.limit_bytes - self._get_total_bytes()

    def reserve(self, name: str, byte_count: int) -> None:
        """Set the reservation `name` to `byte_count`. Call it before allocating; 0 releases the reservation."""
        self._reserved_bytes[name] = int(byte_count)
        self.require(0)

    def increase(self, name: str, byte_count: int) -> None:
        """Add `byte_count` to the reservation `name`."""
        self.reserve(name, self._reserved_bytes.get(name, 0) + byte_count)

    def require(self, byte_count: int) -> None:
        """Raise an `InputError` unless a temporary allocation of `byte_count` fits beside the reservations."""
        require_memory(self._get_total_bytes() + int(byte_count), self.limit_bytes, self._purpose)

    def _get_total_bytes(self) -> int:
        return sum(self._reserved_bytes.values())
