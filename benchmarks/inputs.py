"""The inputs of `wide.py`.

Each public function writes files into the working directory. They take `scale` times the work of the size `usual`, and
`random` varies their sizes by up to 5%. Further keyword arguments go to the engine's simulator.
"""

import shutil
from pathlib import Path

import numpy as np
import pysam
from harness import read_single_sequence
from numpy.random import Generator
from xopen import xopen

import genokern

_FASTQ_RECORD_LINES = 4


def write_study(random: Generator, scale: float, order: int, samples: int, variants: int, **shape) -> None:
    """Write a study with three covariates. Its work grows with `variants` to the power of `order`."""
    sample_count = _jitter_size(random, samples)
    variant_count = _jitter_size(random, max(variants * scale ** (1 / order), 12))
    genokern.epistasis.simulate("s", samples=sample_count, variants=variant_count, seed=_generate_seed(random), **shape)
    with Path("s.cov").open("w") as stream:
        for number, covariates in enumerate(random.normal(size=(sample_count, 3)).round(3).tolist(), 1):
            print(f"family{number}", f"sample{number}", *covariates, file=stream)


def write_text_study(random: Generator, scale: float, samples: int, variants: int) -> None:
    """Write the same genotypes as compressed VCF, and as .tped with .tfam."""
    variant_count = _jitter_size(random, max(variants * scale, 12))
    sample_names = [f"n{index}" for index in range(samples)]
    Path("t.tfam").write_text("".join(f"0 {name} 0 0 0 {random.integers(1, 3)}\n" for name in sample_names))
    vcf_fields = np.array([b"\t0/0", b"\t0/1", b"\t1/1"])
    tped_fields = np.array([b" A A", b" A C", b" C C"])
    with xopen("v.vcf.gz", "wb", threads=0) as vcf, Path("t.tped").open("wb") as tped:
        vcf.write(b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t")
        vcf.write("\t".join(sample_names).encode() + b"\n")
        for position in range(1, variant_count + 1):
            genotypes = random.binomial(2, random.uniform(0.05, 0.5), samples)
            vcf.write(b"1\t%d\tv%d\tA\tC\t.\t.\t.\tGT%s\n" % (position, position, vcf_fields[genotypes].tobytes()))
            tped.write(b"1 v%d 0 %d%s\n" % (position, position, tped_fields[genotypes].tobytes()))


def write_batches(random: Generator, scale: float, regions: int, **shape) -> None:
    """Write PairHMM batches, uncompressed and as gzip."""
    region_count = _jitter_size(random, regions * scale)
    genokern.pairhmm.simulate("b.in", regions=region_count, seed=_generate_seed(random), **shape)
    _compress_file("b.in")


def write_alignments(random: Generator, scale: float, length: int, **shape) -> None:
    """Write the same reads as BAM and as CRAM, and a BED file of many short targets."""
    length = _jitter_size(random, max(length * scale, 5000))
    genokern.calling.simulate("a", length=length, seed=_generate_seed(random), **shape)
    Path("a.bed").write_text("".join(f"chr1\t{start}\t{start + 150}\n" for start in range(0, length, 3000)))
    pysam.view("-C", "-T", "a.fa", "-o", "a.cram", "a.bam", catch_stdout=False)
    pysam.index("a.cram")


def write_reads(random: Generator, scale: float, genome: int, file_count: int = 0, **shape) -> None:
    """Write reads, uncompressed and as gzip, with their counts. With `file_count`, also split them into many files."""
    genome_length = _jitter_size(random, max(genome * scale, 2 * shape.get("read_length", 5000)))
    genokern.kmers.simulate("r", genome=genome_length, seed=_generate_seed(random), **shape)
    genokern.kmers.count("r.normal.fq").write("r.kff")
    Path("r.txt").write_text(read_single_sequence("r.genome.fa")[:31] + "\n")
    _compress_file("r.normal.fq")
    lines = Path("r.normal.fq").read_bytes().splitlines(keepends=True) if file_count else []
    records_per_file = len(lines) // (_FASTQ_RECORD_LINES * _jitter_size(random, file_count * scale)) + 1
    lines_per_file = _FASTQ_RECORD_LINES * records_per_file
    for start in range(0, len(lines), lines_per_file):
        Path(f"part{start}.fq").write_bytes(b"".join(lines[start : start + lines_per_file]))
    Path("parts.list").write_text("".join(f"{path}\n" for path in Path().glob("part*.fq")))


def write_tumor_pair(random: Generator, scale: float, genome: int, variant_spacing: int) -> None:
    """Write the reads of a normal sample, and of a tumour with a variant every `variant_spacing` bases."""
    genome_length = _jitter_size(random, max(genome * scale, 10_000))
    variant_count = max(genome_length // variant_spacing, 1)
    genokern.kmers.simulate("r", genome=genome_length, variants=variant_count, seed=_generate_seed(random))


def write_genomes(
    random: Generator, scale: float, documents: int, queries: int, is_compressed: bool = False, **shape
) -> None:
    """Write genomes, both kinds of index, and queries. A tenth of uncompressed genomes go to `new`, for `search add`.

    Above a `scale` of 1, only the document count grows, since the work is the product of both counts.
    """
    document_count = _jitter_size(random, max(documents * scale, 10))
    query_count = _jitter_size(random, max(queries * min(scale, 1), 1))
    genokern.search.simulate(".", documents=document_count, queries=query_count, seed=_generate_seed(random), **shape)
    Path("new").mkdir()
    for index, path in enumerate(sorted(Path("genomes").iterdir())):
        if is_compressed:
            _compress_file(str(path))
            path.unlink()
        elif index % 10 == 0:
            path.rename(Path("new", path.name))
    for index_kind in ("classic", "compact"):
        genokern.search.build("genomes", f"i.cobs_{index_kind}")


def write_matrix(random: Generator, scale: float, genes: int, conditions: int) -> None:
    """Write an expression matrix, uncompressed and as gzip, with its blocks. Its work is quadratic in `genes`."""
    gene_count = _jitter_size(random, max(genes * scale**0.5, 100))
    genokern.bicluster.simulate(
        "m.tsv",
        genes=gene_count,
        conditions=_jitter_size(random, conditions),
        blocks=10,
        block_genes=max(gene_count // 100, 5),
        seed=_generate_seed(random),
    )
    genokern.bicluster.find("m.tsv", max_blocks=10).write("m.blocks")
    _compress_file("m.tsv")


def write_report(random: Generator, scale: float) -> None:
    """Write the report of a trivial job, whatever `random` and `scale` are."""
    with genokern.recording("run.json"):
        genokern.kmers.count(sequences=["ACGT"], k=2)


def _jitter_size(random: Generator, size: float) -> int:
    """Return a positive integer within 5% of `size`."""
    return max(round(size * random.uniform(0.95, 1.05)), 1)


def _generate_seed(random: Generator) -> int:
    return int(random.integers(2**31))


def _compress_file(path: str) -> None:
    """Write a gzip copy of `path`, with .gz appended to its name."""
    with Path(path).open("rb") as source, xopen(f"{path}.gz", "wb", threads=0) as target:
        shutil.copyfileobj(source, target)
