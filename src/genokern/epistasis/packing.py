"""Genotypes as a bit matrix, recoded and ordered to minimize what a scan must count."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.bits.words import WORD_BITS, count_words, extract_even_bits, plan_bit_selection, select_bits
from genokern.epistasis.filters import SetMembership
from genokern.epistasis.options import StudySettings
from genokern.epistasis.phenotypes import CASE, CONTROL
from genokern.epistasis.study import Study
from genokern.io.thread_pool import map_parallel
from genokern.jit.cpu import inline, kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, allocate_stack, cast_pointer, get_pointer

STORED_PLANE_COUNT = 2
CLASS_COUNT = 2
GENOTYPE_COUNT = 3
MISSING_CALL_CODE = 3
CODE_COUNT = 4
COUNTS_PER_VARIANT = CLASS_COUNT * CODE_COUNT
_ALL_BITS = np.uint64(2**64 - 1)
_BATCH_BYTES = 2**21
_BED_TWO_COPIES = 0
_BED_MISSING = 1
_BED_ONE_COPY = 2
_BED_NO_COPY = 3
_DOSAGES_BY_BED_CODE = np.array([2, 0, 1, 0], np.int8)
# One variant's calls (two rows), its two planes, and the selected bits of one plane.
_SCRATCH_ROW_COUNT = 5


@dataclass(frozen=True)
class PackedGenotypes:
    """The variants to test. The scan order is by set, then complete variants first, then rare before common.

    A call's code is 0 for the variant's most frequent genotype, 1 and 2 for the others, or `MISSING_CALL_CODE`.
    """

    matrix: NDArray[np.uint64]
    """[variant in file order, low or high bit of the code, word]. Each class is padded to whole words with code 0."""
    class_word_offsets: NDArray[np.int64]
    """The index of the first word of the controls and of the cases, followed by the number of words."""
    file_indices: NDArray[np.int64]
    """For each variant in scan order, its index in the file."""
    code_counts: NDArray[np.int32]
    """[variant in scan order, class, code]: the number of samples."""
    complete_count: int
    """The number of variants in scan order that precede the first with a missing call."""
    skipped_counts: dict[str, int]
    """The number of variants that are not tested, by reason."""
    dosages: NDArray[np.int8]
    """[variant in file order, code]: the number of copies of the minor allele."""
    first_member_stop: int
    """The first variant of a combination is below this index in scan order."""
    last_member_start: int
    """The last variant of a combination is at or above this index in scan order."""

    @property
    def variant_count(self) -> int:
        """The number of variants to test."""
        return len(self.file_indices)

    @property
    def has_missing_calls(self) -> bool:
        """Whether any variant to test has a missing call."""
        return self.complete_count < self.variant_count

    @property
    def first_case_word(self) -> int:
        """The index of the first word of the cases."""
        return int(self.class_word_offsets[CASE])

    @property
    def word_count(self) -> int:
        """The number of words in one plane of a variant."""
        return int(self.class_word_offsets[-1])

    @property
    def sample_count(self) -> int:
        """The number of tested samples."""
        return int(self.class_sizes.sum())

    @property
    def padded_sample_count(self) -> int:
        """The number of bits in one plane of a variant."""
        return self.word_count * WORD_BITS

    @functools.cached_property
    def class_sizes(self) -> NDArray[np.int64]:
        """The numbers of controls and of cases."""
        return self.code_counts[:1].sum(axis=(0, 2), dtype=np.int64)

    @functools.cached_property
    def distinct_genotype_counts(self) -> NDArray[np.int64]:
        """For each variant in scan order, the number of genotypes that occur."""
        return _count_distinct_genotypes(self.code_counts)

    def gather_scan_order(self) -> NDArray[np.uint64]:
        """Return a copy of `matrix` in scan order, in which the variants of a tile are adjacent."""
        return self.matrix[self.file_indices]

    def count_combinations(self, member_count: int) -> int:
        """Return the number of combinations of `member_count` variants that have a member in each set."""
        first_set_only_count = math.comb(self.last_member_start, member_count)
        second_set_only_count = math.comb(self.variant_count - self.first_member_stop, member_count)
        return math.comb(self.variant_count, member_count) - first_set_only_count - second_set_only_count


def estimate_matrix_bytes(study: Study) -> int:
    """Return the size of the matrix that `pack_genotypes` creates for `study`."""
    word_count = sum(count_words(int(np.count_nonzero(study.statuses == status))) for status in (CONTROL, CASE))
    return len(study.calls) * STORED_PLANE_COUNT * word_count * WORD_BITS // 8


def pack_genotypes(study: Study, settings: StudySettings, thread_count: int) -> PackedGenotypes:
    """Return the samples and variants of `study` that `settings` selects, packed on `thread_count` threads."""
    class_masks = [study.statuses == status for status in (CONTROL, CASE)]
    class_sizes = np.array([mask.sum() for mask in class_masks])
    selection_plans = np.stack([plan_bit_selection(mask) for mask in class_masks])
    class_word_offsets = np.cumsum([0, *map(count_words, class_sizes)])
    variant_count, row_bytes = study.calls.shape
    matrix = np.empty((variant_count, STORED_PLANE_COUNT, class_word_offsets[-1]), np.uint64)
    code_counts = np.empty((variant_count, CLASS_COUNT, CODE_COUNT), np.int32)
    bed_codes = np.empty((variant_count, GENOTYPE_COUNT), np.int8)
    batch_size = max(_BATCH_BYTES // row_bytes, 1)

    def pack_batch(start: int) -> None:
        rows = slice(start, start + batch_size)
        calls = study.calls[rows]
        # A mapped file is read-only too, so one compiled kernel serves both.
        calls.flags.writeable = False
        scratch = np.zeros((_SCRATCH_ROW_COUNT, selection_plans.shape[2]), np.uint64)
        outputs = (matrix[rows], code_counts[rows], bed_codes[rows])
        _pack_variants(calls, selection_plans, class_sizes, class_word_offsets, scratch, *outputs)

    map_parallel(pack_batch, range(0, variant_count, batch_size), thread_count)

    sample_count = class_sizes.sum()
    pooled_counts = code_counts[:, CONTROL] + code_counts[:, CASE]
    missing_counts = pooled_counts[:, MISSING_CALL_CODE]
    dosages = _DOSAGES_BY_BED_CODE[bed_codes]
    allele_counts = 2 * (sample_count - missing_counts)
    copy_counts = sum(pooled_counts[:, code] * dosages[:, code] for code in range(GENOTYPE_COUNT))
    is_major_allele = 2 * copy_counts > allele_counts
    dosages[is_major_allele] = 2 - dosages[is_major_allele]
    minor_frequencies = np.minimum(copy_counts, allele_counts - copy_counts) / np.maximum(allele_counts, 1)
    exclusion_masks = study.exclusion_masks | {
        f"with over {settings.geno:g} of their calls missing": missing_counts / sample_count > settings.geno,
        f"with a minor allele frequency under {settings.maf:g}": minor_frequencies < settings.maf,
        "with fewer than two genotypes": _count_distinct_genotypes(code_counts) < 2,
    }
    file_indices, skipped_counts = _apply_exclusions(exclusion_masks, variant_count)

    is_incomplete = missing_counts > 0
    sort_keys = (2 * study.set_memberships + is_incomplete) * sample_count - pooled_counts[:, 0]
    file_indices = file_indices[np.argsort(sort_keys[file_indices], kind="stable")]
    set_memberships = study.set_memberships[file_indices]
    return PackedGenotypes(
        matrix=matrix,
        class_word_offsets=class_word_offsets,
        file_indices=file_indices,
        code_counts=code_counts.take(file_indices, axis=0),
        complete_count=int(np.argmax(np.append(is_incomplete[file_indices], True))),
        skipped_counts=skipped_counts,
        dosages=dosages,
        first_member_stop=int(np.count_nonzero(set_memberships != SetMembership.SECOND_ONLY)),
        last_member_start=int(np.count_nonzero(set_memberships == SetMembership.FIRST_ONLY)),
    )


def _apply_exclusions(
    exclusion_masks: dict[str, NDArray[np.bool_]], variant_count: int
) -> tuple[NDArray[np.int64], dict[str, int]]:
    """Return the indices below `variant_count` in none of `exclusion_masks`, and the others' counts by first reason."""
    is_retained = np.ones(variant_count, np.bool_)
    skipped_counts = {}
    for reason, is_excluded in exclusion_masks.items():
        if skipped_count := np.count_nonzero(is_retained & is_excluded):
            skipped_counts[reason] = int(skipped_count)
        is_retained &= ~is_excluded
    return np.flatnonzero(is_retained), skipped_counts


