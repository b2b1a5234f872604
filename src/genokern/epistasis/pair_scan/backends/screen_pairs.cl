// The screen of statistics/likelihood_ratio_screen.py. A table here is [class, CELL_COUNT], as in pair_tables.cl.

// The bounds, in the order in which they are tried: twice Pearson's X2, and then the closer rational bound with the
// marginal odds of both variants, of the row only, and of the column only.
enum { PEARSON_BOUND, BOTH_ODDS_BOUND, ROW_ODDS_BOUND, COLUMN_ODDS_BOUND, BOUND_COUNT };

// Returns an upper bound on the deviance of a count `observed` that differs by `residual` from `expected`.
float bound_cell_deviance(float observed, float expected, float residual) {
    return residual * residual * ((observed + 2 * expected) / (expected * (2 * observed + expected) + TINY));
}

// Returns the bound `bound_kind` on the statistic of `table`. `neutral_odds` replaces the odds that it does not use.
float bound_statistic(
    const int *table, __global const float *row_odds, __global const float *column_odds, int bound_kind,
    float neutral_odds
) {
    float bound = 0;
    UNROLLED_FOR(cell, GENOTYPE_CELL_COUNT) {
        float controls = table[get_table_cell(cell)];
        float cases = table[CELL_COUNT + get_table_cell(cell)];
        float row_factor = bound_kind == COLUMN_ODDS_BOUND ? neutral_odds : row_odds[cell / GENOTYPE_COUNT];
        float column_factor = bound_kind == ROW_ODDS_BOUND ? neutral_odds : column_odds[cell % GENOTYPE_COUNT];
        float odds = row_factor * column_factor;
        float excess_cases = cases - odds * controls;
        float control_fraction = 1 / (1 + odds);
        float expected_controls = (controls + cases) * control_fraction;
        float residual = excess_cases * control_fraction;
        bound += bound_kind == PEARSON_BOUND
            ? 2 * excess_cases * excess_cases / ((controls + cases) * odds + TINY)
            : bound_cell_deviance(controls, expected_controls, residual)
                + bound_cell_deviance(cases, expected_controls * odds, residual);
    }
    return bound;
}

// Returns the degrees of freedom of `table`: (occupied rows - 1) * (occupied columns - 1), or 0 for no test.
int compute_table_degrees(const int *table) {
    int row_degrees = -1;
    int column_degrees = -1;
    UNROLLED_FOR(code, GENOTYPE_COUNT) {
        int row_bits = 0;
        int column_bits = 0;
        UNROLLED_FOR(other_code, GENOTYPE_COUNT) UNROLLED_FOR(class_index, CLASS_COUNT) {
            row_bits |= table[class_index * CELL_COUNT + code * CODE_COUNT + other_code];
            column_bits |= table[class_index * CELL_COUNT + other_code * CODE_COUNT + code];
        }
        row_degrees += row_bits > 0;
        column_degrees += column_bits > 0;
    }
    return row_degrees > 0 ? row_degrees * column_degrees : 0;
}

// Writes the pairs of the tile that may reach their cutoff to `candidates[capacity, CANDIDATE_WORD_COUNT]`.
// A work-item covers one column and ROWS_PER_ITEM rows. It reads rows past `row_stop`, so `row_block` needs that many
// variants of padding. `odds` is [variant, genotype].
__kernel void screen_pairs(
    __global const uint4 *row_block, int row_block_start, int row_stride,
    __global const uint4 *column_block, int column_block_start, int column_stride,
    int first_case_word, int word_count,
    __global const int *code_counts, __global const float *odds, float neutral_odds,
    int row_start, int row_stop, int column_start, int column_stop,
    float cutoff_df1, float cutoff_df2, float cutoff_df4,
    __global int *candidates, int capacity, volatile __global int *counters
) {
    int first_row = row_start + ROWS_PER_ITEM * get_global_id(1);
    int column = column_start + get_global_id(0);
    if (column >= column_stop || first_row >= column || counters[CANDIDATE_COUNTER] > capacity) return;
    __global const uint4 *row_planes = row_block + first_row - row_block_start;
    __global const uint4 *column_planes = column_block + column - column_block_start;

    int tables[ROWS_PER_ITEM][CLASS_COUNT * CELL_COUNT] = {{0}};
    UNROLLED_FOR(class_index, CLASS_COUNT) {
        uint parities[ROWS_PER_ITEM][CELL_COUNT] = {{0}};
        FOR_CLASS_WORDS(word, class_index) UNROLLED_FOR(offset, ROWS_PER_ITEM) {
            add_products(
                row_planes[word * row_stride + offset], column_planes[word * column_stride],
                tables[offset] + class_index * CELL_COUNT, parities[offset]
            );
        }
        UNROLLED_FOR(offset, ROWS_PER_ITEM)
            resolve_carries(tables[offset] + class_index * CELL_COUNT, parities[offset]);
    }

    UNROLLED_FOR(offset, ROWS_PER_ITEM) {
        int row = first_row + offset;
        int *table = tables[offset];
        if (row >= row_stop || row >= column) continue;
        UNROLLED_FOR(class_index, CLASS_COUNT) {
            derive_major_cells(
                get_class_counts(code_counts, row, class_index), get_class_counts(code_counts, column, class_index),
                table + class_index * CELL_COUNT
            );
        }
        int degrees = compute_table_degrees(table);
        if (!degrees) {
            atomic_inc(counters + UNTESTABLE_COUNTER);
            continue;
        }
        float cutoff = degrees > 3 ? cutoff_df4 : degrees > 1 ? cutoff_df2 : cutoff_df1;
        __global const float *row_odds = odds + GENOTYPE_COUNT * row;
        __global const float *column_odds = odds + GENOTYPE_COUNT * column;
        if (bound_statistic(table, row_odds, column_odds, PEARSON_BOUND, neutral_odds) < cutoff) continue;
        int bound_kind;
        for (bound_kind = BOTH_ODDS_BOUND; bound_kind < BOUND_COUNT; bound_kind++) {
            if (bound_statistic(table, row_odds, column_odds, bound_kind, neutral_odds) < cutoff) break;
        }
        int candidate_index = bound_kind < BOUND_COUNT ? capacity : atomic_inc(counters + CANDIDATE_COUNTER);
        if (candidate_index < capacity) {
            __global int *candidate = candidates + CANDIDATE_WORD_COUNT * candidate_index;
            candidate[0] = row;
            candidate[1] = column;
            UNROLLED_FOR(class_index, CLASS_COUNT) UNROLLED_FOR(cell, GENOTYPE_CELL_COUNT) {
                int count = table[class_index * CELL_COUNT + get_table_cell(cell)];
                candidate[CANDIDATE_TABLE_OFFSET + class_index * GENOTYPE_CELL_COUNT + cell] = count;
            }
        }
    }
}
