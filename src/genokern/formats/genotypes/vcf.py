"""The genotypes of VCF and BCF files, from GT or else from DS or GP.

A variant retains its two most frequent alleles, and a call with another allele is missing.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.genotypes.genotype_data import THIRD_ALLELE_REASON, GenotypeCollector, Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import pack_codes
from genokern.formats.genotypes.pvar import find_autosome_count
from genokern.formats.genotypes.sample_files import Samples, reserve_samples
from genokern.formats.genotypes.variant_table import Variants
from genokern.formats.genotypes.vcf_calls import (
    ERROR_MESSAGES,
    FIXED_FIELD_COUNT,
    CallCounter,
    RecordColumn,
    encode_records,
)
from genokern.formats.tables.fields import Strings
from genokern.io.input_files import decode_lines
from genokern.io.input_streams import CHUNK_BYTES, count_lines
from genokern.io.output_streams import silence_htslib

_HEADER_LINE = re.compile(rb"(?:\A|[\r\n])#CHROM([^\r\n]*)", re.IGNORECASE)
_MAX_POSITION_DIGITS = 15
_MAX_HTSLIB_THREADS = 4
# The text of a block exists as records, as a string and as bytes, and then as alleles and codes.
_BCF_BYTES_PER_TEXT_BYTE = 8


class _VcfHeader(NamedTuple):
    columns: bytes
    """The #CHROM line without its first column."""
    sample_count: int
    is_plink_export: bool


def read_vcf(path: Path, context: LoadContext) -> Genotypes:
    """Return the study in the VCF file at `path`, compressed or not, within the memory limit of `context`."""
    return _read_study(context.read_blocks(path), path, context)


def read_bcf(path: Path, context: LoadContext) -> Genotypes:
    """Return the study in the BCF file at `path`, within the memory limit of `context`."""
    return _read_study(_convert_bcf_to_vcf(path, context), path, context)


def _convert_bcf_to_vcf(path: Path, context: LoadContext) -> Iterator[tuple[bytes, int]]:
    """Yield the BCF file at `path` as blocks of VCF text from htslib, each with the number of lines before it."""
    import pysam

    thread_count = context.runtime.thread_count
    try:
        with silence_htslib(), pysam.VariantFile(str(path), threads=min(thread_count, _MAX_HTSLIB_THREADS)) as records:
            expected_line_bytes = 4 * len(records.header.samples) + 100
            lines_per_block = CHUNK_BYTES // expected_line_bytes + 1
            lines = map(str, records)
            text = str(records.header)
            line_offset = 0
            while text:
                context.require_memory(len(text) * _BCF_BYTES_PER_TEXT_BYTE * (thread_count + 1), f"reading {path}")
                yield text.encode(), line_offset
                line_offset += text.count("\n")
                text = "".join(itertools.islice(lines, lines_per_block))
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is corrupt or is not a valid BCF file ({error})") from None