def _count_distinct_genotypes(code_counts: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return the number of genotypes that occur at each variant of `code_counts`, which is [variant, class, code]."""
    genotype_counts = np.zeros(len(code_counts), np.int64)
    for code in range(GENOTYPE_COUNT):
        genotype_counts += code_counts[:, CONTROL, code] + code_counts[:, CASE, code] > 0
    return genotype_counts


@inline
def select_code(low: np.uint64, high: np.uint64, code: int) -> np.uint64:
    """Return the mask of the samples whose bits in the planes `low` and `high` form `code`."""
    return (low if code & 1 else ~low) & (high if code & 2 else ~high)


@inline
def _concatenate_bits(selected_bits: Pointer, masks: Pointer, word_count: int, target: Pointer) -> None:
    """Write to `target` the low `popcount(masks[i])` bits of each of the `word_count` words of `selected_bits`."""
    pending_bits = np.uint64(0)
    pending_count = 0
    target_index = 0
    for index in rolled(word_count):
        bits = selected_bits[index]
        pending_bits |= bits << np.uint64(pending_count)
        total_count = pending_count + popcount(masks[index])
        if total_count >= WORD_BITS:
            target[target_index] = pending_bits
            target_index += 1
            # One shift by a whole word would be undefined.
            pending_bits = bits >> np.uint64(1) >> np.uint64(WORD_BITS - 1 - pending_count)
        pending_count = total_count % WORD_BITS
    if pending_count:
        target[target_index] = pending_bits


@inline
def _recode_variant(
    low: Pointer,
    high: Pointer,
    class_sizes: Pointer,
    class_word_offsets: Pointer,
    code_counts: Pointer,
    bed_codes: Pointer,
) -> None:
    """Replace the .bed codes in one variant's planes `low` and `high` with codes in order of frequency.

    It fills `code_counts[class, code]`, and `bed_codes[code]` with the .bed code of each genotype.
    """
    bed_counts = allocate_stack(np.int64, COUNTS_PER_VARIANT)
    for class_index in rolled(CLASS_COUNT):
        low_count = high_count = both_count = 0
        for word in range(class_word_offsets[class_index], class_word_offsets[class_index + 1]):
            low_count += popcount(low[word])
            high_count += popcount(high[word])
            both_count += popcount(low[word] & high[word])
        class_counts = get_pointer(bed_counts, CODE_COUNT * class_index)
        class_counts[0] = class_sizes[class_index] - low_count - high_count + both_count
        class_counts[1] = low_count - both_count
        class_counts[2] = high_count - both_count
        class_counts[3] = both_count

    # Two passes of bubble sort order the .bed codes by frequency.
    case_counts = get_pointer(bed_counts, CODE_COUNT)
    major_code = _BED_NO_COPY
    middle_code = _BED_ONE_COPY
    minor_code = _BED_TWO_COPIES
    for _ in unrolled(2):
        if bed_counts[middle_code] + case_counts[middle_code] > bed_counts[major_code] + case_counts[major_code]:
            major_code, middle_code = middle_code, major_code
        if bed_counts[minor_code] + case_counts[minor_code] > bed_counts[middle_code] + case_counts[middle_code]:
            middle_code, minor_code = minor_code, middle_code
    bed_codes[0] = major_code
    bed_codes[1] = middle_code
    bed_codes[2] = minor_code

    for class_index in rolled(CLASS_COUNT):
        for code, bed_code in enumerate((major_code, middle_code, minor_code, _BED_MISSING)):
            code_counts[CODE_COUNT * class_index + code] = bed_counts[CODE_COUNT * class_index + bed_code]
        for word in range(class_word_offsets[class_index], class_word_offsets[class_index + 1]):
            bed_low = low[word]
            bed_high = high[word]
            missing_mask = select_code(bed_low, bed_high, _BED_MISSING)
            low[word] = select_code(bed_low, bed_high, middle_code) | missing_mask
            high[word] = select_code(bed_low, bed_high, minor_code) | missing_mask
        sample_mask = _ALL_BITS >> np.uint64(-class_sizes[class_index] % WORD_BITS)
        low[class_word_offsets[class_index + 1] - 1] &= sample_mask
        high[class_word_offsets[class_index + 1] - 1] &= sample_mask


@kernel
def _pack_variants(
    calls: NDArray[np.uint8],
    selection_plans: NDArray[np.uint64],
    class_sizes: NDArray[np.int64],
    class_word_offsets: NDArray[np.int64],
    scratch: NDArray[np.uint64],
    matrix: NDArray[np.uint64],
    code_counts: NDArray[np.int32],
    bed_codes: NDArray[np.int8],
) -> None:
    """Fill `matrix`, `code_counts` and `bed_codes` for the .bed rows `calls`, in the same order of variants.

    `selection_plans` is [class, plan row, input word], and `bed_codes` is [variant, code]. The other layouts are those
    of `PackedGenotypes`. `scratch` is [`_SCRATCH_ROW_COUNT`, input word] of zeros, which pad a row to whole words.
    """
    _, plan_row_count, input_word_count = selection_plans.shape
    row_bytes = calls.shape[1]
    word_count = matrix.shape[2]
    padded_calls = get_pointer(scratch, 0)
    input_planes = get_pointer(scratch, 2 * input_word_count)
    selected_bits = get_pointer(scratch, 4 * input_word_count)
    for variant in rolled(len(calls)):
        source_bytes = get_pointer(calls, variant * row_bytes)
        padded_bytes = cast_pointer(padded_calls, np.uint8)
        for index in range(row_bytes):
            padded_bytes[index] = source_bytes[index]
        for plane in rolled(STORED_PLANE_COUNT):
            input_plane = get_pointer(input_planes, plane * input_word_count)
            half_words = cast_pointer(input_plane, np.uint32)
            for index in range(2 * input_word_count):
                half_words[index] = extract_even_bits(padded_calls[index] >> np.uint64(plane))
            for class_index in rolled(CLASS_COUNT):
                plan = get_pointer(selection_plans, class_index * plan_row_count * input_word_count)
                select_bits(input_plane, plan, input_word_count, selected_bits)
                offset = (variant * STORED_PLANE_COUNT + plane) * word_count + class_word_offsets[class_index]
                _concatenate_bits(selected_bits, plan, input_word_count, get_pointer(matrix, offset))
        low = get_pointer(matrix, variant * STORED_PLANE_COUNT * word_count)
        _recode_variant(
            low,
            get_pointer(low, word_count),
            get_pointer(class_sizes, 0),
            get_pointer(class_word_offsets, 0),
            get_pointer(code_counts, COUNTS_PER_VARIANT * variant),
            get_pointer(bed_codes, GENOTYPE_COUNT * variant),
        )
