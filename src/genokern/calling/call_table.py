"""One sample's calls as arrays."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CALL_DTYPE = np.dtype(
    [
        ("position", np.int64),  # 1-based.
        ("quality", np.float64),
        ("quality_by_depth", np.float64),
        ("rms_mapping_quality", np.float64),
        ("fisher_strand", np.float64),
        ("strand_odds_ratio", np.float64),
        ("base_quality_rank_sum", np.float64),  # A rank sum is NaN unless both REF and ALT have informative reads.
        ("mapping_quality_rank_sum", np.float64),
        ("read_position_rank_sum", np.float64),
        ("contig_index", np.int32),  # In the VCF header.
        ("allele_count", np.int32),  # Including REF.
        ("ploidy", np.int32),
        ("first_allele", np.int32),  # The alleles of the genotype, which are equal at a haploid site.
        ("second_allele", np.int32),
        ("genotype_quality", np.int32),
        ("read_count", np.int32),
        ("informative_read_count", np.int32),
    ]
)
type Call = Any
"""An element of `CALL_DTYPE`."""


class CallTable(NamedTuple):
    """Calls in the order of the genome. The other arrays concatenate the variable-length values of `records`."""

    records: NDArray[np.void]
    """Elements of `CALL_DTYPE`."""
    allele_lengths: NDArray[np.int32]
    """The length of each allele of each record, REF first."""
    allele_depths: NDArray[np.int32]
    """The informative reads of each allele of each record."""
    allele_characters: NDArray[np.uint8]
    """The text of each allele of each record."""
    genotype_likelihoods: NDArray[np.int32]
    """The Phred-scaled likelihood of each genotype of each record, in the order of VCF."""


def allocate_table(record_count: int, allele_count: int, character_count: int, genotype_count: int) -> CallTable:
    """Return a zeroed table with the total numbers of records, alleles, allele characters and genotypes."""
    return CallTable(
        records=np.zeros(record_count, CALL_DTYPE),
        allele_lengths=np.zeros(allele_count, np.int32),
        allele_depths=np.zeros(allele_count, np.int32),
        allele_characters=np.zeros(character_count, np.uint8),
        genotype_likelihoods=np.zeros(genotype_count, np.int32),
    )


def slice_table(table: CallTable, starts: Sequence[int], stops: Sequence[int]) -> CallTable:
    """Return a view of `table`. `starts` and `stops` count the same four things as `allocate_table`'s parameters."""
    records, alleles, characters, genotypes = map(slice, starts, stops)
    return CallTable(
        table.records[records],
        table.allele_lengths[alleles],
        table.allele_depths[alleles],
        table.allele_characters[characters],
        table.genotype_likelihoods[genotypes],
    )


def concatenate_tables(tables: Sequence[CallTable]) -> CallTable:
    """Return a new table with the records of all `tables`."""
    if not tables:
        return allocate_table(0, 0, 0, 0)
    # With an explicit dtype, NumPy does not compute a common type field by field for each array.
    return CallTable._make(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in zip(*tables, strict=True))


def split_table(table: CallTable, max_record_count: int) -> Iterator[CallTable]:
    """Yield consecutive views of `table` with at most `max_record_count` records."""
    record_stop = allele_stop = character_stop = genotype_stop = 0
    while record_stop < len(table.records):
        starts = record_stop, allele_stop, character_stop, genotype_stop
        records = table.records[record_stop : record_stop + max_record_count]
        allele_count = int(records["allele_count"].sum())
        record_stop += len(records)
        character_stop += int(table.allele_lengths[allele_stop : allele_stop + allele_count].sum())
        allele_stop += allele_count
        genotype_stop += int(count_record_genotypes(records).sum())
        yield slice_table(table, starts, (record_stop, allele_stop, character_stop, genotype_stop))


def count_record_genotypes(records: NDArray[np.void]) -> NDArray[np.int32]:
    """Return the number of possible genotypes of each of `records`."""
    allele_counts = records["allele_count"]
    return np.where(records["ploidy"] == 1, allele_counts, allele_counts * (allele_counts + 1) // 2)


def get_reference_allele_indices(records: NDArray[np.void]) -> NDArray[np.int64]:
    """Return the index of the REF allele of each of `records` among the alleles of their table."""
    return np.cumsum(records["allele_count"], dtype=np.int64) - records["allele_count"]
