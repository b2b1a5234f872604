import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import InputError, pairhmm
from genokern.pairhmm import Region
from genokern.pairhmm.haplotype_schedule import STREAM_PASS_COUNT, create_schedule
from genokern.pairhmm.model import MAX_FAST_READ_LENGTH
from genokern.pairhmm.operation import LIKELIHOODS, compute_on_worker
from genokern.pairhmm.tasks import LikelihoodTask
from genokern.runtime.device import CPU
from genokern.runtime.workers import Worker
from tests.pairhmm.helpers import limit_task_cost
from tests.reference import pairhmm as reference_model

# The ranges of the base, insertion, deletion and continuation qualities.
TYPICAL_QUALITIES = [(6, 42), (25, 46), (25, 46), (10, 11)]
EXTREME_QUALITIES = [(0, 94), (0, 60), (0, 60), (0, 60)]


def generate_sequence(random, length, alphabet="ACGT"):
    return "".join(random.choice(list(alphabet), length))


def mutate_sequence(random, sequence, edit_count, alphabet="ACGT"):
    for _ in range(edit_count):
        start = random.integers(len(sequence))
        inserted_bases = generate_sequence(random, random.integers(1, 3), alphabet)
        sequence = sequence[:start] + inserted_bases + sequence[start + random.integers(3) :]
    return sequence


def generate_region(
    seed, read_lengths, haplotype_count, haplotype_length, quality_ranges=TYPICAL_QUALITIES, alphabet="ACGT"
):
    """Return a region whose haplotypes descend from one another, so that they share prefixes of many lengths."""
    random = np.random.default_rng(seed)
    haplotypes = [generate_sequence(random, haplotype_length, alphabet)]
    while len(haplotypes) < haplotype_count:
        parent = haplotypes[random.integers(len(haplotypes))]
        child = mutate_sequence(random, parent, random.integers(2), alphabet)
        haplotypes.append(child[: max(haplotype_length + 1 - random.integers(2) * 3, 1)])
    reads = []
    for length in read_lengths:
        source = mutate_sequence(random, haplotypes[random.integers(haplotype_count)], random.integers(3), alphabet)
        start = random.integers(max(len(source) - length, 1))
        reads.append((source[start:] + generate_sequence(random, length))[:length])
    qualities, *gap_tracks = ([random.integers(*limits, len(read)) for read in reads] for limits in quality_ranges)
    return Region(reads, qualities, haplotypes, *gap_tracks)


def assert_close(actual, expected):
    """Assert that `actual` is within 1e-5 of `expected`, or 1e-6 relative if that is larger. -inf must be exact."""
    assert np.shape(actual) == np.shape(expected)
    assert np.ravel(actual) == pytest.approx(np.ravel(expected), abs=1e-5, rel=1e-6)


@settings(max_examples=80)
@given(
    seed=st.integers(0, 2**32),
    read_lengths=st.lists(st.sampled_from([1, 2, 7, 8, 19, 20, 31, 32, 47, 48, 63, 64, 65, 101]), max_size=5),
    haplotype_count=st.integers(1, 6),
    haplotype_length=st.sampled_from([1, 3, 4, 5, 16, 17, 90, 130]),
    quality_ranges=st.sampled_from([TYPICAL_QUALITIES, EXTREME_QUALITIES, [(0, 8)] * 4, [(0, 256)] * 4]),
    alphabet=st.sampled_from(["ACGT", "ACGTN", "AC", "ACGTNRa"]),
)
def test_random_regions_match_reference_model(
    device, seed, read_lengths, haplotype_count, haplotype_length, quality_ranges, alphabet
):
    region = generate_region(seed, read_lengths, haplotype_count, haplotype_length, quality_ranges, alphabet)
    assert_close(pairhmm.likelihoods(region, device=device), reference_model.compute_matrix(region))


@pytest.mark.parametrize("quality_ranges", [TYPICAL_QUALITIES, EXTREME_QUALITIES])
def test_read_lengths_around_kernel_limits_match_reference_model(device, quality_ranges):
    region = generate_region(1, [151, 255, 256, 257, 319, 320, 321, 512, 700], 2, 720, quality_ranges)
    assert_close(pairhmm.likelihoods(region, device=device), reference_model.compute_matrix(region))


def test_prefixes_and_suffixes_of_haplotype_match_reference_model(device):
    haplotype = generate_sequence(np.random.default_rng(9), 131)
    reads = [haplotype[span] for length in range(1, 131) for span in (slice(length), slice(-length, None))]
    region = Region(reads, 35, [haplotype, "T" + haplotype[1:], haplotype + "R"])
    assert_close(pairhmm.likelihoods(region, device=device), reference_model.compute_matrix(region))


