#include <arm_mve.h>

/* Helium: four lanes. */
typedef int32x4_t kan2c_vec;
typedef int32x4_t __attribute__((may_alias, aligned(4))) kan2c_loose_vec;

KAN2C_INLINE kan2c_vec kan2c_splat(int32_t x) { const kan2c_vec each = {x, x, x, x}; return each; }
KAN2C_INLINE int32_t kan2c_first(kan2c_vec x) { return vgetq_lane_s32(x, 0); }
KAN2C_INLINE int32_t kan2c_highest(kan2c_vec x) { return vmaxvq_s32(INT32_MIN, x); }
KAN2C_INLINE kan2c_vec kan2c_load(const int32_t *p, size_t n) { if (n >= 4u) return *(const kan2c_loose_vec *)p; return n == 1u ? vdupq_n_s32(*p) : vldrwq_z_s32(p, vctp32q(n)); }
KAN2C_INLINE kan2c_vec kan2c_load_table(const int32_t *p, size_t n) { (void)n; return vldrwq_s32(p); }
KAN2C_INLINE kan2c_vec kan2c_gather(const int32_t *table, kan2c_vec index) { return vldrwq_gather_shifted_offset_s32(table, vreinterpretq_u32_s32(index)); }

KAN2C_INLINE void kan2c_store(int32_t *p, kan2c_vec x, size_t n)
{
    if (n >= 4u) *(kan2c_loose_vec *)p = x;
    else if (n == 1u) *p = vgetq_lane_s32(x, 0);
    else vstrwq_p_s32(p, x, vctp32q(n));
}

KAN2C_INLINE kan2c_vec kan2c_load_inputs(const kan2c_input_t *p)
{
    const void *from = p;
    return sizeof *p == 1u ? vldrbq_s32((const int8_t *)from) : vldrhq_s32((const int16_t *)from);
}

KAN2C_INLINE void kan2c_transpose4(const int32_t *from, size_t from_stride, int32_t *to, size_t to_stride)
{
    const uint32x4_t places = vmulq_n_u32(vidupq_n_u32(0u, 1), to_stride);
    KAN2C_UNROLL_ALWAYS
    for (size_t n = 0u; n < 4u; ++n) vstrwq_scatter_shifted_offset_s32(&to[n], places, vldrwq_s32(&from[n * from_stride]));
}

/* Whether the compiler knows x's lanes to be equal. With only eight vector registers, x is then better kept as a scalar. */
#define KAN2C_IS_KNOWN(condition) (__builtin_constant_p(condition) && (condition))
#define KAN2C_IS_SPLAT(x) KAN2C_IS_KNOWN(((x)[0] == (x)[1]) & ((x)[0] == (x)[2]) & ((x)[0] == (x)[3]))

KAN2C_INLINE kan2c_vec kan2c_add(kan2c_vec a, kan2c_vec b)
{
    if (KAN2C_IS_SPLAT(a)) return KAN2C_IS_KNOWN(a[0] == 0) ? b : vaddq_n_s32(b, a[0]);
    return KAN2C_IS_SPLAT(b) ? vaddq_n_s32(a, b[0]) : vaddq_s32(a, b);
}

KAN2C_INLINE kan2c_vec kan2c_sub(kan2c_vec a, kan2c_vec b) { return KAN2C_IS_SPLAT(a) ? kan2c_add(a, vnegq_s32(b)) : vsubq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_mul(kan2c_vec a, kan2c_vec b) { return KAN2C_IS_SPLAT(b) ? vmulq_n_s32(a, b[0]) : vmulq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_signed_mul(kan2c_vec a, kan2c_vec b) { return kan2c_mul(a, b); }
KAN2C_INLINE kan2c_vec kan2c_add_product(kan2c_vec sum, kan2c_vec x, int32_t weight) { return vmlaq_n_s32(sum, x, weight); }
KAN2C_INLINE kan2c_vec kan2c_shift_left(kan2c_vec x, int bits) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(x) << bits); }
KAN2C_INLINE kan2c_vec kan2c_shift_right(kan2c_vec x, int bits) { return x >> bits; }
KAN2C_INLINE kan2c_vec kan2c_mask(kan2c_vec x, kan2c_vec bits)
{
    return KAN2C_IS_SPLAT(bits) && KAN2C_IS_KNOWN(bits[0] == 0xffff) ? vreinterpretq_s32_u32(vmovlbq_u16(vreinterpretq_u16_s32(x))) : vandq_s32(x, bits);
}

KAN2C_INLINE kan2c_vec kan2c_if_less(kan2c_vec a, kan2c_vec b, kan2c_vec then, kan2c_vec otherwise) { return vpselq_s32(then, otherwise, vcmpltq_s32(a, b)); }
KAN2C_INLINE kan2c_vec kan2c_max(kan2c_vec a, kan2c_vec b) { return vmaxq_s32(a, b); }

/* With zeros after the first n. */
KAN2C_INLINE kan2c_vec kan2c_first_lanes(kan2c_vec x, size_t n)
{
    const kan2c_vec kept = {-1, n > 1u ? -1 : 0, n > 2u ? -1 : 0, n > 3u ? -1 : 0};
    return x & kept;
}

/* To a signed integer of so many bits. */
#define kan2c_saturate(x, bits) vshrq_n_s32(vqshlq_n_s32((x), 32 - (bits)), 32 - (bits))

/* Adds the products of each lane's 16-bit fields. */
KAN2C_INLINE kan2c_vec kan2c_dot2(kan2c_vec sum, kan2c_vec a, kan2c_vec b)
{
    const int16x8_t p = vreinterpretq_s16_s32(a), q = vreinterpretq_s16_s32(b);
    return vaddq_s32(kan2c_add(sum, vmullbq_int_s16(p, q)), vmulltq_int_s16(p, q));
}

/* Adds the products of each lane's bytes. Two of them fit 16 bits, since one side is not negative. */
KAN2C_INLINE kan2c_vec kan2c_dot4(kan2c_vec sum, kan2c_vec a, kan2c_vec b)
{
    const int8x16_t p = vreinterpretq_s8_s32(a), q = vreinterpretq_s8_s32(b);
    const int16x8_t pairs = vaddq_s16(vmullbq_int_s8(p, q), vmulltq_int_s8(p, q));
    return vaddq_s32(vaddq_s32(sum, vmovlbq_s16(pairs)), vmovltq_s16(pairs));
}

/* Adds the products of all fields in all lanes. */
KAN2C_INLINE int32_t kan2c_dot2_across(int32_t sum, kan2c_vec a, kan2c_vec b) { return vmladavaq_s16(sum, vreinterpretq_s16_s32(a), vreinterpretq_s16_s32(b)); }
KAN2C_INLINE int32_t kan2c_dot4_across(int32_t sum, kan2c_vec a, kan2c_vec b) { return vmladavaq_s8(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b)); }
