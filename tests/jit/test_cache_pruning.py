import errno
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from genokern.jit import cache
from genokern.jit.cache_pruning import MAX_OLD_DIRECTORY_COUNT, prune_sibling_directories

DAY_SECONDS = 24 * 3600
CURRENT_DIGEST = "f" * 20
ENTRY_NAME = f"_kernel-{'a' * 20}"


def format_digest(index):
    return f"{index:020x}"


def set_age(path, age_days):
    timestamp = time.time() - age_days * DAY_SECONDS
    os.utime(path, (timestamp, timestamp), follow_symlinks=False)


def create_directory(path, age_days, file_names=(ENTRY_NAME,)):
    path.mkdir()
    for file_name in file_names:
        (path / file_name).touch()
    set_age(path, age_days)
    return path


def write_current_entry(cache_directory):
    entry_path = cache_directory / CURRENT_DIGEST / ENTRY_NAME
    cache.write_entry(entry_path, b"code")
    assert cache.read_entry(entry_path) == b"code"


@pytest.mark.parametrize(
    ("ages_days", "expected_ages_days"),
    [
        ([29, 31], [29]),
        ([6, 2, 5, 3, 7, 4], [2, 5, 3, 4]),
        ([0.1, 0.2, 0.3, 0.4, 0.5, 0.9, 1.1], [0.1, 0.2, 0.3, 0.4, 0.5, 0.9]),
        ([-400], [-400]),
    ],
    ids=["expired", "beyond the count", "within the grace period", "clock skew"],
)
def test_new_digest_deletes_expired_and_surplus_directories(tmp_path, ages_days, expected_ages_days):
    assert MAX_OLD_DIRECTORY_COUNT == 4
    directories = {age: create_directory(tmp_path / format_digest(index), age) for index, age in enumerate(ages_days)}
    write_current_entry(tmp_path)
    assert [age for age, directory in directories.items() if directory.exists()] == expected_ages_days


def test_existing_digest_does_not_prune(tmp_path):
    write_current_entry(tmp_path)
    expired_directory = create_directory(tmp_path / format_digest(0), 99)
    write_current_entry(tmp_path)
    assert expired_directory.exists()


def test_reading_an_entry_counts_as_use(tmp_path):
    entry_path = tmp_path / format_digest(0) / ENTRY_NAME
    cache.write_entry(entry_path, b"old code")
    set_age(entry_path.parent, 99)
    assert cache.read_entry(entry_path) == b"old code"
    write_current_entry(tmp_path)
    assert entry_path.exists()


def test_temporary_files_are_deleted_with_their_directory(tmp_path):
    directory = create_directory(tmp_path / format_digest(0), 99, [ENTRY_NAME, f"{ENTRY_NAME}.{'b' * 32}"])
    write_current_entry(tmp_path)
    assert not directory.exists()


def test_other_data_in_the_cache_directory_is_preserved(tmp_path):
    for name in ("results", "a" * 19, "a" * 21, "A" * 20):
        create_directory(tmp_path / name, 99)
    create_directory(tmp_path / format_digest(0), 99, [ENTRY_NAME, "reads.fq"])
    (tmp_path / format_digest(1)).symlink_to(tmp_path / "results")
    set_age(tmp_path / format_digest(1), 99)
    (tmp_path / format_digest(2)).touch()
    set_age(tmp_path / format_digest(2), 99)
    expected_paths = set(tmp_path.rglob("*"))
    prune_sibling_directories(tmp_path / CURRENT_DIGEST)
    assert set(tmp_path.rglob("*")) == expected_paths


def test_directories_of_other_users_are_preserved(tmp_path, monkeypatch):
    directory = create_directory(tmp_path / format_digest(0), 99)
    monkeypatch.setattr(os, "geteuid", lambda: directory.stat().st_uid + 1)
    write_current_entry(tmp_path)
    assert (directory / ENTRY_NAME).exists()


def test_read_only_cache_serves_its_entries(tmp_path, monkeypatch):
    def raise_read_only(*arguments, **keywords):
        raise OSError(errno.EROFS, "Read-only file system")

    entry_path = tmp_path / CURRENT_DIGEST / ENTRY_NAME
    cache.write_entry(entry_path, b"code")
    expired_directory = create_directory(tmp_path / format_digest(0), 99)
    with monkeypatch.context() as patch:
        patch.setattr(os, "utime", raise_read_only)
        for method_name in ("mkdir", "rmdir", "unlink", "write_bytes"):
            patch.setattr(Path, method_name, raise_read_only)
        assert cache.read_entry(entry_path) == b"code"
        cache.write_entry(tmp_path / format_digest(1) / ENTRY_NAME, b"code")
        prune_sibling_directories(entry_path.parent)
    assert set(tmp_path.glob("*/*")) == {entry_path, expired_directory / ENTRY_NAME}


def test_concurrent_pruning_deletes_every_expired_directory(tmp_path):
    for index in range(20):
        create_directory(tmp_path / format_digest(index), 99, [f"kernel{number}-{'a' * 20}" for number in range(20)])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(prune_sibling_directories, [tmp_path / CURRENT_DIGEST] * 8))
    assert list(tmp_path.iterdir()) == []


def test_process_recovers_if_its_directory_is_deleted(tmp_path):
    write_current_entry(tmp_path)
    shutil.rmtree(tmp_path / CURRENT_DIGEST)
    assert cache.read_entry(tmp_path / CURRENT_DIGEST / ENTRY_NAME) is None
    write_current_entry(tmp_path)
