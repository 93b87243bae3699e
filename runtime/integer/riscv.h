/* Left alone, a compiler does every load and product first, and runs out of registers. */
KAN2C_INLINE void kan2c_add_now(int32_t *sum, int32_t term)
{
    *sum += term;
    __asm__ volatile("" : "+r"(*sum));
}

typedef int16_t __attribute__((may_alias)) kan2c_half_word;

/* To each of n sums, adds the products of x's halves, `low` and `high`, with those of a word.
 * It is quicker to load a word's fields than to unpack them. */
KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const int32_t *row, size_t n)
{
    const kan2c_half_word *halves = (const kan2c_half_word *)row;
    (void)x;
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o < n; ++o) {
        kan2c_add_now(&sums[o], low * halves[2u * o]);
        kan2c_add_now(&sums[o], high * halves[2u * o + 1u]);
    }
}

/* To each of n sums, adds the products of x's bytes with those of a word. */
KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const int32_t *row, size_t n, bool is_signed)
{
    const int8_t *bytes = (const int8_t *)row;
    (void)is_signed;
    KAN2C_UNROLL_ALWAYS
    for (size_t field = 0u; field < 4u; ++field) {
        const int32_t feature = kan2c_byte(x, (int32_t)field);
        KAN2C_UNROLL_ALWAYS
        for (size_t o = 0u; o < n; ++o) kan2c_add_now(&sums[o], feature * bytes[4u * o + field]);
    }
}
