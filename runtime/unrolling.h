#if defined(__clang__) || (defined(__GNUC__) && (__GNUC__ >= 8))
#define KAN2C_UNROLL_ALWAYS _Pragma("GCC unroll 16")
#define KAN2C_UNROLL_BY_4 _Pragma("GCC unroll 4")
#define KAN2C_UNROLL_NEVER _Pragma("GCC unroll 1")
#else
#define KAN2C_UNROLL_ALWAYS
#define KAN2C_UNROLL_BY_4
#define KAN2C_UNROLL_NEVER
#endif

#if KAN2C_LANES > 1u
#define KAN2C_UNROLL KAN2C_UNROLL_ALWAYS
#else
#define KAN2C_UNROLL
#endif

#if KAN2C_LANES > 1u || defined(KAN2C_DSP)
#define KAN2C_UNROLL_SUMS KAN2C_UNROLL_ALWAYS
#else
/* This processor has too few registers for it. */
#define KAN2C_UNROLL_SUMS
#endif
