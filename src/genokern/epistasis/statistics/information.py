"""The exact mutual information and information gain of triples. They are computed on the host for every device."""

import numpy as np
from numpy.typing import NDArray

from genokern.epistasis.packing import CLASS_COUNT, GENOTYPE_COUNT, PackedGenotypes
from genokern.epistasis.statistics.contingency_tables import count_tables
from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import popcount
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import allocate_stack, get_pointer

TRIPLE_HIT_DTYPE = np.dtype([("members", np.int32, 3), ("sample_count", np.int32), ("score", np.float64)])
"""`members` are ascending file indices, and `score` is in nats."""
SCORE_DECIMALS = 12
TRIPLE_CELLS_PER_CLASS = GENOTYPE_COUNT**3
TRIPLE_TABLE_SIZE = CLASS_COUNT * TRIPLE_CELLS_PER_CLASS
# The fixed-point value of the largest term. It leaves bits for the sums over all margins.
_MAX_FIXED_POINT_TERM = 2**58
_ALL_MEMBERS_MASK = 0b111


class ExactTripleScorer:
    """Scores triples of `genotypes` by information gain if `is_gain`, or else by mutual information.

    It sums `n ln n` in fixed point, so that equal tables tie regardless of the order of their cells.
    """

    def __init__(self, genotypes: PackedGenotypes, is_gain: bool) -> None:
        self._genotypes = genotypes
        self._is_gain = is_gain
        counts = np.arange(genotypes.sample_count + 1)
        n_log_n = counts * np.log(np.maximum(counts, 1))
        self._scale = _MAX_FIXED_POINT_TERM / max(n_log_n[-1], 1)
        self._n_log_n = np.rint(n_log_n * self._scale).astype(np.int64)

    def score_triples(self, members: NDArray[np.int64]) -> NDArray[np.void]:
        """Return one `TRIPLE_HIT_DTYPE` record for each row of `members`, which are file indices."""
        records = np.empty(len(members), TRIPLE_HIT_DTYPE)
        tables = count_tables(self._genotypes, members).reshape(-1, CLASS_COUNT, TRIPLE_CELLS_PER_CLASS)
        _score_tables(tables, self._is_gain, self._n_log_n, records)
        records["members"] = members
        # Adding 0.0 replaces -0.0.
        records["score"] = np.round(records["score"] / self._scale, SCORE_DECIMALS) + 0.0
        return records


@kernel
def _score_tables(
    tables: NDArray[np.int64], is_gain: bool, n_log_n: NDArray[np.int64], records: NDArray[np.void]
) -> None:
    """Write the sample count and the fixed-point score of each of `tables[triple, class, cell]` to `records`.

    `n_log_n` has an entry for every count up to the number of samples.
    """
    margin = allocate_stack(np.int64, TRIPLE_TABLE_SIZE)
    terms = get_pointer(n_log_n, 0)
    for index in rolled(len(tables)):
        table = get_pointer(tables, TRIPLE_TABLE_SIZE * index)
        total = 0
        # A mask selects the members of a margin. The last mask is 0, so its margin has all samples in cell 0.
        for member_mask in range(_ALL_MEMBERS_MASK, -1, -1 if is_gain else -_ALL_MEMBERS_MASK):
            for cell in range(TRIPLE_TABLE_SIZE):
                margin[cell] = 0
            for cell in unrolled(TRIPLE_CELLS_PER_CLASS):
                first_offset = cell // 9 * 9 * (member_mask >> 2)
                second_offset = cell // 3 % 3 * 3 * (member_mask >> 1 & 1)
                margin_cell = first_offset + second_offset + cell % 3 * (member_mask & 1)
                margin[margin_cell] += table[cell]
                margin[TRIPLE_CELLS_PER_CLASS + margin_cell] += table[TRIPLE_CELLS_PER_CLASS + cell]
            for cell in rolled(TRIPLE_CELLS_PER_CLASS):
                control_count = margin[cell]
                case_count = margin[TRIPLE_CELLS_PER_CLASS + cell]
                log_likelihood = terms[control_count] + terms[case_count] - terms[control_count + case_count]
                total += log_likelihood if popcount(member_mask) & 1 else -log_likelihood
        sample_count = margin[0] + margin[TRIPLE_CELLS_PER_CLASS]
        records[index]["sample_count"] = sample_count
        records[index]["score"] = total / max(sample_count, 1)
