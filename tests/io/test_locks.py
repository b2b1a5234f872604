import errno
import fcntl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from genokern import InputError
from genokern.io.locks import lock_path
from genokern.runtime.checkpoints import Checkpoint


def disable_locks(monkeypatch, error_number):
    def raise_error(*arguments):
        raise OSError(error_number, "locks are not supported")

    monkeypatch.setattr(fcntl, "flock", raise_error)
    monkeypatch.setattr(fcntl, "lockf", raise_error)


@pytest.mark.parametrize("error_number", [None, errno.ENOSYS, errno.ENOLCK])
def test_concurrent_updates_are_serialized(error_number, monkeypatch):
    def increment_counter(path):
        with lock_path(path):
            count = int(Path(path).read_text())
            time.sleep(0.005)
            Path(path).write_text(str(count + 1))

    if error_number:
        disable_locks(monkeypatch, error_number)
    Path("counter").write_text("0")
    Path("link").symlink_to("counter")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, ["counter", "link"] * 6))
    assert Path("counter").read_text() == "12"
    assert sorted(path.name for path in Path().iterdir()) == ["counter", "link"]


def test_missing_directory_raises_error():
    with pytest.raises(InputError, match="cannot write absent/index"), lock_path("absent/index"):
        pass
    assert not Path("absent").exists()


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_checkpoint_works_without_locks(error_number, monkeypatch):
    disable_locks(monkeypatch, error_number)
    Checkpoint("state", "job", [], {}).append_result(bytes(32), 7)
    assert Checkpoint("state", "job", [], {}).read_result(bytes(32)) == [7]
