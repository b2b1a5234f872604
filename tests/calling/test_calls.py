"""Calls against simulated truth, the reference model and real reads, and the errors for invalid input."""

import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pysam
import pytest
from scipy import stats

from genokern import InputError, calling
from genokern.calling import api
from genokern.cli import run_command
from genokern.formats.alignments.bam_fetch_client import BamFetcher
from genokern.formats.reads.fasta import read_sequences, write_fasta
from tests.calling.helpers import (
    CONTIG_ID,
    GENOME,
    add_snp,
    call_genotypes,
    call_record_lines,
    tile_reads,
    write_reads,
)
from tests.helpers import list_messages
from tests.reference import calling as model


def read_copy_counts(path, min_quality=0):
    """Return the copy count of each called allele of the VCF at `path`, by its position and its trimmed REF and ALT."""
    copy_counts = {}
    for record in pysam.VariantFile(path):
        for allele_index, alternate in enumerate(map(str.upper, record.alts), 1):
            reference = record.ref.upper()
            while min(len(reference), len(alternate)) > 1 and reference[-1] == alternate[-1]:
                reference = reference[:-1]
                alternate = alternate[:-1]
            copy_count = record.samples[0]["GT"].count(allele_index)
            if copy_count and alternate != "*" and record.qual >= min_quality:
                copy_counts[record.pos, reference, alternate] = copy_count
    return copy_counts


def parse_integers(text):
    return list(map(int, text.split(",")))


def test_command_recovers_planted_variants_in_repeats_and_long_indels(simulated_paths, device):
    bam_path, fasta_path = simulated_paths
    arguments = ["call", bam_path, "--reference", fasta_path, "-o", "c.vcf.gz", "--plot", "p.png", "--device", device]
    assert run_command(arguments) == 0
    expected = read_copy_counts(bam_path.replace(".bam", ".truth.vcf"))
    actual = read_copy_counts("c.vcf.gz")
    assert len(expected.items() ^ actual.items()) <= 0.02 * len(expected)
    assert max(abs(len(reference) - len(alternate)) for _, reference, alternate in expected.keys() & actual.keys()) > 30
    indexed_positions = [record.pos for record in pysam.VariantFile("c.vcf.gz").fetch("chr1")]
    assert indexed_positions == sorted(position for position, _, _ in actual)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_records_are_independent_of_regions_windows_and_threads(simulated_paths, monkeypatch):
    expected = call_record_lines(*simulated_paths, device="cpu", threads=1)
    positions = [int(line.split()[1]) for line in expected]
    boundaries = sorted({0, *positions[::9], *(position - 1 for position in positions[4::9]), 150_000})
    spans = list(itertools.pairwise(boundaries))
    even_regions = [f"chr1:{start + 1}-{stop:,}" for start, stop in spans[::2]]
    odd_lines = [f"chr1\t{start}\t{stop}\r\n" for start, stop in spans[1::2]]
    Path("odd.bed").write_text("".join(["chrom\tstart\tend\r\n", *odd_lines]))
    monkeypatch.setattr(api, "_MAX_WINDOW_EXTENT", 997)
    actual = call_record_lines(*simulated_paths, regions=even_regions, device="cpu", threads=2)
    actual += call_record_lines(*simulated_paths, regions="odd.bed", device="cpu", threads=2)
    assert sorted(actual) == sorted(expected)


def test_cram_and_bam_give_equal_records(simulated_paths):
    bam_path, fasta_path = simulated_paths
    pysam.view("-C", "-T", fasta_path, "-o", "s.cram", bam_path, catch_stdout=False)
    pysam.index("s.cram")
    expected = call_record_lines(*simulated_paths, device="cpu")
    assert len(expected) > 100
    assert call_record_lines("s.cram", fasta_path, device="cpu") == expected


@pytest.mark.skipif(not shutil.which("bcftools"), reason="bcftools is not installed")
def test_bcftools_norm_changes_no_record(simulated_paths):
    calling.call(*simulated_paths, haploid="chr1:1-50000").write("c.vcf.gz")
    command = ["bcftools", "norm", "-f", simulated_paths[1], "-r", "chr1", "c.vcf.gz"]
    (line,) = subprocess.run(command, capture_output=True, check=True).stderr.splitlines()
    assert set(line.split(b"/")[-3:]) == {b"0"}


