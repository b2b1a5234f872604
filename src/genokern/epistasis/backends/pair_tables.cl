// Counting the genotype table of two variants in one class.
//
// Variants are stored as [word, variant]. An element is the 64 low bits and the 64 high bits of the samples' codes.
// `code_counts` is [variant, class, STORED_CODE_COUNT]. A table is [row code, column code], with CODE_COUNT codes:
// the genotypes, and the code of missing calls if there may be any.
#define PLANE_COUNT (CODE_COUNT - 1)
#define CELL_COUNT (CODE_COUNT * CODE_COUNT)
#define GENOTYPE_CELL_COUNT (GENOTYPE_COUNT * GENOTYPE_COUNT)
#define TINY 1e-30f

// A loop over the words of the class `class_index`. It needs `first_case_word` and `word_count` in scope.
#define FOR_CLASS_WORDS(word, class_index) _Pragma("unroll 2") \
    for (size_t word = class_index ? first_case_word : 0; word < (class_index ? word_count : first_case_word); word++)

// Returns the mask of the samples in `planes` that have the nonzero `code`.
uint2 select_code(uint4 planes, int code) {
    uint2 low = planes.lo;
    uint2 high = planes.hi;
    if (CODE_COUNT == GENOTYPE_COUNT) return code == 1 ? low : high;
    return code == 1 ? low & ~high : code == 2 ? high & ~low : low & high;
}

// Returns the index in a table of the cell `genotype_cell` of a table without the code of missing calls.
int get_table_cell(int genotype_cell) {
    return genotype_cell / GENOTYPE_COUNT * CODE_COUNT + genotype_cell % GENOTYPE_COUNT;
}

// Returns the counts by code of `variant` in the class `class_index`.
__global const int *get_class_counts(__global const int *code_counts, int variant, int class_index) {
    return code_counts + CLASS_COUNT * STORED_CODE_COUNT * variant + STORED_CODE_COUNT * class_index;
}

// Adds one word of `row_planes` and `column_planes` to the cells without a code 0, in carry-save form:
// `table` counts the carries, and `parities` holds the remaining bit of each position.
void add_products(uint4 row_planes, uint4 column_planes, int *table, uint *parities) {
    UNROLLED_FOR(row_plane, PLANE_COUNT) UNROLLED_FOR(column_plane, PLANE_COUNT) {
        int cell = (row_plane + 1) * CODE_COUNT + column_plane + 1;
        uint2 row_mask = select_code(row_planes, row_plane + 1);
        uint2 column_mask = select_code(column_planes, column_plane + 1);
        uint initial_parity = parities[cell];
        uint middle_parity = add_common_bits(initial_parity, row_mask.x, column_mask.x);
        parities[cell] = add_common_bits(middle_parity, row_mask.y, column_mask.y);
        table[cell] += popcount(compute_carries(initial_parity, middle_parity, parities[cell]));
    }
}

// Converts `table` and `parities` from the form of `add_products` to counts in `table`.
void resolve_carries(int *table, const uint *parities) {
    UNROLLED_FOR(cell, CELL_COUNT) table[cell] = 2 * table[cell] + popcount(parities[cell]);
}

// Fills the cells of `table` with a code 0, from the two variants' `row_counts` and `column_counts` in its class.
void derive_major_cells(__global const int *row_counts, __global const int *column_counts, int *table) {
    table[0] = row_counts[0];
    UNROLLED_FOR(plane, PLANE_COUNT) {
        int code = plane + 1;
        table[code * CODE_COUNT] = row_counts[code];
        table[code] = column_counts[code];
        UNROLLED_FOR(other_plane, PLANE_COUNT) {
            table[code * CODE_COUNT] -= table[code * CODE_COUNT + other_plane + 1];
            table[code] -= table[(other_plane + 1) * CODE_COUNT + code];
        }
        table[0] -= table[code];
    }
}