def _read_study(blocks: Iterator[tuple[bytes, int]], path: Path, context: LoadContext) -> Genotypes:
    """Return the study in the `blocks` of VCF text of `path`, which are parsed on the threads of `context`."""
    autosome_count = None
    is_plink_export = False
    columns = b""
    for text, line_offset in blocks:
        autosome_count = autosome_count or find_autosome_count(text)
        is_plink_export |= b"##source=PLINKv2" in text
        if header_match := _HEADER_LINE.search(text):
            columns = header_match[1].strip()
            header_line_offset = line_offset + count_lines(text, header_match.end())
            first_block = text[header_match.end() :], header_line_offset
            break
    if columns.count(b"\t") < FIXED_FIELD_COUNT - 1:
        raise InputError(f"{path} has no #CHROM line with tabs and samples; is it a VCF with genotypes?")
    reserve_samples(context, columns.count(b"\t"), len(columns), path)
    (column_names,) = decode_lines(columns, path, header_line_offset + 1)
    samples = Samples.from_names(column_names.split("\t")[FIXED_FIELD_COUNT - 1 :])
    header = _VcfHeader(columns, len(samples.names), is_plink_export)

    collector = GenotypeCollector(samples, path, context)
    totals = np.zeros(len(CallCounter), np.int64)
    parse_block = functools.partial(_parse_block, path, header)
    for variants, calls, counters in context.runtime.map(parse_block, itertools.chain([first_block], blocks)):
        collector.add_block(variants, calls)
        totals += counters
    genotypes = collector.build_genotypes()
    empty_record_count = totals[CallCounter.RECORDS_WITHOUT_CALLS]
    if 0 < len(genotypes.calls) == empty_record_count:
        raise InputError(f"{path} has no genotypes: none of its {len(genotypes.calls):,} records has GT, DS or GP")

    summary = context.input_summary
    summary.add_filtered("calls", "half missing", totals[CallCounter.HALF_CALLS])
    summary.add_filtered("calls", THIRD_ALLELE_REASON, totals[CallCounter.THIRD_ALLELE_CALLS])
    summary.add_filtered("calls", "in a record without GT, DS or GP", empty_record_count * header.sample_count)
    if totals[CallCounter.IMPUTED_CALLS]:
        summary.inferred["dosages"] = f"the most likely genotype, for {totals[CallCounter.IMPUTED_CALLS]:,} calls"
    return genotypes._replace(autosome_count=autosome_count)


def _parse_block(
    path: Path, header: _VcfHeader, block: tuple[bytes, int]
) -> tuple[Variants, NDArray[np.uint8], NDArray[np.int64]]:
    """Return the variants in a `block` of `path`, their packed calls, and a count for each `CallCounter`."""
    text, line_offset = block

    def get_line_number(offset: int) -> int:
        return line_offset + count_lines(text, offset) + 1

    def create_error(offset: int, reason: str) -> InputError:
        return InputError(f"{path}, line {get_line_number(offset)}: {reason}")

    max_record_count = len(text) // (2 * header.sample_count + FIXED_FIELD_COUNT) + 1
    codes = np.empty((max_record_count, header.sample_count), np.uint8)
    records = np.zeros((max_record_count, len(RecordColumn)), np.int64)
    counters = np.zeros(len(CallCounter), np.int64)
    allele_buffer = np.empty((header.sample_count, 2), np.uint8)
    error_code, record_count = encode_records(
        np.frombuffer(text, np.uint8), header.is_plink_export, allele_buffer, codes, records, counters
    )
    # Concatenated files repeat the header.
    for header_match in _HEADER_LINE.finditer(text) if b"#" in text else ():
        if header_match[1].strip() != header.columns:
            reason = "a second #CHROM line has other samples, or another order; use `bcftools merge`"
            raise create_error(header_match.end(), reason)
    if error_code:
        raise create_error(records[record_count, RecordColumn.START], ERROR_MESSAGES[error_code])

    rows = []
    for start, stop, minor_index, major_index in records[:record_count].tolist():
        # Only the fields that are retained are decoded, since a pass over all calls would cost 5% of the time.
        try:
            site = text[start:stop].decode()
        except UnicodeDecodeError:
            (site,) = decode_lines(text[start:stop], path, get_line_number(start))
        chromosome, position, name, reference, alternates = site.split("\t")
        alleles = [reference, *alternates.split(",")]
        if not position.isdecimal() or len(position) > _MAX_POSITION_DIGITS:
            raise create_error(start, f"POS must be a number, got {position[:20]!r}")
        if max(minor_index, major_index) >= len(alleles):
            raise create_error(start, "a call has an allele that ALT lacks")
        if name == ".":
            name = f"{chromosome}:{position}:{reference}:{alternates}"
        rows.append((chromosome, name, position, alleles[minor_index], alleles[major_index]))
    chromosomes, names, positions, minor_alleles, major_alleles = zip(*rows, strict=True) if rows else [()] * 5
    variants = Variants.from_names(Strings.from_values(names))._replace(
        chromosomes=Strings.from_values(chromosomes),
        positions=np.array(positions, np.int64),
        first_alleles=Strings.from_values(minor_alleles),
        second_alleles=Strings.from_values(major_alleles),
    )
    return variants, pack_codes(codes[:record_count]), counters
