"""Reading PLINK 1's binary file sets: a .bed file with its .bim and .fam files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.bim import read_bim
from genokern.formats.genotypes.genotype_data import Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import (
    CALLS_PER_BYTE,
    MAGIC,
    TRANSPOSITION_BYTES,
    count_row_bytes,
    transpose_calls,
    unpack_codes,
)
from genokern.formats.genotypes.sample_files import read_fam
from genokern.io.input_files import open_input, read_block

SIGNATURE = MAGIC[:2]
"""The start of a .bed file in either layout, and of a .pgen file."""
_SAMPLE_MAJOR_MAGIC = SIGNATURE + b"\x00"
_INSPECTED_ROW_COUNT = 1000
# With this many nonzero codes for each of the first samples, a sample that has none is padding.
_MIN_NONZERO_CODE_COUNT = 30


class _FileSet(NamedTuple):
    bed: Path
    bim: Path
    fam: Path


def read_bed_study(bed: Path, bim: Path, fam: Path, context: LoadContext) -> Genotypes:
    """Return the study in the files `bed`, `bim` and `fam`, within the memory limit of `context`."""
    variants = read_bim(bim, context)
    samples = read_fam(fam, context)
    calls = _read_calls(_FileSet(bed, bim, fam), len(variants.names), len(samples.names), context)
    return Genotypes(calls, variants, samples)


def _read_calls(files: _FileSet, variant_count: int, sample_count: int, context: LoadContext) -> NDArray[np.uint8]:
    """Return the packed calls, [variant, byte]. An uncompressed, variant-major file is memory-mapped."""
    purpose = f"reading {files.bed}"
    variant_major_bytes = variant_count * count_row_bytes(sample_count)
    sample_major_bytes = sample_count * count_row_bytes(variant_count)
    # Pages of a mapped file count as resident memory once they are read.
    context.reserve_memory(variant_major_bytes, purpose)
    content = _load_content(files, max(variant_major_bytes, sample_major_bytes), context)
    magic = content[: len(MAGIC)].tobytes()
    body = content[len(MAGIC) :]
    if magic not in (MAGIC, _SAMPLE_MAJOR_MAGIC):
        raise InputError(f"{files.bed} is not a valid PLINK 1 .bed file; create one with `plink --make-bed`")
    expected_bytes = variant_major_bytes if magic == MAGIC else sample_major_bytes
    if len(body) != expected_bytes:
        raise _create_size_error(files, len(body), expected_bytes, variant_count, sample_count)
    if magic == _SAMPLE_MAJOR_MAGIC:
        context.require_memory(body.nbytes + TRANSPOSITION_BYTES, purpose)
        return transpose_calls(body.reshape(sample_count, -1), variant_count)
    calls = body.reshape(variant_count, -1)
    _validate_padding(files, calls, sample_count)
    return calls


def _load_content(files: _FileSet, max_body_bytes: int, context: LoadContext) -> NDArray[np.uint8]:
    """Return the bytes of the .bed file, which is mapped, or decompressed up to `max_body_bytes` after its magic."""
    with files.bed.open("rb") as stream:
        is_uncompressed = stream.read(len(SIGNATURE)) == SIGNATURE
    if is_uncompressed:
        return np.memmap(files.bed, mode="r").view(np.ndarray)
    # One byte more shows that the file is too long.
    max_bytes = len(MAGIC) + max_body_bytes + 1
    context.require_memory(max_bytes, f"reading {files.bed}")
    with open_input(files.bed) as stream:
        content = read_block(stream, files.bed, max_bytes)
    if len(content) == max_bytes and content.startswith(SIGNATURE):
        raise InputError(f"{files.bed} is too long for {files.bim.name} and {files.fam.name}; use matching files")
    return np.frombuffer(content, np.uint8)


def _create_size_error(
    files: _FileSet, body_bytes: int, expected_bytes: int, variant_count: int, sample_count: int
) -> InputError:
    """Return the error for a .bed file with `body_bytes` of calls instead of `expected_bytes`, with likely causes."""
    causes = []
    row_bytes = count_row_bytes(sample_count)
    if body_bytes % row_bytes == 0:
        causes.append(f"{files.bim.name} does not match (the size fits {body_bytes // row_bytes:,} variants)")
    if body_bytes % variant_count == 0:
        implied_sample_count = CALLS_PER_BYTE * body_bytes // variant_count
        causes.append(f"{files.fam.name} does not match (the size fits about {implied_sample_count:,} samples)")
    if body_bytes < expected_bytes:
        causes.append("the .bed file is truncated")
    return InputError(
        f"{files.bed} has {body_bytes + len(MAGIC):,} bytes, but {variant_count:,} variants and {sample_count:,} "
        f"samples need {expected_bytes + len(MAGIC):,}: {', or '.join(causes) or 'its .bim and .fam do not match'}; "
        "use three complete files from one PLINK run"
    )


def _validate_padding(files: _FileSet, calls: NDArray[np.uint8], sample_count: int) -> None:
    """Raise an `InputError` if the last byte of the rows of `calls` contradicts `sample_count`.

    This detects a .fam file with up to three lines too many or too few, which the size of the .bed file does not show.
    """
    rows = calls[:: max(len(calls) // _INSPECTED_ROW_COUNT, 1)]
    last_codes = unpack_codes(rows[:, -1:])
    used_count = (sample_count - 1) % CALLS_PER_BYTE + 1
    # Padding is the same in every row, and normally zero, whereas the calls of a sample differ between variants.
    nonzero_counts = np.count_nonzero(unpack_codes(rows[:, :1]), axis=0)
    has_varying_calls = sample_count > CALLS_PER_BYTE and nonzero_counts.min() >= _MIN_NONZERO_CODE_COUNT
    if used_count < CALLS_PER_BYTE and len(np.unique(last_codes[:, used_count])) > 1:
        comparison = "more"
    elif used_count > 1 and has_varying_calls and not last_codes[:, used_count - 1].any():
        comparison = "fewer"
    else:
        return
    raise InputError(
        f"{files.bed} contains calls for {comparison} samples than the {sample_count:,} in {files.fam.name}; "
        "use three files from one PLINK run"
    )
