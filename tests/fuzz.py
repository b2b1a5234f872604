"""Feed corrupt files to every parser: `python -m tests.fuzz CASES [SEED] [TARGET...]`, in an empty directory.

Each must give a result or an InputError, within a time and memory limit. An input that does not is left in place.
"""

import contextlib
import faulthandler
import gzip
import io
import logging
import random
import re
import resource
import sys
import warnings
from pathlib import Path

import pysam

import genokern
from genokern import InputError, bicluster, calling, epistasis, kmers, pairhmm, search
from genokern.formats.genotypes import sample_files, sample_tables
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.likelihoods import pairhmm_text
from genokern.formats.matrices import biclusters, expression
from genokern.formats.matrices.matrix_types import ReadContext
from genokern.formats.reads import queries
from genokern.formats.tables import name_lists
from genokern.formats.variants import intervals
from genokern.runtime.html_report import render_reports
from genokern.runtime.memory_budget import MemoryBudget
from genokern.runtime.runtime import Runtime
from tests.helpers import format_fastq, generate_bases, sample_reads
from tests.kmers.kff_helpers import create_minimizer_file

RUN_OPTIONS = {"device": "cpu", "threads": 1}
TIMEOUT_SECONDS = 120
MAX_EXTRA_BYTES = 2**29
# Each case of this target starts a process, so it gets a twentieth of the cases.
ALIGNMENT_CASE_DIVISOR = 20
TOKENS = [
    *(bytes([byte]) for byte in b'\0\t\n\r "#!+,-./019:;>@|eENa\x7f\x80\xff'),
    *(b"9" * digits for digits in (5, 9, 10, 19, 20, 5000)),
    *(
        value.to_bytes(size, order)
        for size in (2, 4, 8)
        for value in (0, 256**size // 2 - 1, 256**size - 1)
        for order in ("big", "little")
    ),
    *b"\r\n NA nan inf 1e999 -1 0/1 ./. GT END IID \xef\xbb\xbf \xc2\xb2 \x1f\x8b BZh [] {} null".split(b" "),
]


def corrupt_bam_fields(data, generator):
    """Return uncompressed BAM with four bytes changed near read names, so that its record boundaries stay valid."""
    data = bytearray(data)
    name_offsets = [match.start() for match in re.finditer(rb"r[01]\.\d+\0", data)]
    for offset in generator.sample(name_offsets, 4):
        data[offset + generator.randrange(-24, 20)] = generator.choice([0, 1, 127, 255, generator.randrange(256)])
    return bytes(data)


def corrupt_bytes(data, generator):
    """Return `data` with a few ranges replaced, deleted or repeated."""
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 1, 2, 3, 8])):
        # Half of the edits are in the header, which is small but has the most fields.
        start = generator.randrange(min(len(data), generator.choice([100, 10**9])) + 1)
        stop = start + generator.choice([0, 1, 1, 2, 8, 50])
        token = generator.choice(TOKENS)
        number_spans = [match.span() for match in re.finditer(rb"\d+", data[:3000])] or [(0, 0)]
        start, stop, replacement = generator.choice(
            [
                (start, stop, token),
                (start, start + len(token), token),
                (start, start + 1, generator.randbytes(1)),
                (*generator.choice(number_spans), token),
                (start, stop, data[start:stop] * generator.choice([0, 2, 300])),
                (start, len(data), b""),
            ]
        )
        data[start:stop] = replacement
    return bytes(data)


def count_reads(path):
    kmers.count(path, k=5, min_quality=9, **RUN_OPTIONS)


def search_queries(path):
    search.Index("i.cobs_classic", **RUN_OPTIONS).query(Path(path), threshold=0).write(io.BytesIO())


def read_kff(path):
    counts = kmers.load(path, threads=1)
    counts.dump(io.BytesIO())
    counts.query(["A" * counts.k, "T" * counts.k])
    counts.spectrum.write(io.BytesIO())


