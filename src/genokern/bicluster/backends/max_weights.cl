// Raise max_weights[row] to the maximum weight from that row's gene to a later gene among the columns, if that is at
// least min_weight. Each work-item computes ITEM_ROWS x ITEM_COLUMNS pairs.
//
// row_bits and column_bits are [PLANE_COUNT, word_count, stride] in 64-bit words. A stride is even, and includes genes
// without bits that pad the last work-group. max_weights is padded by ITEM_ROWS. The first column is column_offset
// genes after the first row.
__kernel void compute_max_weights(
    __global const uint2 *row_bits, int row_stride, __global const uint2 *column_bits, int column_stride,
    int word_count, int column_offset, int min_weight, volatile __global int *max_weights
) {
    // Concurrent work-groups have different rows, which avoids contention for one atomic maximum.
    int row_start = ITEM_ROWS * get_group_id(0);
    int column_start = ITEM_COLUMNS * get_group_id(1) * THREADS + get_local_id(0);
    if (row_start >= column_start + (ITEM_COLUMNS - 1) * THREADS + column_offset) return;
    __global const uint4 *row_pairs = (__global const uint4 *)(row_bits + row_start);
    // A pair's weight is 2 * carry_counts + popcount(parity_bits).
    uint carry_counts[ITEM_ROWS][ITEM_COLUMNS] = {{0}};
    uint parity_bits[ITEM_ROWS][ITEM_COLUMNS] = {{0}};
    for (int word = 0; word < word_count; word++) {
        // A gene has at most one symbol in each condition, so the common bits of all planes are added as one word.
        uint low_parity[ITEM_ROWS][ITEM_COLUMNS];
        uint high_bits[ITEM_ROWS][ITEM_COLUMNS] = {{0}};
        UNROLLED_FOR(row, ITEM_ROWS) UNROLLED_FOR(column, ITEM_COLUMNS)
            low_parity[row][column] = parity_bits[row][column];
        _Pragma("unroll 2") for (int plane = 0; plane < PLANE_COUNT; plane++) {
            size_t word_index = plane * word_count + word;
            UNROLLED_FOR(row, ITEM_ROWS) UNROLLED_FOR(column, ITEM_COLUMNS) {
                uint4 row_pair = row_pairs[word_index * (row_stride / 2) + row / 2];
                uint2 row_word = row % 2 ? row_pair.hi : row_pair.lo;
                uint2 column_word = column_bits[word_index * column_stride + column_start + column * THREADS];
                low_parity[row][column] = add_common_bits(low_parity[row][column], row_word.x, column_word.x);
                high_bits[row][column] = add_common_bits(high_bits[row][column], row_word.y, column_word.y);
            }
        }
        UNROLLED_FOR(row, ITEM_ROWS) UNROLLED_FOR(column, ITEM_COLUMNS) {
            uint parity = low_parity[row][column] ^ high_bits[row][column];
            carry_counts[row][column] +=
                popcount(compute_carries(parity_bits[row][column], low_parity[row][column], parity));
            parity_bits[row][column] = parity;
        }
    }
    UNROLLED_FOR(row, ITEM_ROWS) {
        int max_weight = 0;
        UNROLLED_FOR(column, ITEM_COLUMNS) if (row_start + row < column_start + column * THREADS + column_offset)
            max_weight = max(max_weight, (int)(2 * carry_counts[row][column] + popcount(parity_bits[row][column])));
        if (max_weight >= min_weight && max_weight > max_weights[row_start + row])
            atomic_max(max_weights + row_start + row, max_weight);
    }
}
