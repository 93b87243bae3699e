/* AVX-512F: sixteen lanes. */
typedef __m512 kan2c_vec;
typedef __m512i kan2c_index;

KAN2C_INLINE __m512 kan2c_splat(float x) { return _mm512_set1_ps(x); }
KAN2C_INLINE __m512 kan2c_load(const float *p, size_t n) { return kan2c_load16(p, n); }
KAN2C_INLINE __m512 kan2c_load_table(const float *p, size_t n) { return n == 1 ? _mm512_set1_ps(*p) : kan2c_load(p, n <= 4 ? 4 : n <= 8 ? 8 : 16); }
KAN2C_INLINE void kan2c_store(float *p, __m512 x, size_t n) { kan2c_store16(p, x, n); }

KAN2C_INLINE __m512 kan2c_add(__m512 a, __m512 b) { return _mm512_add_ps(a, b); }
KAN2C_INLINE __m512 kan2c_sub(__m512 a, __m512 b) { return _mm512_sub_ps(a, b); }
KAN2C_INLINE __m512 kan2c_mul(__m512 a, __m512 b) { a = _mm512_mul_ps(a, b); KAN2C_UNFUSED(a); return a; }
KAN2C_INLINE __m512 kan2c_div(__m512 a, __m512 b) { return _mm512_div_ps(a, b); }
KAN2C_INLINE __m512 kan2c_sqrt(__m512 x) { return _mm512_sqrt_ps(x); }
KAN2C_INLINE __m512 kan2c_at_most(__m512 x, __m512 high) { return _mm512_min_ps(high, x); }
KAN2C_INLINE __m512 kan2c_at_least(__m512 x, __m512 low) { return _mm512_max_ps(low, x); }
KAN2C_INLINE __m512 kan2c_if_less(__m512 a, __m512 b, __m512 then, __m512 otherwise) { return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then); }
KAN2C_INLINE __m512 kan2c_abs(__m512 x) { return _mm512_abs_ps(x); }
KAN2C_INLINE __m512 kan2c_exponent(__m512 x) { return _mm512_cvtepi32_ps(_mm512_srli_epi32(_mm512_castps_si512(x), 23)); }
KAN2C_INLINE __m512 kan2c_mantissa(__m512 x) { return _mm512_castsi512_ps(_mm512_or_si512(_mm512_and_si512(_mm512_castps_si512(x), _mm512_set1_epi32(0x7fffff)), _mm512_set1_epi32(0x3f800000))); }
KAN2C_INLINE __m512 kan2c_to_exponent(__m512 x) { return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), 23)); }

KAN2C_INLINE size_t kan2c_count_reached(const float *knots, size_t n, float x)
{
    const __mmask16 valid = (__mmask16)(n >= 16 ? 0xffffu : (1u << n) - 1u);
    return (size_t)_mm_popcnt_u32(_mm512_mask_cmp_ps_mask(valid, _mm512_set1_ps(x), _mm512_loadu_ps(knots), _CMP_GE_OQ));
}

KAN2C_INLINE __m512i kan2c_index_zero(void) { return _mm512_setzero_si512(); }
KAN2C_INLINE __m512i kan2c_index_shift(__m512i index, int back, int last) { return _mm512_min_epi32(_mm512_max_epi32(_mm512_sub_epi32(index, _mm512_set1_epi32(back)), _mm512_setzero_si512()), _mm512_set1_epi32(last)); }
KAN2C_INLINE __m512i kan2c_index_advance(__m512i index, __m512 knot, __m512 x) { return _mm512_mask_add_epi32(index, _mm512_cmp_ps_mask(x, knot, _CMP_GE_OQ), index, _mm512_set1_epi32(1)); }
KAN2C_INLINE __m512 kan2c_lookup(const float *table, size_t n, __m512i index) { return kan2c_lookup16(table, n, index); }
KAN2C_INLINE __m512i kan2c_index_load(const uint32_t *p) { return _mm512_loadu_si512(p); }
KAN2C_INLINE void kan2c_index_store(uint32_t *p, __m512i index) { _mm512_storeu_si512(p, index); }
