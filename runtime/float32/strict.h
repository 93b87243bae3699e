/* This file gives NumPy's bits only in IEEE 754 arithmetic, so it refuses to build otherwise. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || defined(_M_FP_FAST) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This file needs IEEE 754 arithmetic: build it without -ffast-math, or add -fno-fast-math."
#endif
#if (FLT_EVAL_METHOD < 0) || (FLT_EVAL_METHOD == 1) || (FLT_EVAL_METHOD == 2) || (FLT_EVAL_METHOD > 32)
#error "This file needs IEEE 754 arithmetic in 32 bits: on x86, add -msse2 -mfpmath=sse."
#endif

/* Clang, and GCC before 12, have no macro for those options. The optimiser gives them away
 * instead, by taking two different roundings for the same. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#if !defined(__clang__) || (__clang_major__ >= 14)
__attribute__((error("this file needs IEEE 754 arithmetic: add -fno-fast-math"))) void kan2c_needs_ieee_754_arithmetic_so_add_fno_fast_math(void);
#else
void kan2c_needs_ieee_754_arithmetic_so_add_fno_fast_math(void);
#endif

KAN2C_INLINE void kan2c_require_ieee(float x)
{
    const bool drops_zeros = kan2c_bits(x + 0.0f) == kan2c_bits(x);
    const bool inverts = kan2c_bits(x / 3.0f) == kan2c_bits(x * 0x1.555556p-2f);
    const bool regroups = kan2c_bits(x * 3.0f * 5.0f) == kan2c_bits(x * 15.0f);
    if (__builtin_constant_p(drops_zeros) + __builtin_constant_p(inverts) + __builtin_constant_p(regroups) > 0)
        kan2c_needs_ieee_754_arithmetic_so_add_fno_fast_math();
}
#else
KAN2C_INLINE void kan2c_require_ieee(float x) { (void)kan2c_bits(x); }
#endif

#if defined(__clang__) && defined(__AVX512F__)
/* Clang's -ffp-contract=fast overrides the pragma, so each product is hidden from it. */
#define KAN2C_UNFUSED(product) __asm__("" : "+v"(product))
#elif defined(__clang__) && (defined(__FMA__) || defined(__FMA4__))
#define KAN2C_UNFUSED(product) __asm__("" : "+x"(product))
#elif defined(__clang__) && defined(__aarch64__)
#define KAN2C_UNFUSED(product) __asm__("" : "+w"(product))
#elif defined(__clang__) && defined(__ARM_FEATURE_FMA) && defined(__ARM_FP)
#define KAN2C_UNFUSED(product) __asm__("" : "+t"(product))
#elif defined(__clang__) && defined(__riscv_flen)
#define KAN2C_UNFUSED(product) __asm__("" : "+f"(product))
#else
#define KAN2C_UNFUSED(product) (void)(product)
#endif
