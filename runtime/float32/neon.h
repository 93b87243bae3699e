/* NEON: four lanes. Its minimum and maximum treat NaN in their own way, so clamps select. */
typedef float32x4_t kan2c_vec;
typedef int32x4_t kan2c_index;

KAN2C_INLINE kan2c_vec kan2c_splat(float x) { return vdupq_n_f32(x); }
KAN2C_INLINE kan2c_vec kan2c_load(const float *p, size_t n) { return vreinterpretq_f32_u32(kan2c_load4(p, n)); }
KAN2C_INLINE kan2c_vec kan2c_load_table(const float *p, size_t n) { return kan2c_load(p, n == 1 ? 1 : 4); }
KAN2C_INLINE void kan2c_store(float *p, kan2c_vec x, size_t n) { kan2c_store4(p, vreinterpretq_u32_f32(x), n); }

KAN2C_INLINE kan2c_vec kan2c_add(kan2c_vec a, kan2c_vec b) { return vaddq_f32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_sub(kan2c_vec a, kan2c_vec b) { return vsubq_f32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_mul(kan2c_vec a, kan2c_vec b) { a = vmulq_f32(a, b); KAN2C_UNFUSED(a); return a; }
KAN2C_INLINE kan2c_vec kan2c_div(kan2c_vec a, kan2c_vec b) { return vdivq_f32(a, b); }
KAN2C_INLINE kan2c_vec kan2c_sqrt(kan2c_vec x) { return vsqrtq_f32(x); }
KAN2C_INLINE kan2c_vec kan2c_if_less(kan2c_vec a, kan2c_vec b, kan2c_vec then, kan2c_vec otherwise) { return vbslq_f32(vcltq_f32(a, b), then, otherwise); }
KAN2C_INLINE kan2c_vec kan2c_at_most(kan2c_vec x, kan2c_vec high) { return kan2c_if_less(high, x, high, x); }
KAN2C_INLINE kan2c_vec kan2c_at_least(kan2c_vec x, kan2c_vec low) { return kan2c_if_less(x, low, low, x); }
KAN2C_INLINE kan2c_vec kan2c_abs(kan2c_vec x) { return vabsq_f32(x); }
KAN2C_INLINE kan2c_vec kan2c_exponent(kan2c_vec x) { return vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23)); }
KAN2C_INLINE kan2c_vec kan2c_mantissa(kan2c_vec x) { return vbslq_f32(vdupq_n_u32(0x7fffff), x, vdupq_n_f32(1.0f)); }
KAN2C_INLINE kan2c_vec kan2c_to_exponent(kan2c_vec x) { return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23)); }

KAN2C_INLINE size_t kan2c_count_reached(const float *knots, size_t n, float x)
{
    static const uint32_t counted[7] = {1, 1, 1, 1, 0, 0, 0};
    if (n == 1) return *knots <= x;
    return vaddvq_u32(vandq_u32(vcleq_f32(vld1q_f32(knots), vdupq_n_f32(x)), vld1q_u32(counted + (n < 4 ? 4 - n : 0))));
}

KAN2C_INLINE kan2c_index kan2c_index_zero(void) { return vdupq_n_s32(0); }
KAN2C_INLINE kan2c_index kan2c_index_shift(kan2c_index index, int back, int last) { return vminq_s32(vmaxq_s32(vsubq_s32(index, vdupq_n_s32(back)), vdupq_n_s32(0)), vdupq_n_s32(last)); }
KAN2C_INLINE kan2c_index kan2c_index_advance(kan2c_index index, kan2c_vec knot, kan2c_vec x) { return vsubq_s32(index, vreinterpretq_s32_u32(vcleq_f32(knot, x))); }
KAN2C_INLINE kan2c_vec kan2c_lookup(const float *table, size_t n, kan2c_index index) { return vreinterpretq_f32_u32(kan2c_lookup4(table, n, index)); }
KAN2C_INLINE kan2c_index kan2c_index_load(const uint32_t *p) { return vreinterpretq_s32_u32(vld1q_u32(p)); }
KAN2C_INLINE void kan2c_index_store(uint32_t *p, kan2c_index index) { vst1q_u32(p, vreinterpretq_u32_s32(index)); }
