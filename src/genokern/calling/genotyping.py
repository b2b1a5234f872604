"""The last step of a task: from the sites of a batch and the PairHMM's likelihoods to a table of calls."""

import math

import numpy as np
from numpy.typing import NDArray

from genokern.calling.annotations import annotate_call
from genokern.calling.batches import MAX_ALLELE_COUNT, SPANNING_DELETION, RegionBatch, Site
from genokern.calling.call_table import Call, CallTable, allocate_table, slice_table
from genokern.calling.genotype_model import (
    MAX_GENOTYPE_COUNT,
    MIN_CALL_QUALITY,
    REFERENCE_ALLELE_MASK,
    compute_genotype_likelihoods,
    get_called_allele_index,
    get_genotype_index,
    select_alleles,
)
from genokern.dna.kmer_text import write_bases
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.memory import Pointer, allocate_stack, get_pointer

_MAX_GENOTYPE_QUALITY = 99
_SPANNING_DELETION_CHARACTER = ord("*")


def genotype_batch(
    batch: RegionBatch,
    likelihoods: NDArray[np.float64],
    ploidies: NDArray[np.int64],
    reference: NDArray[np.uint8],
    origin: int,
) -> CallTable:
    """Return the calls at those sites of `batch` that have a variant. Their `contig_index` is 0.

    `likelihoods` concatenates the PairHMM's matrices of the regions. `ploidies` has one value for each site, and 0
    excludes it. `reference` has the base codes from the position `origin` of the contig on.
    """
    allele_count = len(batch.alleles)
    max_deleted_length = int(batch.alleles["deleted_length"].max(initial=0))
    max_inserted_length = int(batch.alleles["inserted_length"].max(initial=0))
    table = allocate_table(
        record_count=len(batch.sites),
        allele_count=allele_count,
        character_count=allele_count * (1 + max_deleted_length + max_inserted_length),
        genotype_count=allele_count * MAX_GENOTYPE_COUNT // MAX_ALLELE_COUNT,
    )
    used_sizes = _genotype_sites(batch, likelihoods, ploidies, reference, origin, table)
    return slice_table(table, (0, 0, 0, 0), used_sizes)


@kernel
def _genotype_sites(
    batch: RegionBatch,
    likelihoods: NDArray[np.float64],
    ploidies: NDArray[np.int64],
    reference: NDArray[np.uint8],
    origin: int,
    table: CallTable,
) -> tuple[int, int, int, int]:
    """Write the calls of `genotype_batch`, which explains the other parameters, to the zeroed `table`.

    The table has the capacity for every site and allele. Return the numbers of records, alleles, allele characters and
    genotypes that were written.
    """
    phred_likelihoods = allocate_stack(np.float64, MAX_GENOTYPE_COUNT)
    record_count = 0
    allele_count = 0
    character_count = 0
    genotype_count = 0
    region = 0
    matrix_offset = 0
    for site_index in range(len(batch.sites)):
        site = batch.sites[site_index]
        while region < site.region_index:
            read_count = batch.region_read_offsets[region + 1] - batch.region_read_offsets[region]
            haplotype_count = batch.region_haplotype_offsets[region + 1] - batch.region_haplotype_offsets[region]
            matrix_offset += read_count * haplotype_count
            region += 1
        ploidy = ploidies[site_index]
        if not ploidy or site.allele_count < 2:
            continue
        region_likelihoods = get_pointer(likelihoods, matrix_offset)
        compute_genotype_likelihoods(batch, site, region_likelihoods, ploidy, phred_likelihoods)
        quality, allele_mask = select_alleles(batch, site, phred_likelihoods, ploidy)
        if not (quality >= MIN_CALL_QUALITY and allele_mask != REFERENCE_ALLELE_MASK):
            continue

        call = table.records[record_count]
        call.position = origin + site.position + 1
        call.quality = quality
        call.ploidy = ploidy
        call.allele_count = popcount(allele_mask)
        call_likelihoods = get_pointer(table.genotype_likelihoods, genotype_count)
        genotype_count += _select_genotype(site.allele_count, allele_mask, phred_likelihoods, call, call_likelihoods)
        annotate_call(
            batch, site, region_likelihoods, allele_mask, call, get_pointer(table.allele_depths, allele_count)
        )
        character_count += _write_alleles(
            batch,
            site,
            allele_mask,
            get_pointer(reference, site.position),
            get_pointer(table.allele_characters, character_count),
            get_pointer(table.allele_lengths, allele_count),
        )
        record_count += 1
        allele_count += call.allele_count
    return record_count, allele_count, character_count, genotype_count


@inline
def _select_genotype(
    allele_count: int, allele_mask: int, phred_likelihoods: Pointer, call: Call, call_likelihoods: Pointer
) -> int:
    """Set the genotype of `call` and its quality, from the `phred_likelihoods` of a site with `allele_count` alleles.

    Write those of the possible genotypes within `allele_mask` to `call_likelihoods`, relative to the best, and return
    their number.
    """
    genotype_count = 0
    min_phred = math.inf
    second_min_phred = math.inf
    for second in range(allele_count):
        for first in range(second + 1):
            phred = phred_likelihoods[get_genotype_index(first, second)]
            if allele_mask >> first & allele_mask >> second & 1 and phred < math.inf:
                call_likelihoods[genotype_count] = phred
                genotype_count += 1
                second_min_phred = min(second_min_phred, max(min_phred, phred))
                if phred < min_phred:
                    min_phred = phred
                    call.first_allele = get_called_allele_index(allele_mask, first)
                    call.second_allele = get_called_allele_index(allele_mask, second)
    for genotype in range(genotype_count):
        call_likelihoods[genotype] -= int(min_phred)
    call.genotype_quality = min(second_min_phred - min_phred, _MAX_GENOTYPE_QUALITY)
    return genotype_count


@inline
def _write_alleles(
    batch: RegionBatch, site: Site, allele_mask: int, reference: Pointer, characters: Pointer, lengths: Pointer
) -> int:
    """Write the alleles in `allele_mask` of `site` in `batch` to `characters` as in VCF, and their `lengths`.

    `reference` starts at the site's position. Return the total length.
    """
    reference_length = 1
    for allele_index in range(site.allele_count):
        if allele_mask >> allele_index & 1:
            deleted_length = batch.alleles[site.alleles_offset + allele_index].deleted_length
            reference_length = max(reference_length, 1 + deleted_length)
    cursor = write_bases(reference, reference_length, characters, 0)
    lengths[0] = reference_length
    for allele_index in range(1, site.allele_count):
        if not allele_mask >> allele_index & 1:
            continue
        allele = batch.alleles[site.alleles_offset + allele_index]
        allele_start = cursor
        if allele.deleted_length == SPANNING_DELETION:
            characters[cursor] = _SPANNING_DELETION_CHARACTER
            cursor += 1
        else:
            # An indel starts with the reference base before it.
            cursor = write_bases(reference, site.is_indel, characters, cursor)
            inserted_bases = get_pointer(batch.allele_bases, allele.bases_offset)
            cursor = write_bases(inserted_bases, allele.inserted_length, characters, cursor)
            suffix_start = 1 + allele.deleted_length
            suffix_length = reference_length - suffix_start
            cursor = write_bases(get_pointer(reference, suffix_start), suffix_length, characters, cursor)
        lengths[get_called_allele_index(allele_mask, allele_index)] = cursor - allele_start
    return cursor
