"""Sorted and indexed BAM or CRAM files with their reference, for reading by region."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from genokern.errors import InputError, format_option
from genokern.formats.alignments.htslib_errors import silence_destructor_errors, translate_errors
from genokern.formats.alignments.index_validation import read_index, validate_index
from genokern.formats.alignments.indexed_reference import IndexedReference, open_reference
from genokern.formats.variants.interval_files import get_contig_alias
from genokern.formats.variants.intervals import Intervals
from genokern.formats.variants.vcf_header import escape_sample_name
from genokern.input_summary import InputSummary
from genokern.io.paths import PathLike

_FILE_HINT = "it must be a complete BAM or CRAM file of aligned reads, with a valid header"
# htslib decodes only the flags of a CRAM file, which need no reference.
_CRAM_FLAGS_ONLY = [b"required_fields=0x2"]


class Alignments(NamedTuple):
    """The validated paths and metadata of one sample's reads."""

    path: str
    index_path: str
    index_checksum: int
    """Part of a checkpoint's keys, so that results from another index are not reused."""
    is_cram: bool
    reference: IndexedReference
    sample: str
    read_groups: tuple[str, ...] | None
    """The sample's read groups, if the file has other samples too."""
    lengths: dict[str, int]
    """The length of each contig of the file's header."""
    covered_contigs: list[str]
    """The contigs that have an entry in the index."""

    def validate_contig(self, name: str) -> None:
        """Raise an `InputError` unless the header and the reference have the contig `name`, with equal lengths."""
        reference = self.reference
        _require_contig(name, self.lengths, self.path)
        _require_contig(name, reference.lengths, reference.path)
        if self.lengths[name] != reference.lengths[name]:
            raise InputError(
                f"{name} has {self.lengths[name]:,} bases in {self.path} but {reference.lengths[name]:,} in "
                f"{reference.path}; use the reference that the reads were aligned to"
            )

    def list_covered_intervals(self) -> Intervals:
        """Return one interval for each contig that has reads, which spans all of it."""
        return {name: [(0, self.lengths[name])] for name in self.covered_contigs}

    def count_reads_without_position(self) -> int:
        """Return the number of unmapped reads without a position, which no region contains."""
        with _open_file(self.path, self.index_path, self.is_cram) as file:
            if not self.is_cram:
                return int(file.nocoordinate)
            return sum(1 for _ in file.fetch("*"))


def open_alignments(
    path: PathLike,
    reference_path: PathLike,
    sample: str | None,
    summary: InputSummary,
    reserve_memory: Callable[[int, int], None],
) -> Alignments:
    """Validate the files at `path` and `reference_path` and their indexes, and return the reads of `sample`.

    `summary` records a sample name that is inferred. `reserve_memory` receives the number of contigs and the size of
    the index in bytes: first according to the index, before the header is loaded, and then according to both files.
    """
    path = _to_absolute_file_path(path)
    reference_path = _to_absolute_file_path(reference_path)
    # htslib loads the index when it opens the file, and can crash on a corrupt one.
    index = read_index(path)
    reserve_memory(index.contig_count if index else 0, index.byte_count if index else 0)
    with _open_file(path, index.path if index else None, bool(index and index.is_crai)) as file:
        header_lines = str(file.header).split("\n")
        if index is None or not (file.is_bam or file.is_cram):
            is_sorted = not file.is_sam and "SO:coordinate" in header_lines[0].split("\t")
            steps = "`samtools index`" if is_sorted else "`samtools sort` and then `samtools index`"
            raise InputError(f"{path} is not {'' if is_sorted else 'sorted or not '}indexed; run {steps} on it")
        contigs = file.references
        lengths = dict(zip(contigs, file.lengths, strict=True))
        if len(lengths) < len(contigs):
            raise InputError(f"the header of {path} lists a contig twice; correct it with `samtools reheader`")
        validate_index(index, path, file)
    reference = open_reference(reference_path)
    reserve_memory(max(len(reference.lengths), len(lengths)), index.byte_count)
    sample_name, read_groups = _select_sample(header_lines, path, sample, summary)
    covered_contigs = [contigs[contig_id] for contig_id in index.covered_contig_ids]
    return Alignments(
        path, index.path, index.checksum, index.is_crai, reference, sample_name, read_groups, lengths, covered_contigs
    )


def _to_absolute_file_path(path: PathLike) -> str:
    """Return the absolute form of `path`, with its symbolic links. Raise an `InputError` unless it is a file."""
    absolute_path = os.path.abspath(path)  # noqa: PTH100
    if not Path(absolute_path).is_file():
        raise InputError(f"cannot read {absolute_path}: it is missing, or is a pipe or a directory")
    return absolute_path


def _require_contig(name: str, lengths: dict[str, int], path: str) -> None:
    """Raise an `InputError` unless `lengths`, the contigs of the file at `path`, has `name`."""
    if name in lengths:
        return
    alias = get_contig_alias(name)
    if alias in lengths:
        raise InputError(f"{path} has no contig {name}; it has {alias}, so use matching names")
    raise InputError(f"{path} has no contig {name}; select other contigs with {format_option('regions', '--region')}")


def _select_sample(
    header_lines: list[str], path: str, sample: str | None, summary: InputSummary
) -> tuple[str, tuple[str, ...] | None]:
    """Return the name of `sample` as one field of valid text, and its read groups if `header_lines` have others."""
    groups_by_sample: dict[str, list[str]] = {}
    for line in header_lines:
        if line.startswith("@RG\t"):
            tags = {field[:3]: field[3:] for field in line.rstrip("\r").split("\t")}
            if "ID:" in tags and tags.get("SM:", "").strip():
                groups_by_sample.setdefault(tags["SM:"], []).append(tags["ID:"])
    if sample is None and len(groups_by_sample) == 1:
        (sample,) = groups_by_sample
    if groups_by_sample and sample not in groups_by_sample:
        names = ", ".join(map(escape_sample_name, sorted(groups_by_sample)))
        raise InputError(f"{path} has the samples {names}; select one with {format_option('sample')}")
    read_groups = tuple(groups_by_sample[sample]) if sample and len(groups_by_sample) > 1 else None
    name = escape_sample_name(sample or "")
    if not name:
        name = escape_sample_name(Path(path).stem) or "sample"
        summary.inferred["sample"] = f"{name}, from the file name"
    return name, read_groups


@contextlib.contextmanager
def _open_file(path: str, index_path: str | None, is_cram: bool) -> Iterator[Any]:
    """Open the alignments at `path` with pysam, for their header, their index and the flags of their records."""
    import pysam

    # pysam needs bytes here, although its type stubs declare str.
    options: Any = _CRAM_FLAGS_ONLY if is_cram else None
    with translate_errors(path, _FILE_HINT):
        with silence_destructor_errors():
            file = pysam.AlignmentFile(path, index_filename=index_path, format_options=options, check_sq=False)
        try:
            yield file
        finally:
            # Closing fails after a failed read, and would replace that error.
            with contextlib.suppress(OSError):
                file.close()