def test_rounding_error_does_not_accumulate_over_equal_qualities(device):
    read = generate_sequence(np.random.default_rng(2), MAX_FAST_READ_LENGTH)
    combinations = list(itertools.product([13, 20, 30, 37, 40, 60], [6, 10, 25, 40, 45], [3, 10]))
    qualities, opens, continuation = (
        [np.full(len(read), value) for value in track] for track in np.transpose(combinations)
    )
    region = Region([read] * len(combinations), qualities, [f"AC{read}GT"], opens, opens, continuation)
    assert_close(pairhmm.likelihoods(region, device=device), reference_model.compute_matrix(region))


def test_long_deletion_does_not_underflow_float64(device):
    random = np.random.default_rng(3)
    left, deleted, right = (generate_sequence(random, 1500) for _ in range(3))
    region = Region([left + right], 40, [left + deleted + right], continuation=[np.repeat([10, 30], [1500, 1500])])
    actual = pairhmm.likelihoods(region, device=device)
    assert_close(actual, reference_model.compute_matrix(region))
    assert -1510 < actual[0, 0] < -1400


@pytest.mark.parametrize(
    ("read", "haplotype"), [("ACGT" * 25_000, "ACGTA" * 4), ("A" * 30, "A" * 100_000)], ids=["read", "haplotype"]
)
def test_100_kb_sequence_matches_reference_model(device, read, haplotype):
    region = Region([read], 30, [haplotype])
    assert_close(pairhmm.likelihoods(region, device=device), reference_model.compute_matrix(region))


@pytest.mark.parametrize(
    "region",
    [
        generate_region(4, [*range(1, 40), 150, 400], 5, 160),
        generate_region(5, [30, 9], 300, 70),
        generate_region(6, [25], 4, 4000),
        Region(["ACAAC"], 20, ["A" * 4 * depth + "C" * 6 for depth in range(12)] + ["A" * 8] * 2 + ["A" * 4]),
        Region(["ACAAC"], 20, ["C" * 4 * depth + "A" * 6 for depth in range(12)]),
    ],
    ids=[
        "ragged reads",
        "many haplotypes",
        "several streams",
        "more branches than slots",
        "branches in ascending order",
    ],
)
def test_value_is_independent_of_other_pairs(device, region):
    def extract_pair(read, haplotype):
        tracks = [track if np.isscalar(track) else track[read : read + 1] for track in (region.qualities, *region[3:])]
        return Region([region.reads[read]], tracks[0], [haplotype], *tracks[1:])

    single_pairs = [
        extract_pair(read, haplotype) for read in range(len(region.reads)) for haplotype in region.haplotypes
    ]
    actual = pairhmm.likelihoods(region, device=device)
    np.testing.assert_array_equal(actual.ravel(), pairhmm.likelihoods(single_pairs, device=device).values)
    assert_close(actual, reference_model.compute_matrix(region))


def test_shared_prefixes_are_computed_once():
    prefix = generate_sequence(np.random.default_rng(7), 400)
    regions = pairhmm.pack([Region(["ACGT"], 30, [prefix + "AAAA", prefix[:200] + "NNNN", prefix + "CCCC"])])
    assert create_schedule(Worker(CPU), regions).streams[:, STREAM_PASS_COUNT].sum() == 100 + 3


@pytest.mark.parametrize("task_cost", [1, 30_000, 400_000])
def test_values_are_independent_of_task_size(device, monkeypatch, task_cost):
    regions = [
        generate_region(seed, [seed + 1] * (seed % 5 * 9) + [330] * (seed % 3), 1 + seed % 4, 60) for seed in range(20)
    ]
    regions[7:7] = [Region([], [], ["ACGT"]), Region(["ACGT", "A" * 400], 30, []), Region([], [], [])]
    expected = [pairhmm.likelihoods(region, device=device) for region in regions]
    limit_task_cost(monkeypatch, device, task_cost)
    actual = pairhmm.likelihoods(regions, device=device, threads=3)
    assert len(actual) == len(expected)
    for matrices in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(*matrices)


def test_text_bytes_arrays_and_packed_regions_give_equal_values(device):
    region = generate_region(8, [12] * 3, 2, 30)
    expected = pairhmm.likelihoods(region, device=device)
    text_tracks = [[bytes(np.uint8(row + 33)).decode() for row in track] for track in (region.qualities, *region[3:5])]
    text_region = Region(region.reads, text_tracks[0], region.haplotypes, *text_tracks[1:])
    bytes_region = Region(*([text.encode() for text in field] for field in text_region[:5]))
    array_region = Region(
        np.array([list(read.encode()) for read in region.reads]), np.array(region.qualities), *region[2:]
    )
    packed = pairhmm.pack([region, region])
    int32_regions = packed._replace(read_offsets=packed.read_offsets.astype(np.int32), continuation=10)
    for matrix in [
        *pairhmm.likelihoods([text_region, bytes_region, array_region], device=device),
        *pairhmm.likelihoods(int32_regions, device=device),
    ]:
        np.testing.assert_array_equal(matrix, expected)
    frame = pairhmm.likelihoods(packed, device=device).to_frame().set_index(["region", "read", "haplotype"])
    assert frame.log10_likelihood[1, 2, 0] == expected[2, 0]


