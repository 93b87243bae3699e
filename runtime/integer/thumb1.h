/* Thumb-1 multiplies only in its low registers, and compilers lose a third of the time in moves.
 * To each of n sums, this adds the products of x's halves, `low` and `high`, with those of a word. */
KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const int32_t *row, size_t n)
{
    (void)x;
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o < n; ++o) {
        int32_t word, half;
        __asm__ volatile(".syntax unified\n\tldr %1, %3\n\tsxth %2, %1\n\tmuls %2, %4, %2\n\tadd %0, %2\n\t" "asrs %1, #16\n\tmuls %1, %5, %1\n\tadd %0, %1"
                         : "+r"(sums[o]), "=&l"(word), "=&l"(half) : "m"(row[o]), "l"(low), "l"(high) : "cc");
    }
}

#define KAN2C_ADD_BYTE(extend) __asm__ volatile(".syntax unified\n\tldrb %1, %2\n\t" extend "muls %1, %3, %1\n\tadd %0, %1" : "+r"(sums[o]), "=&l"(byte) : "m"(bytes[4u * o + field]), "l"(feature) : "cc")

/* To each of n sums, adds the products of x's bytes with those of a word. */
KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const int32_t *row, size_t n, bool is_signed)
{
    const uint8_t *bytes = (const uint8_t *)row;
    KAN2C_UNROLL_ALWAYS
    for (size_t field = 0u; field < 4u; ++field) {
        const int32_t feature = kan2c_byte(x, (int32_t)field);
        KAN2C_UNROLL_ALWAYS
        for (size_t o = 0u; o < n; ++o) {
            int32_t byte;
            if (is_signed) KAN2C_ADD_BYTE("sxtb %1, %1\n\t");
            else KAN2C_ADD_BYTE("");
        }
    }
}
