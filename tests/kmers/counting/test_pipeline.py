import csv
import hashlib
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from genokern import InputError, kmers
from genokern.kmers.counting import dense
from tests.helpers import format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal, dump_to_bytes
from tests.reference import kmers as model

SEGMENTS = st.one_of(
    st.builds(generate_bases, st.integers(0, 150), st.integers(0, 3)),
    st.builds(str.__mul__, st.text("ACGTacgt", min_size=1, max_size=4), st.integers(1, 70)),
    st.text("NnRU-.", max_size=2),
)
SEQUENCES = st.lists(SEGMENTS, max_size=5).map("".join)


@settings(max_examples=60)
@given(st.lists(SEQUENCES, max_size=6), st.integers(1, 32), st.booleans(), st.integers(1, 3))
@example(["T" * 90, "A" * 40], 32, False, 1)
@example(["ACGT" * 30], 32, True, 1)
def test_counts_of_arbitrary_sequences_match_the_model(device, sequences, k, canonical, min_count):
    sequences = [*sequences, *(model.reverse_complement(sequence.upper()) for sequence in sequences[:2])]
    counts = kmers.count(sequences=sequences, k=k, canonical=canonical, min_count=min_count, device=device)
    assert_counts_equal(counts, model.count_kmers(sequences, k, canonical), min_count)


@pytest.mark.parametrize("k", range(1, 33))
def test_counts_match_the_model_for_every_kmer_length(device, k):
    genome = generate_bases(2500, k)
    reads = [genome, *sample_reads(genome, 30), *sample_reads(model.reverse_complement(genome), 30)]
    assert_counts_equal(kmers.count(sequences=reads, k=k, min_count=1, device=device), model.count_kmers(reads, k))


@pytest.mark.parametrize("length", [62, 63, 64, 1022, 1023, 1024, 2046, 2047, 2048, 2049])
def test_read_that_ends_near_a_tile_boundary_is_counted(device, length):
    reads = [generate_bases(length)]
    assert_counts_equal(kmers.count(sequences=reads, min_count=1, device=device), model.count_kmers(reads, 31))


@pytest.mark.parametrize("min_quality", [0, 20, 40])
def test_quality_filter_excludes_the_same_reads_as_the_model(device, min_quality):
    reads = [generate_bases(40 + index, index) for index in range(120)]
    qualities = []
    passing_reads = []
    for index, read in enumerate(reads):
        # The symbols 4, 5 and I are the qualities 19, 20 and 40.
        symbols = ("5" * (index % 3) + "4" * (index % 17)).rjust(len(read), "I")
        qualities.append(symbols[::-1] if index % 2 else symbols)
        if model.passes_quality_filter(symbols, min_quality):
            passing_reads.append(read)
    Path("reads.fq").write_text(format_fastq(reads, qualities))
    counts = kmers.count("reads.fq", min_count=1, min_quality=min_quality, device=device)
    assert_counts_equal(counts, model.count_kmers(passing_reads, 31))
    assert counts.reads == len(reads)
    assert counts.dropped_reads == len(reads) - len(passing_reads)


@pytest.mark.parametrize(("thread_count", "min_count", "device_bytes"), [(1, 1, 0), (3, 2, 30_000)])
def test_spilled_partitions_give_the_same_counts(device, override_budget, thread_count, min_count, device_bytes):
    reads = [*sample_reads(generate_bases(20_000), 600), "A" * 5000, *[generate_bases(80, 1)] * 300]
    Path("reads.fq").write_text(format_fastq(reads))
    override_budget(
        block_bytes=5000,
        partition_bytes=40_000,
        buffer_records=300,
        device_partition_bytes=device_bytes,
        device_table_slots=2000,
    )
    counts = kmers.count("reads.fq", min_count=min_count, threads=thread_count, device=device)
    assert_counts_equal(counts, model.count_kmers(reads, 31), min_count)
    assert counts.spilled_bytes > 0


@pytest.mark.parametrize("min_count", [1, 2])
def test_partition_that_exceeds_its_table_is_pruned_or_split(device, override_budget, min_count):
    # Most of these k-mers have the same minimizer and prefix, as those of amplicons with random tags do.
    reads = [generate_bases(25) + generate_bases(6, seed) for seed in range(1500)]
    override_budget(buffer_records=200, device_table_slots=200)
    counts = kmers.count(sequences=reads, canonical=False, min_count=min_count, device=device)
    assert_counts_equal(counts, model.count_kmers(reads, 31, canonical=False), min_count)
    assert (counts.pruned > 0) == (min_count > 1)


def test_large_counts_do_not_saturate(device):
    counts = kmers.count(sequences=["A" * 20_000_030, "CA" * 5000], device=device)
    counts.write("counts.kff")
    assert kmers.load("counts.kff").counts.tolist() == [20_000_000, 4985, 4985]


