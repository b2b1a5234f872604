"""`genokern demo`."""

import logging
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import genokern
from genokern.cli.options import EngineOptions

log = logging.getLogger(__name__)
# A variant counts as found if a contig has this many bases on each side of its first novel base.
_PROBE_FLANK_LENGTH = 20


class _Outcome(NamedTuple):
    """Whether an engine found the planted truth, and a description of what it found."""

    passed: bool
    description: str


def run_demo(directory: Path | None = None, /, *, device: str = "auto") -> None:
    """Simulate small inputs, run every engine, check the planted truth and plot the results.

    Args:
        directory: The output directory. The default is genokern-demo, or a temporary one if that cannot be created.
        device: auto, cpu, cuda, cuda:N or opencl.
    """
    if directory is None:
        is_writable = os.access(Path(), os.W_OK)
        directory = Path("genokern-demo" if is_writable else tempfile.mkdtemp(prefix="genokern-demo-"))
    directory.mkdir(parents=True, exist_ok=True)
    checks = [
        ("epistasis", "tsv", _check_epistasis),
        ("pairhmm", "tsv", _check_pairhmm),
        ("calling", "vcf", _check_calling),
        ("kmers", "vcf", _check_kmers),
        ("search", "tsv", _check_search),
        ("bicluster", "tsv", _check_bicluster),
    ]
    for engine, suffix, check_engine in checks:
        log.info("== %s", engine)
        options = EngineOptions(
            output=directory / f"demo-{engine}.{suffix}",
            plot=directory / f"demo-{engine}.png",
            selection={"device": device},
        )
        outcome = check_engine(directory, options)
        print(f"{engine}: {'ok' if outcome.passed else 'FAILED'}: {outcome.description}", flush=True)
        if not outcome.passed:
            raise genokern.GenokernError(f"the {engine} demo missed the planted truth; please report this as a bug")
    print(f"Inputs, results and plots are in {directory}")


def _check_epistasis(directory: Path, options: EngineOptions) -> _Outcome:
    study = directory / "demo-study"
    planted_pairs = set(genokern.epistasis.simulate(study, samples=2000, variants=5000, missing=0.01))
    with options.open_outputs([]) as save_result:
        hits = genokern.epistasis.pairs(study, **options.run_options)
        save_result(hits)
    table = hits.to_frame()
    significant_hits = table[table["P_BONFERRONI"] < 0.001]
    reported_pairs = set(zip(significant_hits["SNP1"], significant_hits["SNP2"], strict=True))
    true_count = len(reported_pairs & planted_pairs)
    false_count = len(reported_pairs - planted_pairs)
    description = f"{true_count} of {len(planted_pairs)} planted pairs found, {false_count} false"
    return _Outcome(reported_pairs == planted_pairs, description)


def _check_pairhmm(directory: Path, options: EngineOptions) -> _Outcome:
    batches_path = directory / "demo-batches.in"
    source_haplotypes = genokern.pairhmm.simulate(batches_path, haplotypes=8)
    with options.open_outputs([]) as save_result:
        matrices = genokern.pairhmm.likelihoods(batches_path, **options.run_options)
        save_result(matrices)
    # A read cannot distinguish haplotypes that are equal over its span, so ties count.
    correct_count = sum(
        read_likelihoods[haplotype_index] > read_likelihoods.max() - 0.1
        for matrix, haplotype_indices in zip(matrices, source_haplotypes, strict=True)
        for read_likelihoods, haplotype_index in zip(matrix, haplotype_indices, strict=True)
    )
    read_count = source_haplotypes.size
    description = f"{correct_count:,} of {read_count:,} reads are most likely under their source haplotype"
    return _Outcome(correct_count > 0.99 * read_count, description)


