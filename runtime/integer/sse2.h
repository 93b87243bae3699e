/* SSE2: four lanes, which every x86-64 build has without any flag. It cannot look up in registers. */
typedef __m128i kan2c_vec;

KAN2C_INLINE __m128i kan2c_splat(int32_t x) { return _mm_set1_epi32(x); }
KAN2C_INLINE __m128i kan2c_load(const int32_t *p, size_t n) { return _mm_castps_si128(kan2c_load4(p, n)); }
KAN2C_INLINE __m128i kan2c_load_table(const int32_t *p, size_t n) { return kan2c_load(p, n <= 2 ? n : 4); }
KAN2C_INLINE void kan2c_store(int32_t *p, __m128i x, size_t n) { kan2c_store4(p, _mm_castsi128_ps(x), n); }
KAN2C_INLINE __m128i kan2c_load_inputs(const kan2c_input_t *p) { return _mm_setr_epi32(p[0], p[1], p[2], p[3]); }
KAN2C_INLINE int32_t kan2c_first(__m128i x) { return _mm_cvtsi128_si32(x); }

KAN2C_INLINE __m128i kan2c_add(__m128i a, __m128i b) { return _mm_add_epi32(a, b); }
KAN2C_INLINE __m128i kan2c_sub(__m128i a, __m128i b) { return _mm_sub_epi32(a, b); }
KAN2C_INLINE __m128i kan2c_mul(__m128i a, __m128i b) { return _mm_madd_epi16(a, b); }
KAN2C_INLINE __m128i kan2c_shift_left(__m128i x, int bits) { return _mm_slli_epi32(x, bits); }
KAN2C_INLINE __m128i kan2c_shift_right(__m128i x, int bits) { return _mm_srai_epi32(x, bits); }
KAN2C_INLINE __m128i kan2c_mask(__m128i x, __m128i bits) { return _mm_and_si128(x, bits); }
KAN2C_INLINE __m128i kan2c_if_less(__m128i a, __m128i b, __m128i then, __m128i otherwise) { const __m128i less = _mm_cmplt_epi32(a, b); return _mm_or_si128(_mm_and_si128(less, then), _mm_andnot_si128(less, otherwise)); }
KAN2C_INLINE __m128i kan2c_max(__m128i a, __m128i b) { return kan2c_if_less(a, b, b, a); }
KAN2C_INLINE __m128i kan2c_least(__m128i a, __m128i b) { return kan2c_if_less(a, b, a, b); }

KAN2C_INLINE int32_t kan2c_highest(__m128i x)
{
    x = kan2c_max(x, _mm_shuffle_epi32(x, 0x4e));
    return kan2c_first(kan2c_max(x, _mm_shuffle_epi32(x, 0xb1)));
}

KAN2C_INLINE __m128i kan2c_dot2(__m128i sum, __m128i a, __m128i b) { return _mm_add_epi32(sum, _mm_madd_epi16(a, b)); }

KAN2C_INLINE __m128i kan2c_dot4(__m128i sum, __m128i a, __m128i b)
{
    sum = kan2c_dot2(sum, _mm_and_si128(a, _mm_set1_epi16(0xff)), _mm_srai_epi16(_mm_slli_epi16(b, 8), 8));
    return kan2c_dot2(sum, _mm_srli_epi16(a, 8), _mm_srai_epi16(b, 8));
}
