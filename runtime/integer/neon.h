/* NEON: four lanes. */
typedef int32x4_t kan2c_vec;

KAN2C_INLINE kan2c_vec kan2c_splat(int32_t x) { return vdupq_n_s32(x); }
KAN2C_INLINE kan2c_vec kan2c_load(const int32_t *p, size_t n) { return n >= 4 ? vld1q_s32(p) : vreinterpretq_s32_u32(kan2c_load4(p, n)); }
KAN2C_INLINE kan2c_vec kan2c_load_table(const int32_t *p, size_t n) { return kan2c_load(p, n == 1 ? 1 : 4); }
KAN2C_INLINE void kan2c_store(int32_t *p, kan2c_vec x, size_t n) { kan2c_store4(p, vreinterpretq_u32_s32(x), n); }
KAN2C_INLINE int32_t kan2c_first(kan2c_vec x) { return vgetq_lane_s32(x, 0); }
KAN2C_INLINE int32_t kan2c_highest(kan2c_vec x) { return vmaxvq_s32(x); }
KAN2C_INLINE kan2c_vec kan2c_lookup(const int32_t *table, size_t n, kan2c_vec index) { return vreinterpretq_s32_u32(kan2c_lookup4(table, n, index)); }

KAN2C_INLINE kan2c_vec kan2c_load_inputs(const kan2c_input_t *p)
{
    uint32_t four;
    if (sizeof *p == 2) return vmovl_s16(vreinterpret_s16_u8(vld1_u8((const uint8_t *)p)));
    __builtin_memcpy(&four, p, 4);
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four))));
}

KAN2C_INLINE kan2c_vec kan2c_add(kan2c_vec a, kan2c_vec b) { return vaddq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_sub(kan2c_vec a, kan2c_vec b) { return vsubq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_mul(kan2c_vec a, kan2c_vec b) { return vmulq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_signed_mul(kan2c_vec a, kan2c_vec b) { return vmulq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_shift_left(kan2c_vec x, int bits) { return vreinterpretq_s32_u32(vreinterpretq_u32_s32(x) << bits); }
KAN2C_INLINE kan2c_vec kan2c_shift_right(kan2c_vec x, int bits) { return x >> bits; }
KAN2C_INLINE kan2c_vec kan2c_mask(kan2c_vec x, kan2c_vec bits) { return vandq_s32(x, bits); }
KAN2C_INLINE kan2c_vec kan2c_if_less(kan2c_vec a, kan2c_vec b, kan2c_vec then, kan2c_vec otherwise) { return vbslq_s32(vcltq_s32(a, b), then, otherwise); }
KAN2C_INLINE kan2c_vec kan2c_max(kan2c_vec a, kan2c_vec b) { return vmaxq_s32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_least(kan2c_vec a, kan2c_vec b) { return vminq_s32(a, b); }

/* The products of a lane's fields lie side by side, in one vector for each half of the lanes. */
KAN2C_INLINE kan2c_vec kan2c_dot2(kan2c_vec sum, kan2c_vec a, kan2c_vec b)
{
    const int16x8_t p = vreinterpretq_s16_s32(a), q = vreinterpretq_s16_s32(b);
    return vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(p), vget_low_s16(q)), vmull_high_s16(p, q)));
}

KAN2C_INLINE kan2c_vec kan2c_interpolate(kan2c_vec sum, kan2c_vec left, kan2c_vec from, kan2c_vec right, kan2c_vec to)
{
    const int16x8_t p = vreinterpretq_s16_s32(left), q = vreinterpretq_s16_s32(from), r = vreinterpretq_s16_s32(right), s = vreinterpretq_s16_s32(to);
    const int32x4_t low = vmlal_s16(vmull_s16(vget_low_s16(p), vget_low_s16(q)), vget_low_s16(r), vget_low_s16(s));
    return vaddq_s32(sum, vpaddq_s32(low, vmlal_high_s16(vmull_high_s16(p, q), r, s)));
}

#ifdef __ARM_FEATURE_DOTPROD
KAN2C_INLINE kan2c_vec kan2c_dot4(kan2c_vec sum, kan2c_vec a, kan2c_vec b) { return vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b)); }

KAN2C_INLINE kan2c_vec kan2c_dot8(kan2c_vec sum, kan2c_vec a, kan2c_vec b, kan2c_vec c, kan2c_vec d)
{
    sum = vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
    return vdotq_s32(sum, vreinterpretq_s8_s32(c), vreinterpretq_s8_s32(d));
}
#else
KAN2C_INLINE kan2c_vec kan2c_dot8(kan2c_vec sum, kan2c_vec a, kan2c_vec b, kan2c_vec c, kan2c_vec d)
{
    const int8x16_t p = vreinterpretq_s8_s32(a), q = vreinterpretq_s8_s32(b), r = vreinterpretq_s8_s32(c), s = vreinterpretq_s8_s32(d);
    const int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(p), vget_low_s8(q)), vget_low_s8(r), vget_low_s8(s));
    return vpadalq_s16(sum, vpaddq_s16(low, vmlal_high_s8(vmull_high_s8(p, q), r, s)));
}

KAN2C_INLINE kan2c_vec kan2c_dot4(kan2c_vec sum, kan2c_vec a, kan2c_vec b)
{
    const int8x16_t p = vreinterpretq_s8_s32(a), q = vreinterpretq_s8_s32(b);
    return vpadalq_s16(sum, vpaddq_s16(vmull_s8(vget_low_s8(p), vget_low_s8(q)), vmull_high_s8(p, q)));
}
#endif
