// The approximate score of statistics/information_screen.py. pair_tables.cl describes the layout of the variants.
// An array of pair tables is [row, class, CELL_COUNT, column]. A triple's table is [class, TRIPLE_CELL_COUNT].
#define TRIPLE_CELL_COUNT (GENOTYPE_COUNT * GENOTYPE_CELL_COUNT)

// Fills `tables` for the pairs with `row < column`, from `row_start` and `column_start` on. A work-item counts one.
__kernel void fill_pair_tables(
    __global const uint4 *variants, int stride, int first_case_word, int word_count, __global const int *code_counts,
    int row_start, int column_start, int column_count, __global int *tables
) {
    int row = row_start + get_global_id(1);
    int column = column_start + get_global_id(0);
    if (column >= column_start + column_count || row >= column) return;
    for (int class_index = 0; class_index < CLASS_COUNT; class_index++) {
        int table[CELL_COUNT] = {0};
        uint parities[CELL_COUNT] = {0};
        FOR_CLASS_WORDS(word, class_index) {
            add_products(variants[word * stride + row], variants[word * stride + column], table, parities);
        }
        resolve_carries(table, parities);
        derive_major_cells(
            get_class_counts(code_counts, row, class_index), get_class_counts(code_counts, column, class_index), table
        );
        size_t first_field = (get_global_id(1) * CLASS_COUNT + class_index) * CELL_COUNT;
        UNROLLED_FOR(cell, CELL_COUNT) tables[(first_field + cell) * column_count + get_global_id(0)] = table[cell];
    }
}

// Adds `sign` times the log likelihood of a margin of `table` to `total_bits`.
// The margin retains an axis whose size is GENOTYPE_COUNT, and sums one whose size is 1.
#define ADD_MARGIN(first_size, second_size, third_size, sign) \
    UNROLLED_FOR(first_code, first_size) UNROLLED_FOR(second_code, second_size) UNROLLED_FOR(third_code, third_size) { \
        float controls = 0; \
        float cases = 0; \
        UNROLLED_FOR(first_summand, GENOTYPE_COUNT / first_size) \
        UNROLLED_FOR(second_summand, GENOTYPE_COUNT / second_size) \
        UNROLLED_FOR(third_summand, GENOTYPE_COUNT / third_size) { \
            int cell = GENOTYPE_CELL_COUNT * (first_code + first_summand) \
                + GENOTYPE_COUNT * (second_code + second_summand) + third_code + third_summand; \
            controls += table[cell]; \
            cases += table[TRIPLE_CELL_COUNT + cell]; \
        } \
        float inverse_total = 1 / (controls + cases + TINY); \
        total_bits += sign * ( \
            controls * log2(controls * inverse_total + TINY) + cases * log2(cases * inverse_total + TINY) \
        ); \
    }
#define RETAINED GENOTYPE_COUNT
#define SUMMED 1

// Writes the triples whose score reaches `cutoff_bits` to `candidates`, as three variants and the score.
// A work-item scores one triple. The first dimension is [first, strip of THREADS thirds], and the second the seconds.
__kernel void screen_triples(
    __global const uint4 *variants, int stride, int first_case_word, int word_count,
    __global const int *first_second_tables, __global const int *first_third_tables,
    __global const int *second_third_tables,
    int first_start, int second_start, int second_count, int third_start, int third_count,
    int is_gain, float cutoff_bits, __global int *candidates, int capacity, volatile __global int *counter
) {
    int strip_count = (third_count + THREADS - 1) / THREADS;
    size_t first_offset = get_group_id(0) / strip_count;
    size_t second_offset = get_global_id(1);
    size_t third_offset = get_group_id(0) % strip_count * THREADS + get_local_id(0);
    int first = first_start + first_offset;
    int second = second_start + second_offset;
    int third = third_start + third_offset;
    if (third_offset >= third_count || first >= second || second >= third || *counter > capacity) return;

    float table[CLASS_COUNT * TRIPLE_CELL_COUNT];
    float sample_count = TINY;
    UNROLLED_FOR(class_index, CLASS_COUNT) {
        // Each code of the first variant has one layer, which is a table of the second and the third.
        int layers[CODE_COUNT][CELL_COUNT] = {{0}};
        uint parities[PLANE_COUNT][CELL_COUNT] = {{0}};
        FOR_CLASS_WORDS(word, class_index) UNROLLED_FOR(plane, PLANE_COUNT) {
            __global const uint4 *planes = variants + word * stride;
            uint4 masked_second = planes[second] & select_code(planes[first], plane + 1).xyxy;
            add_products(masked_second, planes[third], layers[plane + 1], parities[plane]);
        }
        UNROLLED_FOR(first_plane, PLANE_COUNT) {
            int *layer = layers[first_plane + 1];
            resolve_carries(layer, parities[first_plane]);
            size_t field = (first_offset * CLASS_COUNT + class_index) * CELL_COUNT + (first_plane + 1) * CODE_COUNT;
            UNROLLED_FOR(second_plane, PLANE_COUNT) {
                int *row = layer + (second_plane + 1) * CODE_COUNT;
                row[0] = first_second_tables[(field + second_plane + 1) * second_count + second_offset];
                UNROLLED_FOR(third_plane, PLANE_COUNT) row[0] -= row[third_plane + 1];
            }
            UNROLLED_FOR(third_code, GENOTYPE_COUNT) {
                layer[third_code] = first_third_tables[(field + third_code) * third_count + third_offset];
                UNROLLED_FOR(second_plane, PLANE_COUNT)
                    layer[third_code] -= layer[(second_plane + 1) * CODE_COUNT + third_code];
            }
        }
        UNROLLED_FOR(genotype_cell, GENOTYPE_CELL_COUNT) {
            int cell = get_table_cell(genotype_cell);
            size_t field = (second_offset * CLASS_COUNT + class_index) * CELL_COUNT + cell;
            layers[0][cell] = second_third_tables[field * third_count + third_offset];
            UNROLLED_FOR(first_plane, PLANE_COUNT) layers[0][cell] -= layers[first_plane + 1][cell];
            UNROLLED_FOR(first_code, GENOTYPE_COUNT) {
                float count = layers[first_code][cell];
                table[TRIPLE_CELL_COUNT * class_index + GENOTYPE_CELL_COUNT * first_code + genotype_cell] = count;
                sample_count += count;
            }
        }
    }

    float total_bits = 0;
    ADD_MARGIN(RETAINED, RETAINED, RETAINED, 1)
    ADD_MARGIN(SUMMED, SUMMED, SUMMED, -1)
    if (is_gain) {
        ADD_MARGIN(RETAINED, RETAINED, SUMMED, -1)
        ADD_MARGIN(RETAINED, SUMMED, SUMMED, 1)
        ADD_MARGIN(SUMMED, RETAINED, RETAINED, -1)
        ADD_MARGIN(SUMMED, RETAINED, SUMMED, 1)
        ADD_MARGIN(RETAINED, SUMMED, RETAINED, -1)
        ADD_MARGIN(SUMMED, SUMMED, RETAINED, 1)
    }
    float score_bits = total_bits / sample_count;
    int candidate_index = score_bits >= cutoff_bits ? atomic_inc(counter) : capacity;
    if (candidate_index < capacity) {
        vstore4((int4)(first, second, third, as_int(score_bits)), candidate_index, candidates);
    }
}
