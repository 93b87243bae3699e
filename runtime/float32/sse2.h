/* SSE2: four lanes, which every x86-64 build has without any flag. It cannot look up in registers. */
typedef __m128 kan2c_vec;

KAN2C_INLINE __m128 kan2c_splat(float x) { return _mm_set1_ps(x); }
KAN2C_INLINE __m128 kan2c_load(const float *p, size_t n) { return kan2c_load4(p, n); }
KAN2C_INLINE __m128 kan2c_load_table(const float *p, size_t n) { return kan2c_load4(p, n <= 2 ? n : 4); }
KAN2C_INLINE void kan2c_store(float *p, __m128 x, size_t n) { kan2c_store4(p, x, n); }

KAN2C_INLINE __m128 kan2c_add(__m128 a, __m128 b) { return _mm_add_ps(a, b); }
KAN2C_INLINE __m128 kan2c_sub(__m128 a, __m128 b) { return _mm_sub_ps(a, b); }
KAN2C_INLINE __m128 kan2c_mul(__m128 a, __m128 b) { a = _mm_mul_ps(a, b); KAN2C_UNFUSED(a); return a; }
KAN2C_INLINE __m128 kan2c_div(__m128 a, __m128 b) { return _mm_div_ps(a, b); }
KAN2C_INLINE __m128 kan2c_sqrt(__m128 x) { return _mm_sqrt_ps(x); }
KAN2C_INLINE __m128 kan2c_at_most(__m128 x, __m128 high) { return _mm_min_ps(high, x); }
KAN2C_INLINE __m128 kan2c_at_least(__m128 x, __m128 low) { return _mm_max_ps(low, x); }
KAN2C_INLINE __m128 kan2c_if_less(__m128 a, __m128 b, __m128 then, __m128 otherwise) { const __m128 less = _mm_cmplt_ps(a, b); return _mm_or_ps(_mm_and_ps(less, then), _mm_andnot_ps(less, otherwise)); }
KAN2C_INLINE __m128 kan2c_abs(__m128 x) { return _mm_andnot_ps(_mm_set1_ps(-0.0f), x); }
KAN2C_INLINE __m128 kan2c_exponent(__m128 x) { return _mm_cvtepi32_ps(_mm_srli_epi32(_mm_castps_si128(x), 23)); }
KAN2C_INLINE __m128 kan2c_mantissa(__m128 x) { return _mm_or_ps(_mm_and_ps(x, _mm_castsi128_ps(_mm_set1_epi32(0x7fffff))), _mm_set1_ps(1.0f)); }
KAN2C_INLINE __m128 kan2c_to_exponent(__m128 x) { return _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(x), 23)); }

KAN2C_INLINE size_t kan2c_count_reached(const float *knots, size_t n, float x)
{
    /* The knots are sorted, so the mask is 0, 1, 3, 7 or 15. */
    static const unsigned char count[16] = {0, 1, 0, 2, 0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 0, 4};
    const unsigned reached = (unsigned)_mm_movemask_ps(_mm_cmple_ps(_mm_loadu_ps(knots), _mm_set1_ps(x)));
    return count[n >= 4 ? reached : reached & ((1u << n) - 1u)];
}
