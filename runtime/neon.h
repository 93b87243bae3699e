/* 32-bit NEON is left out, since it flushes subnormals. */
#include <arm_neon.h>

typedef union { kan2c_word word; uint32_t bits; } kan2c_lane;

KAN2C_INLINE uint32_t kan2c_bits_of(kan2c_word word) { kan2c_lane lane; lane.word = word; return lane.bits; }

/* Words of either type move as bytes, which may alias anything. */
KAN2C_INLINE uint32x4_t kan2c_load4(const kan2c_word *p, size_t n)
{
    uint32x4_t pair;
    if (n >= 4) return vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)p));
    if (n == 1) return vdupq_n_u32(kan2c_bits_of(*p));
    pair = vcombine_u32(vreinterpret_u32_u8(vld1_u8((const uint8_t *)p)), vdup_n_u32(0));
    return n == 2 ? pair : vsetq_lane_u32(kan2c_bits_of(p[2]), pair, 2);
}

KAN2C_INLINE void kan2c_store4(kan2c_word *p, uint32x4_t x, size_t n)
{
    kan2c_lane odd;
    odd.bits = n == 1 ? vgetq_lane_u32(x, 0) : vgetq_lane_u32(x, 2);
    if (n >= 4) vst1q_u8((uint8_t *)p, vreinterpretq_u8_u32(x));
    else if (n >= 2) vst1_u8((uint8_t *)p, vreinterpret_u8_u32(vget_low_u32(x)));
    if (n == 1 || n == 3) p[n - 1] = odd.word;
}

/* Eight words at a time. A look-up leaves the lanes alone whose bytes lie outside its part. */
KAN2C_INLINE uint32x4_t kan2c_lookup4(const kan2c_word *table, size_t n, int32x4_t index)
{
    uint8x16_t bytes = vreinterpretq_u8_s32(vmlaq_n_s32(vdupq_n_s32(0x03020100), index, 0x04040404)), found = bytes;
    _Pragma("GCC unroll 4")
    for (size_t first = 0; first < n; first += 8, bytes = vsubq_u8(bytes, vdupq_n_u8(32))) {
        const uint8_t *part = (const uint8_t *)(table + first);
        found = n - first > 4 ? vqtbx2q_u8(found, vld1q_u8_x2(part), bytes) : vqtbx1q_u8(found, vld1q_u8(part), bytes);
    }
    return vreinterpretq_u32_u8(found);
}

KAN2C_INLINE void kan2c_transpose4(const kan2c_word *from, size_t from_stride, kan2c_word *to, size_t to_stride)
{
    const uint32x4x2_t even = vzipq_u32(kan2c_load4(from, 4), kan2c_load4(from + 2 * from_stride, 4));
    const uint32x4x2_t odd = vzipq_u32(kan2c_load4(from + from_stride, 4), kan2c_load4(from + 3 * from_stride, 4));
    kan2c_store4(to, vzip1q_u32(even.val[0], odd.val[0]), 4);
    kan2c_store4(to + to_stride, vzip2q_u32(even.val[0], odd.val[0]), 4);
    kan2c_store4(to + 2 * to_stride, vzip1q_u32(even.val[1], odd.val[1]), 4);
    kan2c_store4(to + 3 * to_stride, vzip2q_u32(even.val[1], odd.val[1]), 4);
}
