"""References as users store them, the VCF as htslib reads it, and the result object."""

import bz2
import copy
import gzip
import lzma
import pickle
import textwrap
from pathlib import Path

import pysam
import pytest

from genokern import InputError, kmers
from genokern.cli import run_command
from genokern.kmers.somatic_calling import genome as genome_module
from tests.helpers import generate_bases
from tests.kmers.somatic_calling.helpers import (
    GENOME,
    call_on_reference,
    read_passing_calls,
    substitute_bases,
    tile_reads,
    write_samples,
)

pytest.importorskip("mappy")

HAPLOTYPE = substitute_bases(1008, 1009, "G", substitute_bases(1400, 1700, ""))
FASTA = ">other x\nACGT\n>chr\n" + "\n".join(textwrap.wrap(GENOME, 60)) + "\n"
COMMAND = ["kmers", "somatic", "--normal", "n.fq", "--tumor", "t.fq"]


@pytest.fixture(autouse=True)
def _write_samples(_use_empty_directory):
    write_samples(tile_reads(GENOME, GENOME), tile_reads(GENOME, HAPLOTYPE))


def format_vcf(reference_bytes):
    """Return the VCF text of the samples for a reference file with the content `reference_bytes`."""
    Path("g.fa").write_bytes(reference_bytes)
    kmers.somatic("n.fq", "t.fq", reference="g.fa").write("o.vcf")
    return Path("o.vcf").read_text()


REFERENCE_ENCODINGS = {
    "gzip": gzip.compress(FASTA.encode()),
    "bzip2": bz2.compress(FASTA.encode()),
    "xz": lzma.compress(FASTA.encode()),
    "lower case": FASTA.lower().encode(),
    "CRLF and byte-order mark": FASTA.replace("\n", "\r\n").encode("utf-8-sig"),
    "trailing spaces": FASTA.replace("\n", " \n").encode(),
    "comment lines": FASTA.replace(">chr\n", ">chr\n;a comment\n").encode(),
}


@pytest.mark.parametrize("name", REFERENCE_ENCODINGS)
def test_reference_encoding_gives_same_vcf(name):
    expected = format_vcf(FASTA.encode())
    assert "\nchr\t1009\tevent" in expected
    assert format_vcf(REFERENCE_ENCODINGS[name]) == expected


def test_reference_is_read_across_blocks(monkeypatch, override_budget):
    expected = format_vcf(FASTA.encode())
    override_budget(block_bytes=2000)
    monkeypatch.setattr(genome_module, "_BLOCK_BYTES", 300)
    monkeypatch.setattr("genokern.io.input_streams.CHUNK_BYTES", 100)
    assert format_vcf(gzip.compress(FASTA.encode())) == expected


def test_nothing_is_written_beside_reference():
    directory = Path("genomes")
    directory.mkdir()
    (directory / "g.fa").write_text(FASTA)
    directory.chmod(0o555)
    assert len(kmers.somatic("n.fq", "t.fq", reference=directory / "g.fa").passing) == 2
    assert list(directory.iterdir()) == [directory / "g.fa"]


def test_iupac_code_in_reference_is_n():
    genome = substitute_bases(1008, 1009, "R", substitute_bases(1004, 1005, "y"))
    result = call_on_reference(tile_reads(GENOME, GENOME), tile_reads(GENOME, HAPLOTYPE), genome)
    assert read_passing_calls(result)[0] == (1009, "N", {"A"}, {"A", "G"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(FASTA.encode())[:-200], "g.fa"),
        ((FASTA + FASTA).encode(), "more than one sequence named other"),
        ((FASTA.rstrip() + ">next\nACGT\n").encode(), "on a new line"),
        (FASTA.replace(">chr", ">").encode(), "sequence 2 has no name"),
        (FASTA.replace(">chr", ">é").encode("latin-1"), "not valid UTF-8"),
        (b"@read\nACGT\n+\nIIII\n", "must be FASTA"),
        (b"", "must be FASTA"),
    ],
    ids=["truncated", "duplicate name", "missing line break", "no name", "latin-1", "FASTQ", "empty"],
)
def test_invalid_reference_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        format_vcf(content)


@pytest.mark.parametrize(
    ("name", "expected"), [("gi|1|x:2", "gi|1|x:2"), ('a,"b"[1]', "a%2C%22b%22%5B1%5D"), ("=é", "%3D%C3%A9")]
)
def test_htslib_reads_vcf_without_warning(name, expected, capfd):
    format_vcf(FASTA.replace(">chr", f">{name}").encode())
    with pysam.VariantFile("o.vcf") as vcf:
        snv, breakend = vcf
    assert (snv.chrom, snv.info["MQ"]) == (expected, 60)
    assert f"[{expected}:" in breakend.alts[0]
    assert capfd.readouterr().err == ""


def test_reference_index_counts_towards_memory(peak_memory):
    Path("g.fa").write_text(f"{FASTA}>padding\n{generate_bases(10**6) * 20}\n")
    with pytest.raises(InputError, match=r"index of g\.fa needs at least"):
        kmers.somatic("n.fq", "t.fq", reference="g.fa", memory="450M")
    arguments = [*COMMAND, "--reference", "g.fa", "-o", "o.vcf", "--device", "cpu", "--memory", "550M"]
    assert peak_memory(*arguments) < 550 * 2**20


def test_deep_amplicon_stays_within_memory(peak_memory):
    amplicons = [haplotype[900:1150] for haplotype in (GENOME, HAPLOTYPE)]
    write_samples(tile_reads(amplicons[0], step=5) * 1500, tile_reads(*amplicons, step=5) * 750)
    assert peak_memory(*COMMAND, "-o", "o.vcf", "--device", "cpu", "--threads", "1", "--memory", "800M") < 450 * 2**20
    assert "\tPASS\t" in Path("o.vcf").read_text()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_cloned_result_is_equal_and_usable(clone):
    Path("g.fa").write_text(FASTA)
    result = kmers.somatic("n.fq", "t.fq", reference="g.fa")
    actual = clone(result)
    assert actual == result
    assert actual.to_frame().equals(result.to_frame())
    assert actual.candidates.to_frame().equals(result.candidates.to_frame())
    assert read_passing_calls(actual) == read_passing_calls(result)
    assert len(pickle.dumps(result)) < 10_000


def test_input_summary_is_logged_and_restored_from_checkpoint(capsys):
    foreign_reads = tile_reads(generate_bases(500, 19))
    write_samples([*tile_reads(GENOME, GENOME), GENOME[:100].lower()], tile_reads(GENOME, HAPLOTYPE) + foreign_reads)
    expected = {"reads": {"low quality": 1}, "contigs": {"no normal reads": 1}}
    for _ in range(2):
        assert kmers.somatic("n.fq", "t.fq", min_quality=20, checkpoint="state").input_summary.filtered == expected
    assert run_command([*COMMAND, "--min-quality", "20"]) == 0
    assert "Filtered out 1 reads (low quality: 1); 1 contigs (no normal reads: 1)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "reads", [[], [GENOME[:100].lower()], ["N" * 100], ["ACGT"]], ids=["empty", "Q7", "N", "short"]
)
@pytest.mark.parametrize("sample", ["normal", "tumour"])
def test_sample_without_usable_reads_is_rejected(sample, reads):
    usable_reads = tile_reads(GENOME)
    write_samples(*((reads, usable_reads) if sample == "normal" else (usable_reads, reads)))
    with pytest.raises(InputError, match=f"the {sample} sample|{sample[0]}.fq"):
        kmers.somatic("n.fq", "t.fq", min_quality=20)
