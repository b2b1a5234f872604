"""Listing the sequence files below a directory, through symbolic links."""

import logging
import os
import re
from collections import deque
from pathlib import Path

from genokern.errors import InputError
from genokern.input_summary import InputSummary

log = logging.getLogger(__name__)

COMPRESSION_SUFFIX = r"(?:\.(?:gz|bgz|bz2|xz|zst))?$"
SEQUENCE_SUFFIX = re.compile(rf"\.(?:fa|fas|fasta|fna|ffn|faa|frn|fsa|fq|fastq){COMPRESSION_SUFFIX}", re.IGNORECASE)


def list_sequence_files(root: str, summary: InputSummary) -> list[str]:
    """Return the paths below `root` that are named as FASTA or FASTQ, and count all other entries in `summary`.

    Raises:
        InputError: A directory is unreadable, or `root` contains only files with other names.
    """
    walker = _DirectoryWalker(root)
    walker.walk_tree()
    if not walker.paths and "files" in walker.summary.filtered:
        raise InputError(
            f"no documents in {root} ({walker.summary.format_reasons('files')}); in a directory, "
            "a file needs a suffix such as .fa or .fq.gz"
        )
    summary.merge(walker.summary)
    return walker.paths


class _DirectoryWalker:
    """Visits each directory below `root` once. Links are visited last, so that paths contain the fewest links."""

    def __init__(self, root: str) -> None:
        self.paths: list[str] = []
        self.summary = InputSummary()
        self._real_root = Path(root).resolve()
        self._pending_directories = deque([root])
        self._visited_directories: set[Path] = set()

    def walk_tree(self) -> None:
        """Fill `paths` and `summary`."""
        while self._pending_directories:
            directory = self._pending_directories.popleft()
            real_directory = Path(directory).resolve()
            if real_directory in self._visited_directories:
                self.summary.add_filtered("directories", "already visited", 1)
                continue
            self._visited_directories.add(real_directory)
            try:
                with os.scandir(directory) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        self._visit_entry(entry, real_directory)
            except OSError as error:
                raise InputError(f"cannot read {error.filename}: {error.strerror}") from None

    def _visit_entry(self, entry: os.DirEntry[str], real_parent: Path) -> None:
        """Add `entry` of the directory `real_parent` to `paths`, to the queue or to `summary`."""
        is_sequence_name = SEQUENCE_SUFFIX.search(entry.name) is not None
        if entry.is_dir(follow_symlinks=False):
            self._pending_directories.appendleft(entry.path)
        elif entry.is_symlink() and os.path.isdir(entry.path):  # noqa: PTH112
            self._queue_link(entry.path, real_parent)
        elif entry.name.startswith("."):
            self.summary.add_filtered("files", "hidden", is_sequence_name)
        elif is_sequence_name:
            self.paths.append(entry.path)
        elif entry.is_symlink() and not os.path.exists(entry.path):  # noqa: PTH110
            log.warning("The symbolic link %s is broken", entry.path)
            self.summary.add_filtered("files", "broken symbolic link", 1)
        elif not entry.name.endswith(".cobs_cache"):
            self.summary.add_filtered("files", "not named as FASTA or FASTQ", 1)

    def _queue_link(self, link: str, real_parent: Path) -> None:
        """Queue `link` unless it points to an ancestor, whose other children the user did not select."""
        target = Path(link).resolve()
        if real_parent.is_relative_to(target) or self._real_root.is_relative_to(target):
            self.summary.add_filtered("directories", "symbolic link cycle", 1)
        else:
            self._pending_directories.append(link)
