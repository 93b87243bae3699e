/* To a signed integer of so many bits. */
#define kan2c_saturate(x, bits) __extension__({ int32_t held; __asm__("ssat %0, %1, %2" : "=r"(held) : "i"(bits), "r"(x)); held; })

/* Adds the products of two words' 16-bit fields. */
KAN2C_INLINE int32_t kan2c_dot2(int32_t sum, int32_t a, int32_t b)
{
    int32_t result;
    __asm__("smlad %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

KAN2C_INLINE int32_t kan2c_even_bytes(int32_t x) { int32_t pair; __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(x)); return pair; }
KAN2C_INLINE int32_t kan2c_odd_bytes(int32_t x) { int32_t pair; __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(x)); return pair; }

/* Adds the products of two words' bytes. */
KAN2C_INLINE int32_t kan2c_dot4(int32_t sum, int32_t a, int32_t b)
{
    return kan2c_dot2(kan2c_dot2(sum, kan2c_even_bytes(a), kan2c_even_bytes(b)), kan2c_odd_bytes(a), kan2c_odd_bytes(b));
}

typedef uint64_t __attribute__((may_alias, aligned(4))) kan2c_two_words;

/* To each of n sums, adds the products of x's halves with those of a word. It is in one piece,
 * since compilers neither pair the loads nor keep them beside their use. */
KAN2C_INLINE void kan2c_add_row2(int32_t *sums, int32_t x, int32_t low, int32_t high, const int32_t *row, size_t n)
{
    (void)low, (void)high;
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o + 1u < n; o += 2u) {
        int32_t a, b;
        __asm__ volatile("ldrd %2, %3, %5\n\tsmlad %0, %2, %4, %0\n\tsmlad %1, %3, %4, %1"
                         : "+r"(sums[o]), "+r"(sums[o + 1u]), "=&r"(a), "=&r"(b) : "r"(x), "o"(*(const kan2c_two_words *)&row[o]));
    }
    if (n % 2u == 1u) sums[n - 1u] = kan2c_dot2(sums[n - 1u], x, row[n - 1u]);
}

/* To each of n sums, adds the products of x's bytes with those of a word. */
KAN2C_INLINE void kan2c_add_row4(int32_t *sums, int32_t x, const int32_t *row, size_t n, bool is_signed)
{
    const int32_t even = kan2c_even_bytes(x), odd = kan2c_odd_bytes(x);
    (void)is_signed;
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o < n; ++o) {
        sums[o] = kan2c_dot2(kan2c_dot2(sums[o], even, kan2c_even_bytes(row[o])), odd, kan2c_odd_bytes(row[o]));
        __asm__ volatile("" : "+r"(sums[o]));
    }
}

typedef int32_t __attribute__((may_alias, aligned(2))) kan2c_two_halves;

/* sum + outer * (low[0] + high[1]) + inner * (low[1] + high[0]) */
KAN2C_INLINE int32_t kan2c_mirrored_dot2(int32_t sum, const int16_t *low, const int16_t *high, int32_t outer, int32_t inner)
{
    const int32_t weights = KAN2C_PAIR(outer, inner);
    int32_t total = sum;
    __asm__ volatile("smlad %0, %1, %3, %0\n\tsmladx %0, %2, %3, %0"
                     : "+&r"(total) : "r"(*(const kan2c_two_halves *)low), "r"(*(const kan2c_two_halves *)high), "r"(weights));
    return total;
}

/* Adds the dot2 of each of two words at *x with each of two at *y. x moves on by one word, and y by two. */
KAN2C_INLINE void kan2c_cross_dot2(const int32_t **x, const int32_t **y, int32_t *x0y0, int32_t *x0y1, int32_t *x1y0, int32_t *x1y1)
{
    int32_t x0, x1, y0, y1;
    __asm__ volatile("ldrd %6, %7, [%4], #4\n\tldrd %8, %9, [%5], #8\n\t"
                     "smlad %0, %6, %8, %0\n\tsmlad %1, %6, %9, %1\n\tsmlad %2, %7, %8, %2\n\tsmlad %3, %7, %9, %3"
                     : "+r"(*x0y0), "+r"(*x0y1), "+r"(*x1y0), "+r"(*x1y1), "+r"(*x), "+r"(*y), "=&r"(x0), "=&r"(x1), "=&r"(y0), "=&r"(y1)
                     : : "memory");
}