def test_snp_likelihoods_and_annotations_match_the_reference_model():
    random = np.random.default_rng(1)
    is_variant = np.arange(30) % 3 == 0
    qualities = random.integers(20, 40, 30)
    starts = random.integers(1425, 1475, 30)
    mapping_qualities = random.integers(40, 60, 30)
    is_reversed = random.random(30) < 0.4 + 0.4 * is_variant
    reads = []
    for index, start in enumerate(starts.tolist()):
        haplotype = add_snp(1500) if is_variant[index] else GENOME
        fields = {
            "query_qualities": [int(qualities[index])] * 100,
            "mapping_quality": int(mapping_qualities[index]),
            "flag": 0x10 * int(is_reversed[index]),
        }
        reads += tile_reads(haplotype, [start], **fields)
    (call,) = calling.call(*write_reads(reads)).to_frame().itertuples()
    assert [1501, GENOME[1500], add_snp(1500)[1500]] == [call.POS, call.REF, call.ALT]
    assert [call.GT, call.AD, call.DP] == ["0/1", "20,10", 30]
    phred_likelihoods = parse_integers(call.PL)
    np.testing.assert_allclose(phred_likelihoods, model.compute_genotype_likelihoods(is_variant, qualities), rtol=0.01)
    strand_counts = np.histogram2d(is_variant, is_reversed, 2)[0]
    odds = (strand_counts[:, 0] + 1) / (strand_counts[:, 1] + 1)
    expected = {
        "QUAL": model.compute_site_quality(phred_likelihoods),
        "QD": call.QUAL / 30,
        "MQ": np.sqrt(np.mean(mapping_qualities**2)),
        "FS": -10 * np.log10(stats.fisher_exact(strand_counts).pvalue),
        "SOR": np.log(odds[0] / odds[1] + odds[1] / odds[0]) + np.diff(np.abs(np.log(odds)))[0],
        "BaseQRankSum": model.compute_rank_sum(qualities, is_variant),
        "MQRankSum": model.compute_rank_sum(mapping_qualities, is_variant),
        "ReadPosRankSum": model.compute_rank_sum(np.minimum(1500 - starts, starts + 99 - 1500), is_variant),
    }
    assert {name: getattr(call, name) for name in expected} == pytest.approx(expected, abs=0.01)


def test_reference_model_reproduces_a_gatk_quality():
    assert model.compute_site_quality([934, 0, 1248]) == pytest.approx(926.64, abs=0.01)


@pytest.mark.parametrize("fields", [{"flag": 0x400}, {"flag": 0x200}, {"flag": 0x100}, {"mapping_quality": 19}])
def test_filtered_reads_give_no_call(fields):
    assert call_genotypes(*write_reads(tile_reads(GENOME) + tile_reads(add_snp(1500), **fields))) == []


def test_overlapping_mates_count_once():
    reads = []
    for start in range(1430, 1450, 4):
        mate_start = start + 20
        fields = {"query_name": f"p{start}", "query_qualities": [40] * 100, "next_reference_id": CONTIG_ID}
        left_fields = {"flag": 99, "next_reference_start": mate_start, "template_length": 120}
        right_fields = {"flag": 147, "next_reference_start": start, "template_length": -120}
        reads += tile_reads(add_snp(1500), [start], **fields, **left_fields)
        reads += tile_reads(add_snp(1500), [mate_start], **fields, **right_fields)
    (call,) = calling.call(*write_reads(reads)).to_frame().itertuples()
    expected = model.compute_genotype_likelihoods([True] * 10, [20] * 10)
    np.testing.assert_allclose(parse_integers(call.PL), expected, rtol=0.02)


def test_snp_inside_a_deletion_has_a_spanning_allele():
    deletion_reads = [
        (start, GENOME[start:1497] + GENOME[1505 : start + 108], {"cigarstring": f"{1497 - start}M8D{start - 1397}M"})
        for start in range(1420, 1480, 4)
    ]
    deletion, snp = calling.call(*write_reads(tile_reads(add_snp(1500)) + deletion_reads)).to_frame().itertuples()
    assert [GENOME[deletion.POS - 1 :][:9], deletion.REF[0], "0/1"] == [deletion.REF, deletion.ALT, deletion.GT]
    assert [1501, f"{add_snp(1500)[1500]},*", "1/2"] == [snp.POS, snp.ALT, snp.GT]


def test_ploidy_applies_by_region():
    haplotype = add_snp(1500, add_snp(20))
    paths = write_reads(tile_reads(haplotype) + tile_reads(haplotype, range(15)))
    calls = calling.call(*paths, haploid="chr1:1000-").to_frame().itertuples()
    assert [(call.POS, call.GT, len(parse_integers(call.PL))) for call in calls] == [(21, "1/1", 3), (1501, "1", 2)]
    assert calling.call(*paths, ploidy=1).to_frame().GT.tolist() == ["1", "1"]


@pytest.mark.parametrize("stop", [1501, 1511])
def test_first_base_of_an_interval_list_is_called(stop):
    Path("a.interval_list").write_text(f"@SQ\tSN:chr1\tLN:3000\nchr1\t1501\t{stop}\t+\ttarget\n")
    paths = write_reads(tile_reads(add_snp(1500)))
    assert call_genotypes(*paths, regions="a.interval_list") == [(1501, "1/1", "0,20")]
    assert call_genotypes(*paths, haploid="a.interval_list") == [(1501, "1", "0,20")]


def test_sample_selects_its_read_groups():
    paths = write_reads(tile_reads(add_snp(1500)) + tile_reads(GENOME, tags=[("RG", "two")]), ("one", "two"))
    assert call_genotypes(*paths, sample="one") == [(1501, "1/1", "0,20")]
    assert call_genotypes(*paths, sample="two") == []
    with pytest.raises(InputError, match="has the samples one, two; select one with sample"):
        calling.call(*paths)


