from collections import deque
from pathlib import Path

import pytest

from genokern import InputError, kmers
from genokern.cli import run_command
from genokern.formats.reads.read_files import ReadFiles
from tests.helpers import generate_bases
from tests.kmers.helpers import format_sam_record

READ = generate_bases(60)
FILTERED_RECORDS = [
    format_sam_record(READ, flag=0x100),
    format_sam_record("*", flag=0x100),
    format_sam_record(READ, flag=0x800),
    format_sam_record("*"),
]
HEADER = "@HD\tVN:1.6\n"
EXPECTED_COUNTS = {"secondary": 2, "supplementary": 1, "no sequence": 1}


@pytest.fixture
def sam_path():
    records = [*FILTERED_RECORDS, format_sam_record(READ), format_sam_record(READ, qualities="#" * len(READ))]
    Path("reads.sam").write_text(HEADER + "".join(records))
    return "reads.sam"


def test_repeated_passes_do_not_recount_filtered_reads(sam_path):
    files = ReadFiles([sam_path], overlap=0)
    for _ in range(3):
        deque(files.read_file_blocks(0, 2**20, 2**20, 1), maxlen=0)
    assert files.input_summary.filtered == {"reads": EXPECTED_COUNTS}


@pytest.mark.parametrize("k", [5, 21])
def test_result_has_filtered_counts_also_from_checkpoint(sam_path, k):
    for checkpoint in (None, "checkpoint", "checkpoint"):
        counts = kmers.count(sam_path, k=k, min_quality=20, checkpoint=checkpoint)
        assert counts.input_summary.filtered == {"reads": EXPECTED_COUNTS | {"low quality": 1}}


def test_command_reports_filtered_reads(sam_path, capsys):
    assert run_command(["kmers", "count", sam_path, "-o", "counts.kff"]) == 0
    assert "Filtered out 4 reads (secondary: 2, supplementary: 1, no sequence: 1)" in capsys.readouterr().err


def test_file_with_only_filtered_records_is_rejected(sam_path):
    Path("secondary.sam").write_text(HEADER + "".join(FILTERED_RECORDS))
    with pytest.raises(InputError, match=r"all reads of secondary\.sam were filtered out \(secondary: 2"):
        kmers.count([sam_path, "secondary.sam"])
