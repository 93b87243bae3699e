typedef float kan2c_vec;

KAN2C_INLINE float kan2c_splat(float x) { return x; }
KAN2C_INLINE float kan2c_load(const float *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE float kan2c_load_table(const float *p, size_t n) { (void)n; return *p; }
KAN2C_INLINE void kan2c_store(float *p, float x, size_t n) { (void)n; *p = x; }

KAN2C_INLINE float kan2c_add(float a, float b) { return a + b; }
KAN2C_INLINE float kan2c_sub(float a, float b) { return a - b; }
KAN2C_INLINE float kan2c_mul(float a, float b) { float product = a * b; KAN2C_UNFUSED(product); return product; }
KAN2C_INLINE float kan2c_div(float a, float b) { return a / b; }
KAN2C_INLINE float kan2c_at_most(float x, float high) { return high < x ? high : x; }
KAN2C_INLINE float kan2c_at_least(float x, float low) { return low > x ? low : x; }
KAN2C_INLINE float kan2c_if_less(float a, float b, float then, float otherwise) { return a < b ? then : otherwise; }
KAN2C_INLINE bool kan2c_reaches(float x, float knot) { return knot <= x; }
KAN2C_INLINE float kan2c_abs(float x) { return kan2c_real(kan2c_bits(x) & 0x7fffffffu); }
KAN2C_INLINE float kan2c_exponent(float x) { const uint32_t field = kan2c_bits(x) >> 23u; return (float)(int32_t)field; }
KAN2C_INLINE float kan2c_mantissa(float x) { return kan2c_real((kan2c_bits(x) & 0x7fffffu) | 0x3f800000u); }
KAN2C_INLINE float kan2c_to_exponent(float x) { return kan2c_real(kan2c_bits(x) << 23u); }

/* Correctly rounded, like the instruction: Heron's method comes close, and integers settle it. */
KAN2C_INLINE float kan2c_sqrt(float x)
{
    float result = x < 0.0f ? kan2c_real(0x7fc00000u) : x;
    if (x > 0.0f && x <= 0x1.fffffep+127f) {
        const bool is_tiny = x < 0x1p-126f;
        const uint32_t bits = kan2c_bits(is_tiny ? x * 0x1p+24f : x), odd = ~bits >> 23u & 1u;
        const uint32_t digits = (bits & 0x7fffffu) | 0x800000u;
        const uint64_t target = (uint64_t)digits << (23u + odd);
        const float scaled = kan2c_real((bits & 0x7fffffu) | (127u + odd) << 23u);
        float guess = 0.35f * scaled + 0.68f;
        guess = 0.5f * (guess + scaled / guess);
        guess = 0.5f * (guess + scaled / guess) * 0x1p+23f;
        uint32_t root = (uint32_t)guess + 2u;
        while ((uint64_t)root * root - root >= target) --root;
        result = kan2c_real((((bits >> 23u) + 125u - odd) / 2u - (is_tiny ? 12u : 0u)) * 0x800000u + root);
    }
    return result;
}

#ifndef KAN2C_VFP
/* Up to eight sums, of each input times its row of n weights. */
KAN2C_INLINE void kan2c_add_rows(const float *x, const float *start, float *y, const KAN2C_FLASH float *table, size_t inputs, size_t n)
{
    float sums[8];
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o < n; ++o) sums[o] = start[o];
    for (size_t i = 0u; i < inputs; ++i) {
        KAN2C_UNROLL_ALWAYS
        for (size_t o = 0u; o < n; ++o) sums[o] += kan2c_mul(x[i], table[i * n + o]);
    }
    KAN2C_UNROLL_ALWAYS
    for (size_t o = 0u; o < n; ++o) y[o] = sums[o];
}

#define KAN2C_ADD_ROWS(x, start, y, table, inputs, pass, n) kan2c_add_rows((x), (start), (y), (table), (inputs), (n))
#endif
