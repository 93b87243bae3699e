/* Portable C99: a vector is one word. */
#define KAN2C_LANES 1

typedef int32_t kan2c_vec;

/* Macros, so that a kernel can read the inputs where they lie. */
#define kan2c_load(p, n) ((int32_t)*(p))
#define kan2c_load_table kan2c_load
KAN2C_INLINE int32_t kan2c_splat(int32_t x) { return x; }
KAN2C_INLINE void kan2c_store(int32_t *p, int32_t x, size_t n) { (void)n; *p = x; }
KAN2C_INLINE int32_t kan2c_first(int32_t x) { return x; }
KAN2C_INLINE int32_t kan2c_highest(int32_t x) { return x; }

KAN2C_INLINE int32_t kan2c_add(int32_t a, int32_t b) { return a + b; }
KAN2C_INLINE int32_t kan2c_sub(int32_t a, int32_t b) { return a - b; }
KAN2C_INLINE int32_t kan2c_mul(int32_t a, int32_t b) { return a * b; }
KAN2C_INLINE int32_t kan2c_signed_mul(int32_t a, int32_t b) { return a * b; }
KAN2C_INLINE int32_t kan2c_shift_left(int32_t x, int bits) { return (int32_t)((uint32_t)x << bits); }
KAN2C_INLINE int32_t kan2c_shift_right(int32_t x, int bits) { return x >> bits; }
KAN2C_INLINE int32_t kan2c_mask(int32_t x, int32_t bits) { return x & bits; }
KAN2C_INLINE int32_t kan2c_max(int32_t a, int32_t b) { return a < b ? b : a; }
KAN2C_INLINE int32_t kan2c_if_less(int32_t a, int32_t b, int32_t then, int32_t otherwise) { return a < b ? then : otherwise; }

#ifndef KAN2C_DOT
KAN2C_INLINE int32_t kan2c_saturate(int32_t x, int bits)
{
    const int32_t top = ((int32_t)1 << (bits - 1)) - 1;
    return x > top ? top : x < ~top ? ~top : x;
}

KAN2C_INLINE int32_t kan2c_dot2(int32_t sum, int32_t a, int32_t b) { return sum + (int32_t)(int16_t)a * (int16_t)b + (a >> 16) * (b >> 16); }

KAN2C_INLINE int32_t kan2c_dot4(int32_t sum, int32_t a, int32_t b)
{
    return sum + (int8_t)a * (int8_t)b + (int8_t)(a >> 8) * (int8_t)(b >> 8) + (int8_t)(a >> 16) * (int8_t)(b >> 16) + (a >> 24) * (b >> 24);
}
#endif

KAN2C_INLINE int32_t kan2c_interpolate(int32_t sum, int32_t left, int32_t from, int32_t right, int32_t to) { return kan2c_dot2(kan2c_dot2(sum, left, from), right, to); }

/* Adds the products of the fields of x with those of each of n words. `low` and `high` are x's halves. */
#ifndef KAN2C_ADD_ROW
KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const int32_t *row, size_t n)
{
    (void)low, (void)high;
    for (size_t o = 0; o < n; ++o) sums[o] = kan2c_dot2(sums[o], x, row[o]);
}

KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const int32_t *row, size_t n, int is_signed)
{
    (void)is_signed;
    for (size_t o = 0; o < n; ++o) sums[o] = kan2c_dot4(sums[o], x, row[o]);
}
#endif
