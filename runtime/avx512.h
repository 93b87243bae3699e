/* AVX-512F: sixteen lanes. */
#define KAN2C_LANES 16
#define KAN2C_LOOKUP

typedef __m512 kan2c_vec;
typedef __m512i kan2c_index;

KAN2C_INLINE __m512 kan2c_splat(float x) { return _mm512_set1_ps(x); }

KAN2C_INLINE __m512 kan2c_load(const float *p, size_t n)
{
    __m512d low;
    if (n >= 16) return _mm512_loadu_ps(p);
    if (n <= 4) return _mm512_zextps128_ps512(kan2c_load4(p, n));
    if (n <= 8) return _mm512_zextps256_ps512(kan2c_load8(p, n));
    low = _mm512_castpd256_pd512(_mm256_castps_pd(_mm256_loadu_ps(p)));
    return _mm512_castpd_ps(_mm512_insertf64x4(low, _mm256_castps_pd(kan2c_load8(p + 8, n - 8)), 1));
}

KAN2C_INLINE __m512 kan2c_load_table(const float *p, size_t n) { return n == 1 ? _mm512_set1_ps(*p) : kan2c_load(p, n <= 4 ? 4 : n <= 8 ? 8 : 16); }

KAN2C_INLINE void kan2c_store(float *p, __m512 x, size_t n)
{
    if (n >= 16) _mm512_storeu_ps(p, x);
    else kan2c_store8(p, _mm512_castps512_ps256(x), n);
    if (n > 8 && n < 16) kan2c_store8(p + 8, _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1)), n - 8);
}

KAN2C_INLINE __m512 kan2c_add(__m512 a, __m512 b) { return _mm512_add_ps(a, b); }
KAN2C_INLINE __m512 kan2c_sub(__m512 a, __m512 b) { return _mm512_sub_ps(a, b); }
KAN2C_INLINE __m512 kan2c_mul(__m512 a, __m512 b) { return _mm512_mul_ps(a, b); }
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

KAN2C_INLINE __m512 kan2c_lookup(const float *table, size_t n, __m512i index)
{
    if (n <= 16) return _mm512_permutexvar_ps(index, _mm512_loadu_ps(table));
    return _mm512_permutex2var_ps(_mm512_loadu_ps(table), index, _mm512_loadu_ps(table + 16));
}
