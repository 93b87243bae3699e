/* Without vectors or a DSP extension, it is quicker to load a word's fields than to unpack them. */
#define KAN2C_ADD_ROW

/* Left alone, a compiler does every load and product first, and runs out of registers. */
KAN2C_INLINE void kan2c_add_now(int32_t *sum, int32_t term)
{
    *sum += term;
    __asm__ volatile("" : "+r"(*sum));
}

KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const int32_t *row, size_t n)
{
    typedef int16_t __attribute__((may_alias)) half;
    (void)x;
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0; o < n; ++o) {
        kan2c_add_now(sums + o, low * ((const half *)row)[2 * o]);
        kan2c_add_now(sums + o, high * ((const half *)row)[2 * o + 1]);
    }
}

KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const int32_t *row, size_t n, int is_signed)
{
    const uint8_t *bytes = (const uint8_t *)row;
    KAN2C_UNROLL_ALWAYS
    for (size_t field = 0; field < 4; ++field) {
        const int32_t feature = (int8_t)(x >> 8 * field);
        KAN2C_UNROLL_ALWAYS
        for (size_t o = 0; o < n; ++o) kan2c_add_now(sums + o, feature * (is_signed ? (int8_t)bytes[4 * o + field] : bytes[4 * o + field]));
    }
}
