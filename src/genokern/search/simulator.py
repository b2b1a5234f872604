"""Simulating genomes, and queries that are substrings of known ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from genokern.dna.kmer_text import CODE_TO_CHARACTER, reverse_complement
from genokern.errors import InputError, format_option
from genokern.formats.reads.fasta import write_fasta
from genokern.io.paths import PathLike


class _SimulatedQuery(NamedTuple):
    genome_name: str
    sequence: str


def simulate(
    output_directory: PathLike,
    *,
    documents: int = 100,
    length: int = 100_000,
    queries: int = 100,
    query_length: int = 1000,
    species: int | None = None,
    divergence: float = 0.005,
    seed: int = 1,
) -> dict[str, str]:
    """Write `genomes/*.fa` and `queries.fa`, in which each query's description names its source genome.

    Args:
        output_directory: The directory that gets the files.
        documents: The number of genomes.
        length: The maximum length of a genome. The minimum is four fifths of it.
        queries: The number of queries. Each is an exact substring of one genome, on either strand.
        query_length: The number of bases in a query.
        species: The number of ancestors from which the genomes descend. By default, the genomes are unrelated.
        divergence: The fraction of its ancestor's bases that are substituted in a genome.
        seed: The random seed. The same seed gives the same files.

    Returns:
        The name of the source genome for each query's name.
    """
    min_length = length - length // 5
    species_count = documents if species is None else species
    _validate_minimum("documents", documents, 1)
    _validate_minimum("species", species_count, 1)
    _validate_minimum("query_length", query_length, 1)
    _validate_minimum("queries", queries, 0)
    _validate_minimum("seed", seed, 0)
    if query_length > min_length:
        raise InputError(
            f"{format_option('query_length')} must be at most four fifths of {format_option('length')}, "
            f"which is {min_length}, got {query_length}"
        )
    if not 0 <= divergence <= 1:
        raise InputError(f"{format_option('divergence')} must be from 0 to 1, got {divergence:g}")

    genome_directory = Path(output_directory, "genomes")
    genome_directory.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(seed)
    query_counts = np.bincount(generator.integers(documents, size=queries), minlength=documents)
    simulated_queries = []
    for index, query_count in enumerate(query_counts):
        genome_length = int(generator.integers(min_length, length + 1))
        ancestor_generator = np.random.default_rng([seed, index % species_count])
        codes = ancestor_generator.integers(4, size=length, dtype=np.uint8)[:genome_length]
        substitution_positions = generator.integers(genome_length, size=generator.binomial(genome_length, divergence))
        codes[substitution_positions] ^= generator.integers(1, 4, size=len(substitution_positions), dtype=np.uint8)
        name = f"genome{index:0{len(str(documents))}}"
        bases = CODE_TO_CHARACTER.take(codes).tobytes().decode()
        write_fasta(genome_directory / f"{name}.fa", {name: bases})
        for start in generator.integers(genome_length - query_length + 1, size=query_count).tolist():
            sequence = bases[start : start + query_length]
            simulated_queries.append(_SimulatedQuery(name, reverse_complement(sequence) if start % 2 else sequence))

    permutation = generator.permutation(queries).tolist()
    queries_by_name = {f"query{rank}": simulated_queries[index] for rank, index in enumerate(permutation)}
    records = {f"{name} {query.genome_name}": query.sequence for name, query in queries_by_name.items()}
    write_fasta(Path(output_directory, "queries.fa"), records)
    return {name: query.genome_name for name, query in queries_by_name.items()}


def _validate_minimum(keyword: str, value: int, minimum: int) -> None:
    if value < minimum:
        raise InputError(f"{format_option(keyword)} must be at least {minimum}, got {value}")
