/* AVX-512BW: sixteen lanes. */
typedef __m512i kan2c_vec;

KAN2C_INLINE __m512i kan2c_splat(int32_t x) { return _mm512_set1_epi32(x); }
KAN2C_INLINE __m512i kan2c_load(const int32_t *p, size_t n) { return n >= 16 ? _mm512_loadu_si512(p) : _mm512_castps_si512(kan2c_load16(p, n)); }
KAN2C_INLINE __m512i kan2c_load_table(const int32_t *p, size_t n) { return n == 1 ? kan2c_splat(*p) : kan2c_load(p, n <= 4 ? 4 : n <= 8 ? 8 : 16); }
KAN2C_INLINE void kan2c_store(int32_t *p, __m512i x, size_t n) { kan2c_store16(p, _mm512_castsi512_ps(x), n); }
KAN2C_INLINE int32_t kan2c_first(__m512i x) { return _mm_cvtsi128_si32(_mm512_castsi512_si128(x)); }
KAN2C_INLINE int32_t kan2c_highest(__m512i x) { return _mm512_reduce_max_epi32(x); }
KAN2C_INLINE __m512i kan2c_lookup(const int32_t *table, size_t n, __m512i index) { return _mm512_castps_si512(kan2c_lookup16(table, n, index)); }

KAN2C_INLINE __m512i kan2c_load_inputs(const kan2c_input_t *p)
{
    const void *from = p;
    return sizeof *p == 1 ? _mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)from)) : _mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)from));
}

KAN2C_INLINE __m512i kan2c_add(__m512i a, __m512i b) { return _mm512_add_epi32(a, b); }
KAN2C_INLINE __m512i kan2c_sub(__m512i a, __m512i b) { return _mm512_sub_epi32(a, b); }
KAN2C_INLINE __m512i kan2c_mul(__m512i a, __m512i b) { return _mm512_madd_epi16(a, b); }
KAN2C_INLINE __m512i kan2c_shift_left(__m512i x, unsigned char bits) { return _mm512_slli_epi32(x, bits); }
KAN2C_INLINE __m512i kan2c_shift_right(__m512i x, unsigned char bits) { return _mm512_srai_epi32(x, bits); }
KAN2C_INLINE __m512i kan2c_mask(__m512i x, __m512i bits) { return _mm512_and_si512(x, bits); }
KAN2C_INLINE __m512i kan2c_if_less(__m512i a, __m512i b, __m512i then, __m512i otherwise) { return _mm512_mask_blend_epi32(_mm512_cmplt_epi32_mask(a, b), otherwise, then); }
KAN2C_INLINE __m512i kan2c_max(__m512i a, __m512i b) { return _mm512_max_epi32(a, b); }
KAN2C_INLINE __m512i kan2c_least(__m512i a, __m512i b) { return _mm512_min_epi32(a, b); }

#ifdef __AVX512VNNI__
KAN2C_INLINE __m512i kan2c_dot2(__m512i sum, __m512i a, __m512i b) { return _mm512_dpwssd_epi32(sum, a, b); }
KAN2C_INLINE __m512i kan2c_dot4(__m512i sum, __m512i a, __m512i b) { return _mm512_dpbusd_epi32(sum, a, b); }
#else
KAN2C_INLINE __m512i kan2c_dot2(__m512i sum, __m512i a, __m512i b) { return _mm512_add_epi32(sum, _mm512_madd_epi16(a, b)); }
KAN2C_INLINE __m512i kan2c_dot4(__m512i sum, __m512i a, __m512i b) { return _mm512_add_epi32(sum, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1))); }
#endif