def _check_calling(directory: Path, options: EngineOptions) -> _Outcome:
    prefix = directory / "demo-sample"
    planted_genotypes = set(genokern.calling.simulate(prefix))
    with options.open_outputs([]) as save_result:
        calls = genokern.calling.call(f"{prefix}.bam", f"{prefix}.fa", **options.run_options)
        save_result(calls)
    called_genotypes = {(row.POS, row.REF, row.ALT, row.GT.count("1")) for row in calls.to_frame().itertuples()}
    true_count = len(planted_genotypes & called_genotypes)
    false_count = len(called_genotypes - planted_genotypes)
    description = f"{true_count} of {len(planted_genotypes)} planted genotypes found, {false_count} false"
    return _Outcome(true_count > 0.97 * max(len(planted_genotypes), len(called_genotypes)), description)


def _check_kmers(directory: Path, options: EngineOptions) -> _Outcome:
    from genokern.dna.kmer_text import reverse_complement
    from genokern.formats.reads.fasta import read_sequences

    prefix = directory / "demo-reads"
    genome_length = 200_000
    planted_variants = genokern.kmers.simulate(prefix, genome=genome_length, variants=40, fractions=(0.35, 0.5))
    normal_path = f"{prefix}.normal.fq"
    counts = genokern.kmers.count(normal_path, min_count=3, **options.run_options)
    counts.write(directory / "demo-counts.kff")
    counts.plot().savefig(directory / "demo-spectrum.png")
    with options.open_outputs([]) as save_result:
        calls = genokern.kmers.somatic(normal_path, f"{prefix}.tumor.fq", **options.run_options)
        save_result(calls)

    (genome,) = read_sequences(f"{prefix}.genome.fa")
    contigs = " ".join(call.contig for call in calls.passing)
    contigs += reverse_complement(contigs)
    true_count = 0
    for variant in planted_variants:
        mutated_genome = genome[: variant.start] + variant.allele + genome[variant.stop :]
        # A duplication's novel sequence is in the middle of its allele, and that of other variants is at its start.
        center = variant.start + (len(variant.allele) // 2 if variant.kind == "duplication" else 0)
        true_count += mutated_genome[center - _PROBE_FLANK_LENGTH : center + _PROBE_FLANK_LENGTH] in contigs
    # An inversion has two breakpoints.
    expected_call_count = len(planted_variants) + sum(variant.kind == "inversion" for variant in planted_variants)
    are_calls_correct = true_count == len(planted_variants) and len(calls.passing) == expected_call_count
    description = (
        f"{len(counts):,} k-mers in a genome of {genome_length:,}; "
        f"{true_count} of {len(planted_variants)} planted variants found"
    )
    return _Outcome(are_calls_correct and abs(len(counts) / genome_length - 1) < 0.01, description)


def _check_search(directory: Path, options: EngineOptions) -> _Outcome:
    collection = directory / "demo-collection"
    index_path = directory / "demo-index.cobs_compact"
    source_genomes = genokern.search.simulate(collection, documents=40, queries=30, species=8, divergence=0.003)
    genokern.search.build(collection / "genomes", index_path, **options.run_options)
    with options.open_outputs([]) as save_result:
        hits = genokern.search.Index(index_path, **options.run_options).query(collection / "queries.fa")
        save_result(hits)
    table = hits.to_frame()
    true_count = sum((table["fraction"] == 1) & (table["document"] == table["query"].map(source_genomes)))
    description = f"{true_count} of {len(source_genomes)} genes found complete in their genomes, among {len(hits)} hits"
    return _Outcome(true_count == len(source_genomes), description)


def _check_bicluster(directory: Path, options: EngineOptions) -> _Outcome:
    matrix_path = directory / "demo-expression.tsv"
    planted_blocks = genokern.bicluster.simulate(matrix_path, shift=7)
    with options.open_outputs([]) as save_result:
        blocks = genokern.bicluster.find(matrix_path, **options.run_options)
        save_result(blocks)
    member_sets = [{*block.genes, *block.conditions} for block in blocks if block.p_value < 0.05]
    true_count = sum(set().union(*name_groups) in member_sets for name_groups in planted_blocks)
    description = f"{true_count} of {len(planted_blocks)} planted blocks found exactly, among {len(blocks)}"
    return _Outcome(true_count == len(planted_blocks), description)