def read_index(path):
    opened = search.Index(path, **RUN_OPTIONS)
    opened.describe()
    for method in ("lookup", "filter"):
        opened.query(generate_bases(90), threshold=0, method=method).write(io.BytesIO())


def read_batches(path):
    with Path(path).open("rb") as file:
        list(map(pairhmm_text.parse_block, pairhmm_text.read_blocks(file, path, lambda: 1)))


def read_matrix(path):
    runtime = Runtime(**RUN_OPTIONS)
    context = ReadContext(runtime.thread_count, MemoryBudget(runtime.memory_bytes, "reading"))
    with expression.open_expression(path, False, context) as matrix:
        list(matrix.batches)


def convert_genotypes(path):
    epistasis.convert(path, "converted", threads=1)


def read_sample_table(path):
    context = LoadContext(Runtime(**RUN_OPTIONS))
    samples = sample_files.read_fam(Path("s.fam"), context)
    sample_tables.read_sample_mask(path, samples, "keep", context)
    sample_tables.read_phenotypes(path, samples, None, context)
    sample_tables.read_covariates(path, samples, (), context)


def call_variants(path):
    """Compress the corrupt records validly, so that htslib accepts many of them."""
    with pysam.BGZFile("corrupt.bam", "wb") as file:
        file.write(Path(path).read_bytes())
    with contextlib.suppress(pysam.SamtoolsError):
        pysam.index("corrupt.bam")
        calling.call("corrupt.bam", "a.fa", **RUN_OPTIONS)


