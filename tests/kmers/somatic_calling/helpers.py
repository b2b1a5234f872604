"""Generated samples for the tests of `kmers somatic`."""

from pathlib import Path

import pysam
import pytest

from genokern import kmers
from tests.helpers import format_fastq, generate_bases
from tests.reference.kmers import reverse_complement

READ_LENGTH = 120
# The bases at 1000 to 1019 are fixed, so that the expected alleles do not depend on the random flanks.
GENOME = generate_bases(1000, 11) + "GATCTGACATGCTAGTCAGC" + generate_bases(1000, 12)


def substitute_bases(start, stop, allele, genome=GENOME):
    return genome[:start] + allele + genome[stop:]


def tile_reads(*haplotypes, step=6):
    """Return error-free reads of each haplotype that start every `step` bases, on alternating strands."""
    reads = []
    for haplotype_index, haplotype in enumerate(haplotypes):
        for read_index, start in enumerate(range(haplotype_index, len(haplotype) - READ_LENGTH + 1, step)):
            read = haplotype[start : start + READ_LENGTH]
            reads.append(reverse_complement(read) if read_index % 2 else read)
    return reads


def write_samples(normal_reads, tumor_reads):
    """Write n.fq and t.fq. Lower-case bases get quality 7, and the others 40."""
    for name, reads in (("n.fq", normal_reads), ("t.fq", tumor_reads)):
        qualities = ["".join("(" if base.islower() else "I" for base in read) for read in reads]
        Path(name).write_text(format_fastq([read.upper() for read in reads], qualities))


def call_on_reference(normal_reads, tumor_reads, genome=GENOME):
    pytest.importorskip("mappy")
    write_samples(normal_reads, tumor_reads)
    Path("g.fa").write_text(f">chr\n{genome}\n")
    return kmers.somatic("n.fq", "t.fq", reference="g.fa")


def read_passing_calls(result):
    """Return POS, REF and the alleles of both genotypes for each passing record of `result`, as htslib parses them."""
    result.write("o.vcf")
    with pysam.VariantFile("o.vcf") as vcf:
        return [
            (record.pos, record.ref, *(set(sample.alleles) for sample in record.samples.values()))
            for record in vcf
            if "PASS" in record.filter
        ]
