// The super-k-mers of superkmers.py, and look-ups in the Bloom filters of dna/bloom.py. opencl.py defines the macros.
//
// Each work-item handles one position. An element of `words` has WORD_BASES bases, the first highest, and an element of
// `ambiguity_masks` has a bit for each, the first lowest. Both are padded with at least five words of ambiguous bases.

// Return the 32 bases of `words` from `position`.
ulong load_bases(__global const uint *words, int position) {
    __global const uint *word = words + (uint)position / WORD_BASES;
    int shift = 2 * (position & (WORD_BASES - 1));
    return upsample(word[0], word[1]) << shift | (ulong)word[2] >> (32 - shift);
}

// Return whether any of the `length` bases from `position` is ambiguous. `length` is at most 32.
bool has_ambiguous_base(__global const ushort *ambiguity_masks, int position, int length) {
    __global const ushort *mask = ambiguity_masks + (uint)position / WORD_BASES;
    ulong bits = upsample((uint)mask[2], upsample(mask[1], mask[0]));
    return bits >> (position & (WORD_BASES - 1)) & ((1ul << length) - 1);
}

// Return the k-mer of `length` bases at `position`, or the smaller of its strands if `is_canonical`.
ulong load_kmer(__global const uint *words, int position, int length, bool is_canonical) {
    ulong forward = load_bases(words, position);
    ulong reverse = as_ulong(as_uchar8(~forward).s76543210);
    reverse = (reverse & 0x0F0F0F0F0F0F0F0Ful) << 4 | (reverse >> 4 & 0x0F0F0F0F0F0F0F0Ful);
    reverse = (reverse & 0x3333333333333333ul) << 2 | (reverse >> 2 & 0x3333333333333333ul);
    int unused_bits = 64 - 2 * length;
    return is_canonical ? min(forward >> unused_bits, reverse << unused_bits >> unused_bits) : forward >> unused_bits;
}

// Return the hash of `word` that `mix_hash` of dna/encoding.py computes.
ulong mix_hash(ulong word) {
    word = (word ^ word >> 31) * MIX_HASH_MULTIPLIER;
    word = (word ^ word >> 32) * MIX_HASH_MULTIPLIER;
    return word ^ word >> 32;
}

// Write the minimizer of the k-mer at each position, or 0 if it has an ambiguous base.
// `minimizers` has `base_count + THREADS` elements.
__kernel void find_minimizers(
    __global const uint *words, __global const ushort *ambiguity_masks, int base_count, int k, int minimizer_length,
    __global uint *minimizers
) {
    __local uint hashes[THREADS + HALO_BASES];
    int position = get_global_id(0);
    int local_index = get_local_id(0);
    for (int index = local_index; index < THREADS + HALO_BASES; index += THREADS) {
        int start = position - local_index + index;
        uint hash = 0;
        if (start < base_count && !has_ambiguous_base(ambiguity_masks, start, minimizer_length))
            hash = ((uint)load_kmer(words, start, minimizer_length, true) ^ MMER_HASH_SEED) * MMER_HASH_MULTIPLIER | 1;
        hashes[index] = hash;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    uint minimizer = UINT_MAX;
    for (int offset = 0; offset <= k - minimizer_length; offset++)
        minimizer = min(minimizer, hashes[local_index + offset]);
    minimizers[position] = minimizer;
}

// Advance the cursor of its bin for each super-k-mer. If `is_writing`, write it to `records` at the cursor's old value.
// Otherwise, add the number of k-mers to the last of the `BIN_COUNT + 1` `cursors`.
__kernel void bin_superkmers(
    __global const uint *words, __global const uint *minimizers, int base_count, int max_run_length, int sample_index,
    volatile __global int *cursors, __global ulong *records, int is_writing
) {
    __local int kmer_count;
    int start = get_global_id(0);
    uint minimizer = start < base_count ? minimizers[start] : 0;
    if (!get_local_id(0)) kmer_count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (minimizer && (start % TILE_BASES == 0 || minimizers[start - 1] != minimizer)) {
        int stop = start + 1;
        while (stop % TILE_BASES && stop < base_count && minimizers[stop] == minimizer) stop++;
        atomic_add(&kmer_count, stop - start);
        ulong partition_key = minimizer * PARTITION_HASH_MULTIPLIER >> MINIMIZER_SHIFT << MINIMIZER_SHIFT;
        for (; start < stop; start += max_run_length) {
            int record_index = atomic_inc(cursors + (partition_key >> BIN_SHIFT));
            if (is_writing) {
                ulong run_length = min(stop - start, max_run_length);
                ulong tail = load_bases(words, start + 32) >> (64 - TAIL_BITS);
                __global ulong *record = records + (size_t)RECORD_WORDS * record_index;
                ulong key = partition_key | (ulong)sample_index << SAMPLE_SHIFT | run_length << KMER_COUNT_SHIFT | tail;
                ulong value = load_bases(words, start);
                record[KEY] = key;
                record[VALUE] = value;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!get_local_id(0) && !is_writing) atomic_add(cursors + BIN_COUNT, kmer_count);
}

// Increment the element of the 4^k `counts` of each k-mer that has no ambiguous base.
__kernel void count_densely(
    __global const uint *words, __global const ushort *ambiguity_masks, int base_count, int k, int is_canonical,
    volatile __global uint *counts
) {
    int position = get_global_id(0);
    if (position < base_count && !has_ambiguous_base(ambiguity_masks, position, k))
        atomic_inc(counts + load_kmer(words, position, k, is_canonical));
}

// Append the position of each canonical k-mer that `filter` contains to `positions`, which has `base_count` elements.
__kernel void find_filter_hits(
    __global const uint *words, __global const ushort *ambiguity_masks, int base_count, int k,
    __global const ulong *filter, int filter_words, __global int *positions, volatile __global int *hit_count
) {
    int position = get_global_id(0);
    if (position >= base_count || has_ambiguous_base(ambiguity_masks, position, k)) return;
    ulong hash = mix_hash(load_kmer(words, position, k, true));
    ulong bits = 1ul << (hash & 63) | 1ul << (hash >> 6 & 63) | 1ul << (hash >> 12 & 63);
    if ((filter[(hash >> 32) * filter_words >> 32] & bits) == bits) positions[atomic_inc(hit_count)] = position;
}
