typedef int32_t kan2c_vec;

KAN2C_INLINE int32_t kan2c_splat(int32_t x) { return x; }
KAN2C_INLINE int32_t kan2c_load(const int32_t *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE int32_t kan2c_load_table(const int32_t *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE void kan2c_store(int32_t *p, int32_t x, size_t n) { (void)n; *p = x; }
KAN2C_INLINE int32_t kan2c_first(int32_t x) { return x; }
KAN2C_INLINE int32_t kan2c_highest(int32_t x) { return x; }

KAN2C_INLINE int32_t kan2c_add(int32_t a, int32_t b) { return a + b; }
KAN2C_INLINE int32_t kan2c_sub(int32_t a, int32_t b) { return a - b; }
KAN2C_INLINE int32_t kan2c_mul(int32_t a, int32_t b) { return a * b; }
KAN2C_INLINE int32_t kan2c_signed_mul(int32_t a, int32_t b) { return a * b; }
KAN2C_INLINE int32_t kan2c_shift_left(int32_t x, int32_t bits) { const uint32_t moved = (uint32_t)x << (uint32_t)bits; return (int32_t)moved; }
KAN2C_INLINE int32_t kan2c_shift_right(int32_t x, int32_t bits) { return x >> bits; }
KAN2C_INLINE int32_t kan2c_mask(int32_t x, int32_t bits) { const uint32_t kept = (uint32_t)x & (uint32_t)bits; return (int32_t)kept; }
KAN2C_INLINE int32_t kan2c_max(int32_t a, int32_t b) { return a < b ? b : a; }
KAN2C_INLINE int32_t kan2c_if_less(int32_t a, int32_t b, int32_t then, int32_t otherwise) { return a < b ? then : otherwise; }

/* A word's signed fields, counted from its lowest bits. */
KAN2C_INLINE int32_t kan2c_half(int32_t x, int32_t field) { return (int16_t)kan2c_shift_right(x, 16 * field); }
KAN2C_INLINE int32_t kan2c_byte(int32_t x, int32_t field) { return (int8_t)kan2c_shift_right(x, 8 * field); }

#ifndef KAN2C_DSP
/* To a signed integer of so many bits. */
KAN2C_INLINE int32_t kan2c_saturate(int32_t x, int32_t bits)
{
    const int32_t top = kan2c_shift_left(1, bits - 1) - 1, bottom = -1 - top;
    return x > top ? top : x < bottom ? bottom : x;
}

/* Adds the products of two words' 16-bit fields. */
KAN2C_INLINE int32_t kan2c_dot2(int32_t sum, int32_t a, int32_t b) { return sum + kan2c_half(a, 0) * kan2c_half(b, 0) + kan2c_half(a, 1) * kan2c_half(b, 1); }

/* Adds the products of two words' bytes. */
KAN2C_INLINE int32_t kan2c_dot4(int32_t sum, int32_t a, int32_t b)
{
    return sum + kan2c_byte(a, 0) * kan2c_byte(b, 0) + kan2c_byte(a, 1) * kan2c_byte(b, 1) + kan2c_byte(a, 2) * kan2c_byte(b, 2) + kan2c_byte(a, 3) * kan2c_byte(b, 3);
}
#endif

/* The same over a vector's lanes too, of which there is one. */
KAN2C_INLINE int32_t kan2c_dot2_across(int32_t sum, int32_t a, int32_t b) { return kan2c_dot2(sum, a, b); }
KAN2C_INLINE int32_t kan2c_dot4_across(int32_t sum, int32_t a, int32_t b) { return kan2c_dot4(sum, a, b); }
KAN2C_INLINE int32_t kan2c_first_lanes(int32_t x, size_t n) { (void)n; return x; }

#ifndef KAN2C_ADD_ROW
/* To each of n sums, adds the products of x's halves, `low` and `high`, with those of a word. */
KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const KAN2C_FLASH int32_t *row, size_t n)
{
    (void)low, (void)high;
    for (size_t o = 0u; o < n; ++o) sums[o] = kan2c_dot2(sums[o], x, row[o]);
}

/* To each of n sums, adds the products of x's bytes with those of a word. */
KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const KAN2C_FLASH int32_t *row, size_t n, bool is_signed)
{
    (void)is_signed;
    for (size_t o = 0u; o < n; ++o) sums[o] = kan2c_dot4(sums[o], x, row[o]);
}
#endif