def write_sample_files():
    reads = sample_reads(generate_bases(200), 4, 70)
    calls = [[random.Random(row * 40 + column).randrange(4) for column in range(40)] for row in range(40)]

    def format_table(row_prefixes, genotype_texts, separator=" "):
        return "".join(
            separator.join([prefix, *(genotype_texts[code] for code in row)]) + "\n"
            for prefix, row in zip(row_prefixes, calls, strict=False)
        )

    sample_lines = [f"f n{index} 0 0 1 {index % 2 + 1}" for index in range(40)]
    variant_lines = [f"1 v{index} 0 {index}" for index in range(40)]
    allele_pairs = ("A A", "A C", "C C", "0 0")
    vcf_columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    texts = {
        "r.fq": format_fastq(reads),
        "r.fa": "".join(f">r{n} x\n{read[:40]}\n{read[40:]}\n" for n, read in enumerate(reads)),
        "k.txt": "kmer,n\n" + "".join(f"{read[:9]},1\n" for read in reads),
        "t.tped": format_table(variant_lines[:4], allele_pairs),
        "t.tfam": "\n".join(sample_lines),
        "p.ped": format_table(sample_lines[:4], allele_pairs),
        "p.map": "\n".join(variant_lines),
        "boost.txt": format_table("0101", "0120"),
        "v.vcf": "\t".join(vcf_columns + [f"n{n}" for n in range(40)])
        + "\n"
        + format_table([f"1\t{n}\t.\tA\tC,G\t.\t.\t.\tGT" for n in range(3)], ("0/0", "0|1", "1/1", "./."), "\t"),
        "pheno.txt": "FID IID a b\n" + "".join(f"family{n} sample{n} {n % 2} {n / 3:.2f}\n" for n in range(1, 9)),
        "sets.txt": "one\nsnp1\nsnp2\nEND\n\ntwo\nsnp3\nEND\n",
        "m.csv": '"";"a";"b";"c"\n' + '"g";1,5;-2e3;NA\n' * 6,
        "m.mtx": "%%MatrixMarket matrix coordinate real general\n3 4 3\n1 1 2.5\n2 3 1\n3 4 7\n",
        "r.bed": "track x\nchr1\t5\t90\tname\nchr1\t100\t200\n",
        "pairs.in": "ACGTAC ACG III NNN NNN +++ -1.5\n" * 3,
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("r.fq.gz").write_bytes(gzip.compress(texts["r.fq"].encode()))
    Path("foreign.kff").write_bytes(create_minimizer_file()[0])
    with genokern.recording("run.json"):
        kmers.count("r.fq", k=5, **RUN_OPTIONS).write("r.kff")
    for layout in ("classic", "compact"):
        search.build(["r.fa", "r.fq"], f"i.cobs_{layout}", **RUN_OPTIONS)
    epistasis.simulate("s", samples=9, variants=6)
    pairhmm.simulate("b.in", regions=2, reads=2, haplotypes=2, read_length=20, haplotype_length=40)
    bicluster.simulate("m.tsv", genes=9, conditions=30, blocks=1, block_genes=4)
    Path("b.tsv").write_text("block\tkind\tname\tsign\n0\tgene\tg\t1\n0\tcondition\tc\t-1\n")
    Path("b.blocks").write_text("BC000\tS=4\tPvalue:1 \n Genes [1]: g \n Conds [2]: a b \n   g:\t1\t1\n\n")
    calling.simulate("a", length=4000, depth=8)
    Path("bam").write_bytes(gzip.decompress(Path("a.bam").read_bytes()))
    Path("short.bam").write_bytes(Path("bam").read_bytes()[:1500])


TARGETS = {
    "reads": (count_reads, "r.fq r.fa r.fq.gz short.bam"),
    "queries": (search_queries, "r.fq r.fa"),
    "k-mers": (lambda path: list(queries.read_query_sequences([path], 5)), "k.txt r.fa"),
    "kff": (read_kff, "r.kff foreign.kff"),
    "cobs": (read_index, "i.cobs_classic i.cobs_compact"),
    "batches": (read_batches, "b.in pairs.in"),
    "genotypes": (convert_genotypes, "s.bed s.bim s.fam t.tped t.tfam p.ped p.map boost.txt v.vcf"),
    "samples": (read_sample_table, "pheno.txt"),
    "lists": (name_lists.read_sets, "sets.txt"),
    "matrices": (read_matrix, "m.tsv m.csv m.mtx"),
    "blocks": (biclusters.read_blocks, "b.tsv b.blocks"),
    "regions": (lambda path: intervals.read_intervals(path, {"chr1": 4000}), "r.bed"),
    "reports": (lambda path: render_reports([path]), "run.json"),
    "alignments": (call_variants, "bam"),
}


def get_peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1024 if sys.platform == "linux" else 1)


def fuzz_target(target, case_count, seed):
    """Run `case_count` corruptions of each sample file of `target`, and return how many were rejected."""
    read_file, file_names = TARGETS[target]
    corrupt = corrupt_bytes
    if read_file is call_variants:
        corrupt = corrupt_bam_fields
        case_count //= ALIGNMENT_CASE_DIVISOR
    generator = random.Random(seed)
    max_peak_bytes = get_peak_memory() + MAX_EXTRA_BYTES
    rejected_count = 0
    for path in map(Path, file_names.split()):
        original = path.read_bytes()
        for _ in range(case_count):
            path.write_bytes(corrupt(original, generator))
            faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
            try:
                read_file(str(path))
            except InputError as error:
                rejected_count += 1
                if "\n" in str(error):
                    raise
            assert get_peak_memory() < max_peak_bytes
        path.write_bytes(original)
    return rejected_count


def main():
    case_count = int(sys.argv[1])
    seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    faulthandler.enable()
    warnings.simplefilter("error")
    logging.disable()
    pysam.set_verbosity(0)
    write_sample_files()
    # An allocation that is never touched would not show in the peak.
    resource.setrlimit(resource.RLIMIT_AS, (32 * MAX_EXTRA_BYTES, resource.RLIM_INFINITY))
    for target in sys.argv[3:] or TARGETS:
        print(target, fuzz_target(target, case_count, seed), "rejected", flush=True)


if __name__ == "__main__":
    main()
