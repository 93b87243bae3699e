/* AVX2: eight lanes. */
typedef __m256 kan2c_vec;
typedef __m256i kan2c_index;

KAN2C_INLINE __m256 kan2c_splat(float x) { return _mm256_set1_ps(x); }
KAN2C_INLINE __m256 kan2c_load(const float *p, size_t n) { return kan2c_load8(p, n); }
KAN2C_INLINE __m256 kan2c_load_table(const float *p, size_t n) { return n == 1 ? _mm256_set1_ps(*p) : kan2c_load8(p, n <= 4 ? 4 : 8); }
KAN2C_INLINE void kan2c_store(float *p, __m256 x, size_t n) { kan2c_store8(p, x, n); }

KAN2C_INLINE __m256 kan2c_add(__m256 a, __m256 b) { return _mm256_add_ps(a, b); }
KAN2C_INLINE __m256 kan2c_sub(__m256 a, __m256 b) { return _mm256_sub_ps(a, b); }
KAN2C_INLINE __m256 kan2c_mul(__m256 a, __m256 b) { a = _mm256_mul_ps(a, b); KAN2C_UNFUSED(a); return a; }
KAN2C_INLINE __m256 kan2c_div(__m256 a, __m256 b) { return _mm256_div_ps(a, b); }
KAN2C_INLINE __m256 kan2c_sqrt(__m256 x) { return _mm256_sqrt_ps(x); }
KAN2C_INLINE __m256 kan2c_at_most(__m256 x, __m256 high) { return _mm256_min_ps(high, x); }
KAN2C_INLINE __m256 kan2c_at_least(__m256 x, __m256 low) { return _mm256_max_ps(low, x); }
KAN2C_INLINE __m256 kan2c_if_less(__m256 a, __m256 b, __m256 then, __m256 otherwise) { return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(a, b, _CMP_LT_OQ)); }
KAN2C_INLINE __m256 kan2c_abs(__m256 x) { return _mm256_andnot_ps(_mm256_set1_ps(-0.0f), x); }
KAN2C_INLINE __m256 kan2c_exponent(__m256 x) { return _mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23)); }
KAN2C_INLINE __m256 kan2c_mantissa(__m256 x) { return _mm256_or_ps(_mm256_and_ps(x, _mm256_castsi256_ps(_mm256_set1_epi32(0x7fffff))), _mm256_set1_ps(1.0f)); }
KAN2C_INLINE __m256 kan2c_to_exponent(__m256 x) { return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23)); }

KAN2C_INLINE size_t kan2c_count_reached(const float *knots, size_t n, float x)
{
    const int reached = _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(knots), _mm256_set1_ps(x), _CMP_LE_OQ));
    return (size_t)_mm_popcnt_u32(n >= 8 ? (unsigned)reached : (unsigned)reached & ((1u << n) - 1u));
}

KAN2C_INLINE __m256i kan2c_index_zero(void) { return _mm256_setzero_si256(); }
KAN2C_INLINE __m256i kan2c_index_shift(__m256i index, int back, int last) { return _mm256_min_epi32(_mm256_max_epi32(_mm256_sub_epi32(index, _mm256_set1_epi32(back)), _mm256_setzero_si256()), _mm256_set1_epi32(last)); }
KAN2C_INLINE __m256i kan2c_index_advance(__m256i index, __m256 knot, __m256 x) { return _mm256_sub_epi32(index, _mm256_castps_si256(_mm256_cmp_ps(knot, x, _CMP_LE_OQ))); }
KAN2C_INLINE __m256 kan2c_lookup(const float *table, size_t n, __m256i index) { return kan2c_lookup8(table, n, index); }
KAN2C_INLINE __m256i kan2c_index_load(const uint32_t *p) { return _mm256_loadu_si256((const __m256i *)(const void *)p); }
KAN2C_INLINE void kan2c_index_store(uint32_t *p, __m256i index) { _mm256_storeu_si256((__m256i *)(void *)p, index); }

/* A vector as two halves of four. `spread` fills each half with its own lane n. */
#define kan2c_spread(x, n) _mm256_permute_ps((x), 0x55 * (n))
KAN2C_INLINE __m256 kan2c_splat_halves(float low, float high) { return _mm256_blend_ps(_mm256_set1_ps(low), _mm256_set1_ps(high), 0xf0); }
KAN2C_INLINE __m256 kan2c_load_halves(const float *low, const float *high) { return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1); }
KAN2C_INLINE __m256 kan2c_high_half(__m256 x) { return _mm256_zextps128_ps256(_mm256_extractf128_ps(x, 1)); }
KAN2C_INLINE __m256 kan2c_join_halves(__m256 low, __m256 high) { return _mm256_insertf128_ps(low, _mm256_castps256_ps128(high), 1); }
KAN2C_INLINE __m256 kan2c_load_twice(const float *p) { return _mm256_broadcast_ps((const __m128 *)(const void *)p); }