def test_memory_limit_holds_for_a_larger_result(tmp_path, monkeypatch, peak_memory):
    limit_bytes = 410 * 2**20
    kmers.simulate("sample", genome=40_000_000, depth=1, error_rate=0.1)
    temporary_directory = tmp_path / "scratch"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    command = ["kmers", "count", "sample.normal.fq", "--min-count", "1", "-o", "counts.kff"]
    assert peak_memory(*command, "--memory", "410M", "--device", "cpu") < limit_bytes
    assert 16 * len(kmers.load("counts.kff")) > limit_bytes
    assert list(temporary_directory.iterdir()) == []


def test_full_temporary_directory_error_names_tmpdir(override_budget, monkeypatch):
    override_budget(partition_bytes=1)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: io.FileIO("/dev/full", "w"))
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        kmers.count(sequences=[generate_bases(100)], device="cpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 33}, "from 1 to 32"),
        ({"k": 0}, "from 1 to 32"),
        ({"min_count": 0}, "^min_count must be at least 1, got 0$"),
        ({"min_count": 2**63}, "^min_count must be less than"),
        ({"min_quality": 200}, "^min_quality must be from 0 to 93, got 200$"),
        ({"memory": "100M"}, "raise memory"),
        ({"reads": "reads.fq"}, "either `reads` or `sequences`"),
        ({"sequences": None}, "either `reads` or `sequences`"),
        ({"reads": [], "sequences": None}, "at least one file"),
        ({"sequences": [5]}, "string or bytes"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        kmers.count(**{"sequences": ["ACGT"]} | options)


def test_unknown_keyword_error_names_the_public_function():
    with pytest.raises(TypeError, match=r"^count\(\) got an unexpected keyword argument 'thread'$"):
        kmers.count(sequences=["ACGT"], thread=1)
    with pytest.raises(TypeError, match=r"^load\(\) got an unexpected keyword argument 'thread'$"):
        kmers.load("counts.kff", thread=1)


def test_dump_and_spectrum_match_kmc(device, reference):
    data_directory = reference / "kmers" / "data"
    rows = list(csv.DictReader((data_directory / "expected" / "kmc.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        expected_histogram = (data_directory / "expected" / f"{row['sample']}.k{row['k']}.hist").read_text()
        for min_count, suffix in ((1, "fq.gz"), (2, "bam")):
            path = data_directory / f"{row['sample']}.{suffix}"
            counts = kmers.count(path, k=int(row["k"]), min_count=min_count, device=device)
            assert hashlib.sha256(dump_to_bytes(counts)).hexdigest() == row[f"sha256_ci{min_count}"]
            counts.write("counts.kff")
            kmers.load("counts.kff").spectrum.write("histogram")
            assert Path("histogram").read_text() == expected_histogram.replace("\t", " ")


def test_reference_edge_cases_give_the_expected_dump_or_error(device, reference):
    case_directory = reference / "kmers" / "cases"
    paths = sorted(case_directory.glob("*.f[aq]*"))
    assert len(paths) == 17
    for path in paths:
        case_name = path.name.partition(".")[0]
        if case_name.startswith("truncated"):
            with pytest.raises(InputError, match=f"{path.name}.* truncated"):
                kmers.count(path, device=device)
            continue
        expected_path = case_directory / f"{case_name}.expected.tsv"
        if not expected_path.exists():
            expected_path = case_directory / "base.expected.tsv"
        expected = b"" if case_name == "empty" else expected_path.read_bytes()
        assert dump_to_bytes(kmers.count(path, min_count=1, device=device)) == expected, case_name


@pytest.mark.parametrize("k", [12, 32])
def test_kmers_with_a_long_common_prefix_are_sorted_in_small_buffers(device, override_budget, k):
    reads = ["C" * (k - 6) + generate_bases(6, seed) for seed in range(1500)]
    override_budget(buffer_records=40, device_table_slots=400, device_partition_bytes=0)
    counts = kmers.count(sequences=reads, k=k, canonical=False, min_count=1, device=device)
    assert_counts_equal(counts, model.count_kmers(reads, k, canonical=False))


@pytest.mark.parametrize("k", [3, 10, 11])
def test_per_worker_arrays_are_flushed_before_they_overflow(override_budget, monkeypatch, k):
    max_kmer_count = 9000
    array_sums = []
    reserve_array = dense.PerWorkerCounts.reserve_array

    def record_array_sum(*arguments):
        array = reserve_array(*arguments)
        array_sums.append(int(array.sum()))
        return array

    monkeypatch.setattr(dense.PerWorkerCounts, "reserve_array", record_array_sum)
    monkeypatch.setattr(dense, "estimate_per_worker_bytes", lambda *_: 0)
    monkeypatch.setattr(dense, "_MAX_KMERS_PER_ARRAY", max_kmer_count)
    override_budget(block_bytes=2000)
    reads = sample_reads(generate_bases(3000), 300)
    Path("reads.fq").write_text(format_fastq(reads))
    counts = kmers.count("reads.fq", k=k, min_count=1, device="cpu", threads=2)
    assert_counts_equal(counts, model.count_kmers(reads, k))
    assert counts.spectrum.total > 2 * max_kmer_count
    assert 0 < max(array_sums) < max_kmer_count
