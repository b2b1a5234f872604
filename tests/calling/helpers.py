"""Generated reads for the caller's tests."""

import io

import pysam

from genokern import calling
from genokern.cli import run_command
from genokern.formats.reads.fasta import write_fasta
from tests.helpers import generate_bases, list_messages

GENOME = generate_bases(3000)
# The reads are on a contig with a high index, which the fetch process must renumber.
CONTIG_ID = 300


def write_reads(reads, samples=("one",), contig="chr1", genome=GENOME):
    """Write `reads` as an indexed BAM file and `genome` as FASTA, and return both paths.

    A read is a start, its bases, and optionally a dictionary of pysam attributes that replace the defaults.
    """
    write_fasta("r.fa", {"chr1": genome})
    header = {
        "HD": {"SO": "coordinate"},
        "SQ": [*({"SN": f"other{index}", "LN": 50} for index in range(CONTIG_ID)), {"SN": contig, "LN": len(genome)}],
        "RG": [{"ID": name, "SM": name} for name in samples],
    }
    with pysam.AlignmentFile("r.bam", "wb", header=header) as file:
        for index, (start, bases, *overrides) in enumerate(sorted(reads, key=lambda read: read[0])):
            defaults = {
                "query_name": f"r{index}",
                "reference_id": CONTIG_ID,
                "reference_start": start,
                "mapping_quality": 60,
                "query_sequence": bases,
                "cigarstring": f"{len(bases)}M",
                "query_qualities": [35] * len(bases),
                "tags": [("RG", samples[0])],
            }
            read = pysam.AlignedSegment(file.header)
            for name, value in (defaults | dict(*overrides)).items():
                setattr(read, name, value)
            file.write(read)
    pysam.index("r.bam")
    return "r.bam", "r.fa"


def add_snp(position, genome=GENOME):
    """Return `genome` with another base at the 0-based `position`."""
    return genome[:position] + "CGTA"["ACGT".index(genome[position])] + genome[position + 1 :]


def tile_reads(haplotype, starts=range(1410, 1490, 4), **fields):
    """Return a read of 100 bases of `haplotype` at each of `starts`, with the pysam attributes `fields`."""
    return [(start, haplotype[start : start + 100], fields) for start in starts]


def format_vcf(calls):
    """Return the VCF that `calls` writes."""
    stream = io.BytesIO()
    calls.write(stream)
    return stream.getvalue()


def call_record_lines(*paths, **options):
    """Call the reads and the reference in `paths`, and return the VCF lines after the header."""
    lines = format_vcf(calling.call(*paths, **options)).splitlines()
    return [line for line in lines if not line.startswith(b"#")]


def call_genotypes(*paths, **options):
    """Call the reads and the reference in `paths`, and return the POS, GT and AD of each call."""
    return [(call.POS, call.GT, call.AD) for call in calling.call(*paths, **options).to_frame().itertuples()]


def get_error_line(capfd, *arguments):
    """Run `call` with `arguments`, assert that it fails with one line, and return that line."""
    capfd.readouterr()
    assert run_command(["call", *arguments, "-o", "calls.vcf"]) == 1
    (line,) = list_messages(capfd.readouterr().err)
    return line
