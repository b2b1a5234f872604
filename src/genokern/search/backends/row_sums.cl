// Scores as sums of selected rows. A row of a part has `row_words` words of WORD_BITS documents.
// `counts` is [query, bit, word]. The host defines WORD_BITS and COUNTER_LEVELS.

// Adds the terms of each chunk to `counts`, with one work-item for each chunk and word.
// A chunk is (query, first index in `row_list`, term count, variant count), with fewer than 2^COUNTER_LEVELS terms.
// `row_list` has `hash_count` row indices for each strand variant of each term.
__kernel void sum_rows(
    __global const uint *part, int row_words, __global const uint *row_list, int hash_count,
    __global const int4 *chunks, int chunk_count, volatile __global int *counts
) {
    size_t chunk_index = get_global_id(0) / row_words;
    size_t word = get_global_id(0) % row_words;
    if (chunk_index >= chunk_count) return;
    int4 chunk = chunks[chunk_index];
    int query = chunk.x;
    __global const uint *next_row = row_list + chunk.y;
    int term_count = chunk.z;
    int variant_count = chunk.w;

    uint levels[COUNTER_LEVELS] = {0};
    for (int term = 0; term < term_count; term += 2) {
        uint matches[2] = {0, 0};
        if (hash_count == 1 && variant_count == 1 && term + 1 < term_count) {
            matches[0] = part[(size_t)next_row[0] * row_words + word];
            matches[1] = part[(size_t)next_row[1] * row_words + word];
            next_row += 2;
        } else {
            for (int offset = 0; offset < 2; offset++) {
                for (int variant = 0; variant < (term + offset < term_count ? variant_count : 0); variant++) {
                    uint variant_matches = ~0u;
                    for (int seed = 0; seed < hash_count; seed++)
                        variant_matches &= part[(size_t)*next_row++ * row_words + word];
                    matches[offset] |= variant_matches;
                }
            }
        }
        // A full adder adds both terms to the lowest level, and half adders propagate its carry.
        uint carry = bitselect(matches[0], levels[0], matches[0] ^ matches[1]);
        levels[0] ^= matches[0] ^ matches[1];
        _Pragma("unroll") for (int level = 1; level < COUNTER_LEVELS; level++) {
            levels[level] ^= carry;
            carry &= ~levels[level];
        }
    }

    for (int bit = 0; bit < WORD_BITS; bit++) {
        int matched_count = 0;
        _Pragma("unroll") for (int level = 0; level < COUNTER_LEVELS; level++)
            matched_count |= (levels[level] >> bit & 1) << level;
        atomic_add(counts + ((size_t)query * WORD_BITS + bit) * row_words + word, matched_count);
    }
}

// Appends each count that reaches its query's minimum score to `hits`, at `hit_count[0]`, with one work-item each.
// `query_limits` has (usable count, minimum score) for each query. A hit has the fields of HitField in tasks.py.
__kernel void collect_hits(
    __global const int *counts, int row_words, int query_count, int first_document, int document_count,
    __global const int2 *query_limits, __global int4 *hits, volatile __global int *hit_count
) {
    uint index = get_global_id(0);
    uint query = index / row_words / WORD_BITS;
    uint document = index % row_words * WORD_BITS + index / row_words % WORD_BITS;
    if (query < query_count && document < document_count && counts[index] >= query_limits[query].y)
        hits[atomic_inc(hit_count)] = (int4)(query, first_document + document, counts[index], query_limits[query].x);
}