def test_default_gap_qualities_equal_those_of_gatk():
    region = Region(["ACGTTTACG"], 30, ["TTACGTTACGA"])
    assert_close(
        pairhmm.likelihoods(region),
        reference_model.compute_matrix(region._replace(insertion=45, deletion=45, continuation=10)),
    )


def test_input_without_reads_gives_empty_result(device):
    assert pairhmm.likelihoods(Region([], [], ["ACGT", "A"]), device=device).shape == (0, 2)
    assert len(pairhmm.likelihoods([], device=device)) == 0


def test_denormal_mode_of_calling_thread_is_restored():
    pairhmm.likelihoods(Region(["ACGT", "A" * 400], 30, ["ACGT"]), device="cpu")
    assert np.float32(1e-38) / np.float32(16) > 0


VALID_REGION = Region(["ACGT", "AC"], ["IIII", "II"], ["ACGT"])


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (VALID_REGION._replace(reads=["ACGT", ""]), "read 1 is empty"),
        ([VALID_REGION, VALID_REGION._replace(haplotypes=[""])], "region 1: haplotype 0 is empty"),
        (VALID_REGION._replace(haplotypes="ACGT"), "as a list"),
        (VALID_REGION._replace(qualities=["IIII", "I"]), "1 values for read 1, which has 2 bases"),
        (VALID_REGION._replace(deletion=["IIII"]), "deletion has 1 entries for 2 reads"),
        (VALID_REGION._replace(qualities=[bytes([30] * 4), bytes([30] * 2)]), "Phred \\+ 33"),
        (VALID_REGION._replace(qualities=[[30] * 4, [30, -1]]), "from 0 to 255"),
        (VALID_REGION._replace(continuation=0.1), "one integer"),
        (VALID_REGION._replace(reads=["ACGT", "AÇ"]), "ASCII"),
        ([tuple(VALID_REGION)], "must be a genokern.pairhmm.Region, got tuple"),
        (pairhmm.pack([VALID_REGION])._replace(read_offsets=[0, 9, 6]), "read_offsets"),
        (pairhmm.pack([VALID_REGION])._replace(region_haplotypes=[0, 0, 1]), "same length"),
        (pairhmm.pack([VALID_REGION])._replace(insertion=[45]), "insertion has 1 values for 6 bases"),
    ],
)
def test_invalid_regions_are_rejected(regions, message):
    with pytest.raises(InputError, match=message):
        pairhmm.likelihoods(regions)


def test_unknown_keyword_raises_type_error_of_public_function():
    with pytest.raises(TypeError, match=r"likelihoods\(\) got an unexpected keyword argument 'thread'"):
        pairhmm.likelihoods(VALID_REGION, thread=2)


def test_split_tasks_fill_the_output_of_their_parent():
    regions = pairhmm.pack([generate_region(seed, [30] * 20, 3, 60) for seed in range(4)])
    cell_count, pair_count = regions.count_cells_and_pairs()
    output = np.zeros(pair_count)
    tasks = LikelihoodTask(regions, cell_count, output).split()
    assert len(tasks) > 1
    assert sum(task.size for task in tasks) == cell_count
    for task in tasks:
        LIKELIHOODS.get_implementation("cpu").execute_task(Worker(CPU), None, task)
    np.testing.assert_array_equal(output, pairhmm.likelihoods(regions, device="cpu").values)
    np.testing.assert_array_equal(output, compute_on_worker(Worker(CPU), regions))


def test_real_batches_and_edge_cases_match_gkl(device, reference):
    data = reference / "pairhmm" / "data"
    cases = sorted((reference / "pairhmm" / "cases").glob("*.in"))
    for path, expected in [
        (data / "10s.in", data / "10s.gkl_float64.txt"),
        *((case, case.with_suffix(".expected")) for case in cases),
    ]:
        assert_close(pairhmm.likelihoods(path, device=device).values, np.loadtxt(expected, ndmin=1))
    lines = (data / "pairhmm-testdata.txt").read_text().splitlines()[1:]
    actual = pairhmm.likelihoods(data / "pairhmm-testdata.txt", device=device)
    assert_close(actual, [[[float(line.split()[-1])]] for line in lines])
    assert len(cases) == 11
