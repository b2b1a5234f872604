// The recurrence of model.py. opencl.py defines the other upper-case names as macros.
#define FOR_ALL_ROWS _Pragma("unroll") for (int row = 0; row < STRIP_ROWS; row++)

// Write the scaled sum of each of `pair_count` `pairs` to `sums`. A work-item computes one pair at a time, in strips of
// STRIP_ROWS rows whose terms it holds in registers. `strips` is [strip, term, row]. `boundaries` is scratch memory of
// [column, work-item], with the total and the insertion of the previous strip's last row.
__kernel void compute_sums(
    __global const float *strips, __global const uchar *haplotype_bases, __global const int4 *pairs, int pair_count,
    __global float2 *boundaries, __global float *sums
) {
    size_t item_count = get_global_size(0);
    for (int pair_index = get_global_id(0); pair_index < pair_count; pair_index += item_count) {
        int4 pair = pairs[pair_index];
        float sum = 0;
        float compensation = 0;
        float initial_diagonal = 0;
        for (int strip = 0; strip < pair.STRIP_COUNT; strip++) {
            __global const float *source = strips + (size_t)(pair.FIRST_STRIP + strip) * TERM_COUNT * STRIP_ROWS;
            // INITIAL_DELETION is the last term, and the only one that changes.
            float terms[INITIAL_DELETION][STRIP_ROWS];
            float diagonals[STRIP_ROWS];
            float deletions[STRIP_ROWS];
            FOR_ALL_ROWS {
                _Pragma("unroll") for (int term = 0; term < INITIAL_DELETION; term++) {
                    terms[term][row] = source[term * STRIP_ROWS + row];
                }
                diagonals[row] = initial_diagonal;
                deletions[row] = source[INITIAL_DELETION * STRIP_ROWS + row];
                initial_diagonal = deletions[row] * terms[DELETION_TO_TOTAL][row];
            }
            __global float2 *boundary = boundaries + get_global_id(0);
            float2 next_input = strip ? *boundary : (float2)(0);
            uchar next_character = haplotype_bases[pair.HAPLOTYPE_START];
            for (int column = 0; column < pair.HAPLOTYPE_LENGTH; column++, boundary += item_count) {
                float total = next_input.x;
                float insertion = next_input.y;
                float character = next_character;
                if (column + 1 < pair.HAPLOTYPE_LENGTH) {
                    next_character = haplotype_bases[pair.HAPLOTYPE_START + column + 1];
                    if (strip) next_input = boundary[item_count];
                }
                FOR_ALL_ROWS {
                    bool is_match = character == terms[READ_CHARACTER][row] || character == ANY_BASE;
                    float emission = is_match ? terms[MATCH_EMISSION][row] : terms[MISMATCH_EMISSION][row];
                    float match = emission * diagonals[row];
                    diagonals[row] = total;
                    total = fma(terms[INSERTION_TO_TOTAL][row], insertion, match);
                    total = fma(terms[DELETION_TO_TOTAL][row], deletions[row], total);
                    insertion = fma(terms[INSERTION_EXTEND][row], insertion, match);
                    deletions[row] = fma(terms[DELETION_EXTEND][row], deletions[row], match);
                }
                if (strip + 1 < pair.STRIP_COUNT) {
                    *boundary = (float2)(total, insertion);
                } else {
                    // Kahan summation replaces float64, which not every device has.
                    float addend = total - compensation;
                    float new_sum = sum + addend;
                    compensation = (new_sum - sum) - addend;
                    sum = new_sum;
                }
            }
        }
        sums[pair_index] = sum;
    }
}
