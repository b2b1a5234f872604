// Counting common bits with carry-save addition. popcount is slow, so one word accumulates the parity of each bit
// position, and only the carries out of it are counted.
#define UNROLLED_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// A function of the three words a, b and c is one lop3 instruction, which NVIDIA's compiler does not find by itself.
#ifdef __NV_CL_C_VERSION
#define RETURN_TERNARY_LOGIC(expression, truth_table) uint result; \
    asm("lop3.b32 %0, %1, %2, %3, " #truth_table ";" : "=r"(result) : "r"(a), "r"(b), "r"(c)); \
    return result;
#else
#define RETURN_TERNARY_LOGIC(expression, truth_table) return expression;
#endif

// Returns the parity word `a` after adding the common bits of `b` and `c`.
uint add_common_bits(uint a, uint b, uint c) { RETURN_TERNARY_LOGIC(a ^ (b & c), 0x78) }

// Returns the carries of two such additions, from the parity word before (`a`), between (`b`) and after (`c`) them.
uint compute_carries(uint a, uint b, uint c) { RETURN_TERNARY_LOGIC((a & ~b) | (b & ~c), 0x74) }
