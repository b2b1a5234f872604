"""The BAM record helpers, against records that htslib wrote."""

import gzip
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern.formats.reads import bam_records
from genokern.jit.cpu import kernel
from genokern.jit.memory import get_pointer

FORWARD_PAIRS = bam_records.create_pair_table(bam_records.SEQUENCE_CHARACTERS)
REVERSED_PAIRS = bam_records.create_pair_table(bam_records.SEQUENCE_CHARACTERS, is_reversed=True)


@kernel
def decode_record(data, forward_bases, reversed_bases):
    record = get_pointer(data, 0)
    bam_records.decode_sequence(record, get_pointer(FORWARD_PAIRS, 0), get_pointer(forward_bases, 1))
    bam_records.decode_reversed_sequence(record, get_pointer(REVERSED_PAIRS, 0), get_pointer(reversed_bases, 1))
    return (
        bam_records.get_record_bytes(record),
        bam_records.has_valid_lengths(record),
        bam_records.get_name(record)[bam_records.get_name_length(record) - 2],
        bam_records.get_flags(record),
        bam_records.get_contig_id(record),
        bam_records.get_position(record),
        bam_records.get_mapping_quality(record),
        bam_records.get_operation(record, bam_records.get_operation_count(record) - 1),
        bam_records.get_mate_contig_id(record),
        bam_records.get_mate_position(record),
        bam_records.get_template_length(record),
        bam_records.get_qualities(record)[bam_records.get_sequence_length(record) - 1],
    )


@pytest.mark.parametrize("bases", ["=ACMGRSVTWYHKDBN", "ACGTN"])
def test_helpers_decode_every_field(bases):
    header = {"SQ": [{"SN": "a", "LN": 10}, {"SN": "b", "LN": 2**30}]}
    qualities = "!" * (len(bases) - 1) + "I"
    line = f"name\t2193\tb\t1000000001\t255\t{len(bases) - 2}M2S\t*\t0\t-300\t{bases}\t{qualities}\tXX:Z:tag"
    with pysam.AlignmentFile("r.bam", "wb", header=header) as file:
        record_bytes = file.write(pysam.AlignedSegment.fromstring(line, file.header))
    data = np.frombuffer(gzip.decompress(Path("r.bam").read_bytes())[-record_bytes:], np.uint8)
    forward_bases, reversed_bases = np.zeros((2, len(bases) + 2), np.uint8)
    expected = (record_bytes, True, ord("e"), 2193, 1, 10**9, 255, (bam_records.SOFT_CLIP, 2), -1, -1, -300, 40)
    assert decode_record(data, forward_bases, reversed_bases) == expected
    assert forward_bases[1:-1].tobytes().decode() == bases
    assert reversed_bases[1:-1].tobytes().decode() == bases[::-1]
