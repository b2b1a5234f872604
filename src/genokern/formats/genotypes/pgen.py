"""PLINK 2's .pgen file, through pgenlib. The calls are those that a VCF file of the same study gives."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.genotype_data import THIRD_ALLELE_REASON, Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, count_row_bytes, pack_codes
from genokern.formats.genotypes.plink import SIGNATURE
from genokern.formats.genotypes.pvar import read_pvar
from genokern.formats.genotypes.sample_files import read_fam
from genokern.formats.tables.fields import Strings

_CALL_BATCH_SIZE = 2**22
_TEMPORARY_BYTES_PER_CALL = 24
_HEADER_BYTES = 12
_BED_MODE = 0x01
_HARD_CALL_MODE = 0x02
_VARIABLE_WIDTH_MODES = (0x10, 0x11)


def read_pgen_study(pgen: Path, pvar: Path, psam: Path, context: LoadContext) -> Genotypes:
    """Return the study in `pgen`. `pvar` may be a .bim file and `psam` a .fam file."""
    try:
        import pgenlib
    except ImportError:
        raise InputError(f"reading {pgen} needs pgenlib; install genokern with its extra `pgen`") from None
    samples = read_fam(psam, context)
    variants, autosome_count = read_pvar(pvar, context)
    sample_count = len(samples.names)
    variant_count = len(variants.names)
    with pgen.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
    _validate_header(header, pgen, [(pvar, variant_count, "variants"), (psam, sample_count, "samples")])
    context.reserve_memory(variant_count * count_row_bytes(sample_count), f"reading {pgen}")
    context.require_memory(_TEMPORARY_BYTES_PER_CALL * (_CALL_BATCH_SIZE // 4 + sample_count), f"reading {pgen}")

    alternates = variants.first_alleles
    comma_offsets = np.flatnonzero(alternates.text == ord(","))
    allele_counts = (
        2 + np.searchsorted(comma_offsets, alternates.stops) - np.searchsorted(comma_offsets, alternates.starts)
    )
    multiallelic_indices = np.flatnonzero(allele_counts > 2)
    allele_offsets = np.append(0, np.cumsum(allele_counts)).astype(np.uintp) if len(multiallelic_indices) else None
    calls = np.empty((variant_count, count_row_bytes(sample_count)), np.uint8)
    minor_alleles = []
    major_alleles = []
    try:
        with pgenlib.PgenReader(
            os.fsencode(pgen), raw_sample_ct=sample_count, variant_ct=variant_count, allele_idx_offsets=allele_offsets
        ) as reader:
            _read_biallelic_calls(reader, calls, sample_count, _may_have_dosages(header), context)
            for index in multiallelic_indices.tolist():
                alleles = [variants.second_alleles.item(index), *alternates.item(index).split(",")]
                calls[index], minor_index, major_index = _read_multiallelic_calls(reader, index, len(alleles), context)
                minor_alleles.append(alleles[minor_index])
                major_alleles.append(alleles[major_index])
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{pgen} is corrupt, or does not match {pvar.name} and {psam.name} ({reason})") from None
    variants = variants._replace(
        first_alleles=alternates.replace_items(multiallelic_indices, Strings.from_values(minor_alleles)),
        second_alleles=variants.second_alleles.replace_items(multiallelic_indices, Strings.from_values(major_alleles)),
    )
    return Genotypes(calls, variants, samples, autosome_count)


def _validate_header(header: bytes, pgen: Path, companion_files: list[tuple[Path, int, str]]) -> None:
    """Raise an `InputError` unless the counts in the `header` of `pgen` equal those of its `companion_files`.

    Each of these is a path, its number of rows, and the noun for a row.
    """
    if len(header) < 4 or not header.startswith(SIGNATURE):
        raise InputError(f"{pgen} is not a valid .pgen file; create one with `plink2 --make-pgen`")
    if not (_BED_MODE < header[2] <= _VARIABLE_WIDTH_MODES[-1] and len(header) == _HEADER_BYTES):
        return
    for (path, count, unit), expected_count in zip(companion_files, np.frombuffer(header, "<u4", 2, 3), strict=True):
        if count != expected_count:
            raise InputError(
                f"{path} lists {count:,} {unit}, but {pgen.name} has {expected_count:,}; use files from one PLINK run"
            )


def _may_have_dosages(header: bytes) -> bool:
    """Return whether the storage mode in `header` allows dosages. Record types of four bits have no flag for them."""
    if header[2] in _VARIABLE_WIDTH_MODES:
        return header[-1] & 0x0F >= 4
    return header[2] > _HARD_CALL_MODE


def _read_biallelic_calls(
    reader: Any, calls: NDArray[np.uint8], sample_count: int, has_dosages: bool, context: LoadContext
) -> None:
    """Fill `calls` with the copies of the first ALT allele for `sample_count` samples, from the pgenlib `reader`.

    If `has_dosages`, a dosage without a hard call gives the nearest genotype, which is noted in `context`.
    """
    batch_size = _CALL_BATCH_SIZE // sample_count + 1
    dosages = np.empty(sample_count, np.float32)
    rounded_count = 0
    for start in range(0, len(calls), batch_size):
        copies = np.empty((min(batch_size, len(calls) - start), sample_count), np.int8)
        reader.read_range(start, start + len(copies), copies)
        for row in np.flatnonzero(copies.min(axis=1) < 0).tolist() if has_dosages else ():
            reader.read_dosages(start + row, dosages)
            is_rounded = (copies[row] < 0) & (dosages >= 0)
            # A tie gives the heterozygote, whichever allele is counted.
            np.copyto(copies[row], (dosages >= 0.5).view(np.int8) + (dosages > 1.5), where=is_rounded)
            rounded_count += int(np.count_nonzero(is_rounded))
        calls[start : start + batch_size] = pack_codes(DOSAGE_TO_CODE[np.maximum(copies, -1)])
    if rounded_count:
        context.input_summary.inferred["dosages"] = f"the most likely genotype, for {rounded_count:,} calls"


def _read_multiallelic_calls(
    reader: Any, variant_index: int, allele_count: int, context: LoadContext
) -> tuple[NDArray[np.uint8], int, int]:
    """Return the packed calls at `variant_index`, and the indices of the second most and the most frequent allele.

    The variant has `allele_count` alleles. Calls with a third allele are missing, and are counted in `context`.
    """
    alleles = np.empty((reader.get_raw_sample_ct(), 2), np.int32)
    reader.read_alleles(variant_index, alleles.reshape(-1))
    if alleles.max() >= allele_count:
        raise RuntimeError(f"variant {variant_index + 1} has a call with an allele that ALT lacks")
    frequencies = np.bincount(alleles[alleles >= 0], minlength=allele_count)
    major_index, minor_index = np.argsort(-frequencies, kind="stable")[:2].tolist() if frequencies[2:].any() else (0, 1)
    is_called = ((alleles == major_index) | (alleles == minor_index)).all(axis=1)
    filtered_count = int(np.count_nonzero(~is_called & (alleles[:, 0] >= 0)))
    context.input_summary.add_filtered("calls", THIRD_ALLELE_REASON, filtered_count)
    copies = np.where(is_called, (alleles == minor_index).sum(axis=1), -1)
    return pack_codes(DOSAGE_TO_CODE[copies][None])[0], minor_index, major_index