def test_real_reads_match_the_truth_set(reference, device):
    directory = reference / "pairhmm" / "data"
    calling.call(directory / "NA12878.chr20.bam", directory / "chr20.fa.gz", device=device).write("c.vcf")
    (genome,) = read_sequences(directory / "chr20.fa.gz")

    def can_shift_left(old_allele, new_allele):
        shorter_allele, longer_allele = sorted((old_allele, new_allele), key=len)
        is_simple_indel = len(shorter_allele) == 1 < len(longer_allele)
        return old_allele[-1] == new_allele[-1] or (is_simple_indel and longer_allele[-1] == old_allele[0])

    def left_align(position, old_allele, new_allele):
        while can_shift_left(old_allele, new_allele):
            position -= 1
            previous_base = genome[position - 1].upper()
            old_allele = previous_base + old_allele[:-1]
            new_allele = previous_base + new_allele[:-1]
        return position, old_allele, new_allele

    def read_variants(path):
        return {left_align(*variant): count for variant, count in read_copy_counts(path, min_quality=30).items()}

    bed_rows = map(str.split, (directory / "confident.bed").read_text().splitlines())
    confident_spans = [range(int(row[1]) + 1, int(row[2]) + 1) for row in bed_rows]

    def select_confident(variants):
        return {key: count for key, count in variants.items() if any(key[0] in span for span in confident_spans)}

    expected = read_variants(directory / "truth.vcf.gz")
    actual = read_variants("c.vcf")
    assert select_confident(actual) == select_confident(expected)
    assert len(select_confident(expected)) == 49
    common_variants = expected.keys() & actual.keys()
    snp_count = sum(len(old_allele) == len(new_allele) for _, old_allele, new_allele in common_variants)
    assert snp_count >= 185
    assert len(common_variants) - snp_count >= 35
    assert sum(expected[variant] != actual[variant] for variant in common_variants) <= 3
    assert len(actual.keys() - common_variants) <= 34


def test_truncated_reference_from_the_fetch_process_is_an_error(monkeypatch):
    fetch_region = BamFetcher.fetch_region
    monkeypatch.setattr(BamFetcher, "fetch_region", lambda *arguments: fetch_region(*arguments)[:-7])
    with pytest.raises(InputError, match="cannot read all of chr1"):
        calling.call(*write_reads(tile_reads(add_snp(1500))))


@pytest.mark.parametrize("function", [calling.call, calling.stream])
def test_unknown_keyword_names_the_function(function):
    with pytest.raises(TypeError, match=rf"{function.__name__}\(\) got an unexpected keyword argument 'region'"):
        function("r.bam", "r.fa", region="chr1")


def sort_reads_by_name():
    Path("r.bam.bai").unlink()
    pysam.sort("-n", "-o", "n.bam", "r.bam")
    Path("n.bam").replace("r.bam")


@pytest.mark.parametrize(
    ("edit_files", "arguments", "message"),
    [
        (lambda: write_fasta("r.fa", {"chr1": GENOME[1:]}), [], "use the reference that"),
        (lambda: write_fasta("r.fa", {"chr1": GENOME[::-1]}), [], "of the bases near chr1:1 differ"),
        (lambda: write_fasta("r.fa", {"1": GENOME}), [], "no contig chr1; it has 1"),
        (lambda: None, ["--region", "1:5-9"], "no contig 1; it has chr1"),
        (lambda: None, ["--region", "chrX"], "select other contigs with --region"),
        (lambda: None, ["--region", "chr1:9-5"], "starts after its end"),
        (lambda: None, ["--region", "absent.bed"], "cannot read absent.bed"),
        (lambda: Path("r.bed").write_text("chr1\tNA\t9\nchr1\t5\t9\n"), ["--region", "r.bed"], "r.bed, line 1"),
        (lambda: Path("r.fa").write_text(">chr1\nAC\nACGT\nA\n"), [], "lines of unequal lengths"),
        (lambda: None, ["--sample", "nobody"], "has the samples one; select one with --sample"),
        (lambda: None, ["--ploidy", "3"], "--ploidy must be 1 or 2, got 3"),
        (lambda: Path("r.bam.bai").unlink(), [], "not indexed; run `samtools index`"),
        (sort_reads_by_name, [], "run `samtools sort`"),
        (lambda: Path("r.bam").write_bytes(Path("r.bam").read_bytes()[:-40]), [], "must be a complete BAM"),
        (lambda: write_reads([(0, GENOME)]), [], "read length limit of 1,000 bases"),
    ],
)
def test_invalid_input_gives_one_line_and_no_output(edit_files, arguments, message, capfd):
    write_reads(tile_reads(GENOME, range(0, 2900, 10)))
    edit_files()
    assert run_command(["call", "r.bam", "--reference", "r.fa", "-o", "c.vcf.gz", *arguments]) == 1
    (line,) = list_messages(capfd.readouterr().err)
    assert message in line
    assert [*Path().glob("*vcf*"), *Path().glob(".*")] == []
