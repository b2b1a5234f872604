from collections import Counter
from pathlib import Path

import pytest

from genokern import InputError, kmers
from genokern.cli import run_command
from genokern.formats.indexes import kff_reader
from tests.helpers import generate_bases
from tests.kmers.helpers import assert_counts_equal
from tests.kmers.kff_helpers import format_kff_file, format_raw_section, format_variables, pack_bases
from tests.reference import kmers as model

K = 11
KMERS = sorted(model.count_kmers([generate_bases(200)], K))
ROWS = [(kmer, index % 7 + 1) for index, kmer in enumerate(KMERS)]
REPEATED_ROWS = [(KMERS[3], 9), (KMERS[50], 1)]


def write_kff(sections, **header_fields):
    """Write a file with `header_fields` that declares unique, ordered k-mers, whatever the rows of its `sections`."""
    encoded_sections = [format_variables(k=K, max=1, data_size=1, ordered=1)]
    for rows in sections:
        encoded_sections.append(format_raw_section([pack_bases(kmer, "ACGT") + bytes([count]) for kmer, count in rows]))
    Path("counts.kff").write_bytes(format_kff_file("ACGT", encoded_sections, is_unique=True, **header_fields))


@pytest.mark.parametrize(
    ("sections", "is_canonical"),
    [
        ([ROWS, REPEATED_ROWS], False),
        ([sorted(ROWS + REPEATED_ROWS)], False),
        ([(ROWS + REPEATED_ROWS)[::-1]], False),
        ([sorted(ROWS + [(model.reverse_complement(kmer), count) for kmer, count in REPEATED_ROWS])], True),
    ],
    ids=["across sections", "within a section", "unordered", "both strands"],
)
def test_duplicate_kmers_are_summed_in_every_view(sections, is_canonical):
    write_kff(sections, is_canonical=is_canonical)
    expected = Counter(dict(ROWS)) + Counter(dict(REPEATED_ROWS))
    assert len(kmers.load("counts.kff")) == len(expected)
    assert kmers.load("counts.kff").to_frame().set_index("kmer")["count"].to_dict() == expected
    counts = kmers.load("counts.kff")
    assert [counts.query(kmer)[0] for kmer in KMERS[:60]] == [expected[kmer] for kmer in KMERS[:60]]
    assert counts.query(KMERS).tolist() == [expected[kmer] for kmer in KMERS]
    assert_counts_equal(counts, expected)
    assert counts.input_summary.inferred == {"the sum for repeated k-mers": "2 entries were merged"}
    counts.write("copy.kff")
    assert_counts_equal(kmers.load("copy.kff"), expected)


@pytest.mark.parametrize("command", ["dump", "histogram"])
def test_commands_report_dropped_and_merged_entries(command, capsys):
    write_kff([ROWS, REPEATED_ROWS, [("T" * K, 0)]])
    assert run_command(["kmers", command, "counts.kff"]) == 0
    messages = capsys.readouterr().err
    assert "2 entries were merged" in messages
    assert "1 entries (count of 0: 1)" in messages


def test_notes_are_ignored_after_another_program_changed_the_layout():
    notes = b'{"genokern":1,"min_count":1,"spectrum":[[1,%d]]}' % len(ROWS)
    write_kff([ROWS[100:], ROWS[:100]], free_text=notes)
    assert_counts_equal(kmers.load("counts.kff"), dict(ROWS))


def test_sections_beyond_the_cache_limit_are_parsed_again(monkeypatch):
    monkeypatch.setattr(kff_reader, "_MAX_CACHED_SECTIONS", 2)
    write_kff([ROWS[:5], [], ROWS[5:], REPEATED_ROWS])
    counts = kmers.load("counts.kff")
    assert counts.query(KMERS[3]) == ROWS[3][1] + 9
    assert_counts_equal(counts, Counter(dict(ROWS)) + Counter(dict(REPEATED_ROWS)))


def test_block_beyond_the_memory_limit_is_rejected(override_budget):
    bases = generate_bases(3000)
    section = format_raw_section([(len(bases) - K + 1).to_bytes(2) + pack_bases(bases, "ACGT")])
    Path("counts.kff").write_bytes(format_kff_file("ACGT", [format_variables(k=K, max=5000, data_size=0), section]))
    assert_counts_equal(kmers.load("counts.kff"), model.count_kmers([bases], K, canonical=False))
    override_budget(max_record_bytes=20_000)
    with pytest.raises(InputError, match=r"counts\.kff has a block of over .* raise memory"):
        kmers.load("counts.kff")
