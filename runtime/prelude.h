#if defined(__GNUC__) && !defined(__clang__)
/* A fused multiply-add rounds once where NumPy rounds twice. The second option keeps memset and
 * memcpy out of a link without a C library. */
#pragma GCC optimize("fp-contract=off", "no-tree-loop-distribute-patterns")
#elif defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#else
#pragma STDC FP_CONTRACT OFF
#endif

#if defined(__GNUC__) && defined(__OPTIMIZE__)
/* Sizes reach these functions as constants, which inlining turns into straight code. */
#define KAN2C_INLINE static inline __attribute__((always_inline))
#else
#define KAN2C_INLINE static inline
#endif

#ifdef __GNUC__
/* Its frame does not become part of its caller's. */
#define KAN2C_APART __attribute__((noinline))
#else
#define KAN2C_APART
#endif
#define KAN2C_OUTLINE static KAN2C_APART

#if defined(__GNUC__) || defined(_MSC_VER)
#define KAN2C_RESTRICT __restrict
#else
#define KAN2C_RESTRICT restrict
#endif
