/* AVX2: eight lanes. */
typedef __m256i kan2c_vec;

KAN2C_INLINE __m256i kan2c_splat(int32_t x) { return _mm256_set1_epi32(x); }
KAN2C_INLINE __m256i kan2c_load(const int32_t *p, size_t n) { return _mm256_castps_si256(kan2c_load8(p, n)); }
KAN2C_INLINE __m256i kan2c_load_table(const int32_t *p, size_t n) { return n == 1 ? kan2c_splat(*p) : kan2c_load(p, n <= 4 ? 4 : 8); }
KAN2C_INLINE void kan2c_store(int32_t *p, __m256i x, size_t n) { kan2c_store8(p, _mm256_castsi256_ps(x), n); }
KAN2C_INLINE int32_t kan2c_first(__m256i x) { return _mm_cvtsi128_si32(_mm256_castsi256_si128(x)); }
KAN2C_INLINE __m256i kan2c_lookup(const int32_t *table, size_t n, __m256i index) { return _mm256_castps_si256(kan2c_lookup8(table, n, index)); }

KAN2C_INLINE __m256i kan2c_load_inputs(const kan2c_input_t *p)
{
    const __m128i *from = (const __m128i *)(const void *)p;
    return sizeof *p == 1 ? _mm256_cvtepi8_epi32(_mm_loadl_epi64(from)) : _mm256_cvtepi16_epi32(_mm_loadu_si128(from));
}

KAN2C_INLINE __m256i kan2c_add(__m256i a, __m256i b) { return _mm256_add_epi32(a, b); }
KAN2C_INLINE __m256i kan2c_sub(__m256i a, __m256i b) { return _mm256_sub_epi32(a, b); }
KAN2C_INLINE __m256i kan2c_mul(__m256i a, __m256i b) { return _mm256_madd_epi16(a, b); }
KAN2C_INLINE __m256i kan2c_shift_left(__m256i x, int bits) { return _mm256_slli_epi32(x, bits); }
KAN2C_INLINE __m256i kan2c_shift_right(__m256i x, int bits) { return _mm256_srai_epi32(x, bits); }
KAN2C_INLINE __m256i kan2c_mask(__m256i x, __m256i bits) { return _mm256_and_si256(x, bits); }
KAN2C_INLINE __m256i kan2c_if_less(__m256i a, __m256i b, __m256i then, __m256i otherwise) { return _mm256_blendv_epi8(otherwise, then, _mm256_cmpgt_epi32(b, a)); }
KAN2C_INLINE __m256i kan2c_max(__m256i a, __m256i b) { return _mm256_max_epi32(a, b); }
KAN2C_INLINE __m256i kan2c_least(__m256i a, __m256i b) { return _mm256_min_epi32(a, b); }

KAN2C_INLINE int32_t kan2c_highest(__m256i x)
{
    x = kan2c_max(x, _mm256_permute2x128_si256(x, x, 1));
    x = kan2c_max(x, _mm256_shuffle_epi32(x, 0x4e));
    return kan2c_first(kan2c_max(x, _mm256_shuffle_epi32(x, 0xb1)));
}

#ifdef __AVXVNNI__
KAN2C_INLINE __m256i kan2c_dot2(__m256i sum, __m256i a, __m256i b) { return _mm256_dpwssd_avx_epi32(sum, a, b); }
KAN2C_INLINE __m256i kan2c_dot4(__m256i sum, __m256i a, __m256i b) { return _mm256_dpbusd_avx_epi32(sum, a, b); }
KAN2C_INLINE __m256i kan2c_dot8(__m256i sum, __m256i a, __m256i b, __m256i c, __m256i d) { return _mm256_dpbusd_avx_epi32(_mm256_dpbusd_avx_epi32(sum, a, b), c, d); }
#else
/* Left alone, a compiler puts off the additions of an unrolled loop and spills every product. */
KAN2C_INLINE __m256i kan2c_add_now(__m256i sum, __m256i a, __m256i b)
{
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
#ifdef __GNUC__
    __asm__ volatile("" : "+x"(sum));
#endif
    return sum;
}

KAN2C_INLINE __m256i kan2c_dot2(__m256i sum, __m256i a, __m256i b) { return kan2c_add_now(sum, a, b); }
KAN2C_INLINE __m256i kan2c_dot4(__m256i sum, __m256i a, __m256i b) { return kan2c_add_now(sum, _mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)); }
KAN2C_INLINE __m256i kan2c_dot8(__m256i sum, __m256i a, __m256i b, __m256i c, __m256i d) { return kan2c_add_now(sum, _mm256_add_epi16(_mm256_maddubs_epi16(a, b), _mm256_maddubs_epi16(c, d)), _mm256_set1_epi16(1)); }
#endif
