"""Genotypes as whitespace-separated text: PLINK's .tped and .ped files, and BOOST's matrix."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.allele_calls import ERROR_MESSAGES, CallErrorCode, encode_allele_calls
from genokern.formats.genotypes.bim import MAP_FIELD_COUNT, parse_map_columns, read_map, split_unquoted_lines
from genokern.formats.genotypes.genotype_data import GenotypeCollector, Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, TRANSPOSITION_BYTES, pack_codes, transpose_calls
from genokern.formats.genotypes.sample_files import Samples, read_fam, reserve_samples
from genokern.formats.genotypes.sample_headers import FAM_COLUMNS
from genokern.formats.genotypes.variant_table import (
    Variants,
    concatenate_variants,
    fill_missing_names,
    reserve_variants,
)
from genokern.formats.tables.fields import UNLIMITED_SPLITS, Lines, Strings

_FAM_FIELD_COUNT = len(FAM_COLUMNS)
_BYTES_PER_ALLELE_PAIR = 250
# The memory for splitting a block, relative to its size. Every call of BOOST's format is a field with two offsets.
_PED_EXPANSION = 4
_BOOST_EXPANSION = 16


def read_tped(tped: Path, tfam: Path, context: LoadContext) -> Genotypes:
    """Return the study in the file `tped`, which has a line for each variant, and its sample list `tfam`."""
    samples = read_fam(tfam, context)

    def parse_block(block: tuple[bytes, int]) -> tuple[Variants, NDArray[np.uint8]]:
        lines = split_unquoted_lines(*block, tped, MAP_FIELD_COUNT)
        encoder = _CallEncoder(len(lines), tped, f"{MAP_FIELD_COUNT} and two for each sample of {tfam.name}")
        codes = encoder.encode_lines(lines, MAP_FIELD_COUNT, len(samples.names), is_variant_major=True)
        variants = encoder.assign_alleles(parse_map_columns(lines, True, tped))
        return fill_missing_names(concatenate_variants([variants])), pack_codes(codes)

    collector = GenotypeCollector(samples, tped, context)
    for variants, calls in context.runtime.map(parse_block, context.read_blocks(tped)):
        collector.add_block(variants, calls)
    return collector.build_genotypes()


def read_ped(ped: Path, map_path: Path, context: LoadContext) -> Genotypes:
    """Return the study in the file `ped`, which has a line for each sample, and its variant list `map_path`."""
    variants = read_map(map_path, context)
    variant_count = len(variants.names)
    context.reserve_memory(variant_count * _BYTES_PER_ALLELE_PAIR, f"reading {ped}")
    encoder = _CallEncoder(variant_count, ped, f"{_FAM_FIELD_COUNT} and two for each variant of {map_path.name}")
    sample_rows: list[tuple[str, ...]] = []
    call_blocks = []
    for lines in _read_split_lines(ped, _FAM_FIELD_COUNT, _PED_EXPANSION, context):
        calls = pack_codes(encoder.encode_lines(lines, _FAM_FIELD_COUNT, variant_count, is_variant_major=False))
        _reserve_rows(context, calls, ped)
        call_blocks.append(calls)
        sample_rows += zip(*(lines.get_column(index).tolist() for index in range(_FAM_FIELD_COUNT)), strict=True)
    if not sample_rows:
        raise InputError(f"{ped} lists no samples")
    variants = fill_missing_names(concatenate_variants([encoder.assign_alleles(variants)]))
    calls = _transpose_blocks(call_blocks, variant_count, ped, context)
    return Genotypes(calls, variants, Samples.from_rows(sample_rows, phenotype_name="6"))


def read_boost(path: Path, context: LoadContext) -> Genotypes:
    """Return the study in BOOST's format at `path`: for each sample, a line with its class and its allele counts.

    The variants are numbered from 0, as in BOOST.
    """
    classes = []
    call_blocks = []
    field_count = 0
    for lines in _read_split_lines(path, UNLIMITED_SPLITS, _BOOST_EXPANSION, context):
        field_count = field_count or int(lines.field_counts[0])
        digits = _parse_boost_lines(lines, field_count, path)
        classes += digits[:, 0].tolist()
        calls = pack_codes(DOSAGE_TO_CODE[digits[:, 1:]])
        _reserve_rows(context, calls, path)
        call_blocks.append(calls)
    variant_count = field_count - 1
    if variant_count < 1:
        raise InputError(f"{path} contains no genotypes")
    # The classes 0 and 1 become PLINK's 1 and 2.
    class_offset = int(2 not in classes)
    sample_rows = [
        (str(number), str(number), "0", "0", "0", str(value + class_offset)) for number, value in enumerate(classes, 1)
    ]
    variants = Variants.from_names(Strings.from_values(f"snp{index}" for index in range(variant_count)))
    reserve_variants(context, variants, path)
    calls = _transpose_blocks(call_blocks, variant_count, path, context)
    return Genotypes(calls, variants, Samples.from_rows(sample_rows, phenotype_name="1"))


def _parse_boost_lines(lines: Lines, field_count: int, path: Path) -> NDArray[np.uint8]:
    """Return the digits on `lines` of `path` as [line, field_count]."""
    fields = lines.fields
    digits = fields.text[fields.starts] - np.uint8(ord("0"))
    invalid_indices = np.flatnonzero((digits > 2) | (fields.stops - fields.starts > 1))
    if len(invalid_indices):
        line_index = np.searchsorted(lines.first_field_indices, invalid_indices[0], "right") - 1
        raise InputError(
            f"{path}, line {lines.line_numbers[line_index]}: BOOST's format has only 0, 1 and 2, got "
            f"{fields.item(invalid_indices[0])[:20]!r}; end the name of another format in "
            ".bed, .pgen, .tped, .ped, .vcf or .bcf"
        )
    ragged_indices = np.flatnonzero(lines.field_counts != field_count)
    if len(ragged_indices):
        raise _create_field_count_error(lines, ragged_indices[0], field_count, path, "as many as the first line")
    return digits.reshape(-1, field_count)


def _read_split_lines(path: Path, max_splits: int, expansion: int, context: LoadContext) -> Iterator[Lines]:
    """Return an iterator over the non-empty blocks of `path`, each split in `expansion` times its size of memory."""
    blocks = context.read_blocks(path, expansion)
    return filter(len, context.runtime.map(lambda block: split_unquoted_lines(*block, path, max_splits), blocks))


def _reserve_rows(context: LoadContext, calls: NDArray[np.uint8], path: Path) -> None:
    """Account in `context` for a block of `calls` of `path`, and for its samples both by row and by column."""
    reserve_samples(context, 2 * len(calls), 0, path)
    context.reserve_memory(calls.nbytes, f"reading {path}")


def _transpose_blocks(
    call_blocks: list[NDArray[np.uint8]], variant_count: int, path: Path, context: LoadContext
) -> NDArray[np.uint8]:
    """Return the sample-major `call_blocks` of `path` as `variant_count` rows."""
    context.require_memory(2 * sum(block.nbytes for block in call_blocks) + TRANSPOSITION_BYTES, f"reading {path}")
    return transpose_calls(np.concatenate(call_blocks), variant_count)


def _count_all_fields(lines: Lines, line_index: int) -> int:
    """Return the number of fields on the line at `line_index` of `lines`, including those in its unsplit remainder."""
    fields = lines.fields[lines.first_field_indices[line_index] : lines.first_field_indices[line_index + 1]]
    return len(fields.text[fields.starts[0] : fields.stops[-1]].tobytes().split())


def _create_field_count_error(lines: Lines, line_index: int, expected_count: int, path: Path, rule: str) -> InputError:
    """Return the error for a line that lacks the `expected_count` of fields, which `rule` explains."""
    return InputError(
        f"{path}, line {lines.line_numbers[line_index]}: found {_count_all_fields(lines, line_index):,} fields; "
        f"expected {expected_count:,}: {rule}"
    )


class _CallEncoder:
    """Encodes the calls of `variant_count` variants of `path`, and records their alleles in order of appearance.

    `field_count_rule` explains the expected number of fields in an error message.
    """

    def __init__(self, variant_count: int, path: Path, field_count_rule: str) -> None:
        self._path = path
        self._field_count_rule = field_count_rule
        self._allele_keys = np.zeros((variant_count, 2), np.int64)
        self._allele_names = ["0"] * (2 * variant_count)

    def encode_lines(
        self, lines: Lines, leading_field_count: int, call_count: int, is_variant_major: bool
    ) -> NDArray[np.uint8]:
        """Return the .bed codes, [line, call], of the `call_count` calls after `leading_field_count` fields of `lines`.

        The calls of a line are its last, unsplit field. A line is a variant if `is_variant_major`, or else a sample.
        """
        # In a .ped file, a call may be one field of two characters.
        is_compound = not is_variant_major and _count_all_fields(lines, 0) == leading_field_count + call_count
        field_count = leading_field_count + call_count * (1 if is_compound else 2)

        def create_field_count_error(line_index: int) -> InputError:
            return _create_field_count_error(lines, line_index, field_count, self._path, self._field_count_rule)

        short_indices = np.flatnonzero(lines.field_counts <= leading_field_count)
        if len(short_indices):
            raise create_field_count_error(short_indices[0])
        call_text = lines.get_column(leading_field_count)
        short_indices = np.flatnonzero(call_text.stops - call_text.starts < call_count)
        if len(short_indices):
            raise create_field_count_error(short_indices[0])

        allele_spans = np.zeros((self._allele_keys.size, 2), np.int64)
        codes = np.empty((len(lines), call_count), np.uint8)
        error_code, line_index, call_index = encode_allele_calls(
            call_text.text,
            call_text.starts,
            call_text.stops,
            is_compound,
            is_variant_major,
            self._allele_keys,
            allele_spans,
            codes,
        )
        if error_code:
            if error_code == CallErrorCode.WRONG_FIELD_COUNT or _count_all_fields(lines, line_index) != field_count:
                raise create_field_count_error(line_index)
            reason = ERROR_MESSAGES[error_code]
            raise InputError(f"{self._path}, line {lines.line_numbers[line_index]}: call {call_index + 1} {reason}")
        new_indices = np.flatnonzero(allele_spans[:, 1])
        new_names = Strings(call_text.text, *allele_spans[new_indices].T).tolist()
        for index, name in zip(new_indices.tolist(), new_names, strict=True):
            self._allele_names[index] = name
        return codes

    def assign_alleles(self, variants: Variants) -> Variants:
        """Return `variants` with the alleles that have been encoded. An allele that never appeared is `0`."""
        return variants._replace(
            first_alleles=Strings.from_values(itertools.islice(self._allele_names, 0, None, 2)),
            second_alleles=Strings.from_values(itertools.islice(self._allele_names, 1, None, 2)),
        )
