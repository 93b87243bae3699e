/* A fused multiply-add rounds once where NumPy rounds twice, so it is switched off here. The
 * second GCC option keeps memset and memcpy out of a link without a C library. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off", "no-tree-loop-distribute-patterns")
#elif defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

/* Sizes reach these functions as constants, which inlining turns into straight code. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define KAN2C_INLINE static inline __attribute__((always_inline, unused))
#elif defined(__GNUC__)
#define KAN2C_INLINE static inline __attribute__((unused))
#else
#define KAN2C_INLINE static inline
#endif

#ifdef __GNUC__
#define KAN2C_OUTLINE static __attribute__((noinline, unused))
#else
#define KAN2C_OUTLINE static
#endif

#if defined(__GNUC__) || defined(_MSC_VER)
#define KAN2C_RESTRICT __restrict
#else
#define KAN2C_RESTRICT restrict
#endif

#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)
#define KAN2C_UNROLL_ALWAYS _Pragma("GCC unroll 16")
#define KAN2C_UNROLL_BY_4 _Pragma("GCC unroll 4")
#else
#define KAN2C_UNROLL_ALWAYS
#define KAN2C_UNROLL_BY_4
#endif
