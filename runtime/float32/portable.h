/* Portable C99: a vector is one float. */
#define KAN2C_LANES 1

typedef float kan2c_vec;
typedef union { float real; uint32_t bits; } kan2c_pun;

KAN2C_INLINE uint32_t kan2c_bits(float x) { kan2c_pun w; w.real = x; return w.bits; }
KAN2C_INLINE float kan2c_real(uint32_t bits) { kan2c_pun w; w.bits = bits; return w.real; }

KAN2C_INLINE float kan2c_splat(float x) { return x; }
KAN2C_INLINE float kan2c_load(const float *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE float kan2c_load_table(const float *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE void kan2c_store(float *p, float x, size_t n) { (void)n; *p = x; }

KAN2C_INLINE float kan2c_add(float a, float b) { return a + b; }
KAN2C_INLINE float kan2c_sub(float a, float b) { return a - b; }
KAN2C_INLINE float kan2c_mul(float a, float b) { a = a * b; KAN2C_UNFUSED(a); return a; }
KAN2C_INLINE float kan2c_div(float a, float b) { return a / b; }
KAN2C_INLINE float kan2c_at_most(float x, float high) { return high < x ? high : x; }
KAN2C_INLINE float kan2c_at_least(float x, float low) { return low > x ? low : x; }
KAN2C_INLINE float kan2c_if_less(float a, float b, float then, float otherwise) { return a < b ? then : otherwise; }
KAN2C_INLINE float kan2c_abs(float x) { return kan2c_real(kan2c_bits(x) & 0x7fffffffu); }
KAN2C_INLINE float kan2c_exponent(float x) { return (float)(int32_t)(kan2c_bits(x) >> 23); }
KAN2C_INLINE float kan2c_mantissa(float x) { return kan2c_real((kan2c_bits(x) & 0x7fffffu) | 0x3f800000u); }
KAN2C_INLINE float kan2c_to_exponent(float x) { return kan2c_real(kan2c_bits(x) << 23); }

/* Correctly rounded, like the instruction: Heron's method comes close, and integers settle it. */
KAN2C_INLINE float kan2c_sqrt(float x)
{
    const int tiny = x < 0x1p-126f;
    uint32_t bits, odd, root;
    uint64_t target;
    float scaled, guess;
    if (x < 0.0f) return kan2c_real(0x7fc00000u);
    if (!(x > 0.0f && x <= 0x1.fffffep+127f)) return x;
    bits = kan2c_bits(tiny ? x * 0x1p+24f : x);
    odd = ~bits >> 23 & 1u;
    scaled = kan2c_real((bits & 0x7fffffu) | (127u + odd) << 23);
    guess = 0.35f * scaled + 0.68f;
    guess = 0.5f * (guess + scaled / guess);
    guess = 0.5f * (guess + scaled / guess);
    target = (uint64_t)((bits & 0x7fffffu) | 0x800000u) << (23u + odd);
    root = (uint32_t)(guess * 0x1p+23f) + 2u;
    while ((uint64_t)root * (root - 1u) >= target) --root;
    return kan2c_real((((bits >> 23) + 125u - odd) / 2u - (tiny ? 12u : 0u)) * 0x800000u + root);
}

KAN2C_INLINE size_t kan2c_count_reached(const float *knots, size_t n, float x) { (void)n; return *knots <= x; }

#ifndef KAN2C_ADD_ROWS
#define KAN2C_ADD_ROWS(x, start, y, table, inputs, pass, n) kan2c_add_rows(x, start, y, table, inputs, n)

/* Up to eight sums, of each input times its row of n weights. */
KAN2C_INLINE void kan2c_add_rows(const float *x, const float *start, float *y, const float *table, size_t inputs, size_t n)
{
    float sums[8] = {0};
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0; o < n; ++o) sums[o] = start[o];
    for (size_t i = 0; i < inputs; ++i, table += n) {
        KAN2C_UNROLL_ALWAYS
        for (size_t o = 0; o < n; ++o) sums[o] = kan2c_add(sums[o], kan2c_mul(x[i], table[o]));
    }
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0; o < n; ++o) y[o] = sums[o];
}
#endif
