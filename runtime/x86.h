#ifndef KAN2C_SSE2
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif

/* Words of either type move as floats, through intrinsics that may alias anything. */
#define KAN2C_FROM(p) ((const float *)(const void *)(p))
#define KAN2C_TO(p) ((float *)(void *)(p))
typedef union { kan2c_word word; int32_t bits; } kan2c_lane;

KAN2C_INLINE __m128 kan2c_load1(const kan2c_word *p) { kan2c_lane lane; lane.word = *p; return _mm_castsi128_ps(_mm_cvtsi32_si128(lane.bits)); }
KAN2C_INLINE void kan2c_store1(kan2c_word *p, __m128 x) { kan2c_lane lane; lane.bits = _mm_cvtsi128_si32(_mm_castps_si128(x)); *p = lane.word; }

/* Part of a vector moves in pieces, never under a mask: a masked store cannot forward to the next
 * layer's load, and is slow on AMD. */
KAN2C_INLINE __m128 kan2c_load4(const kan2c_word *p, size_t n)
{
    __m128 pair;
    if (n >= 4) return _mm_loadu_ps(KAN2C_FROM(p));
    if (n == 1) return kan2c_load1(p);
    pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(const void *)p));
    return n == 2 ? pair : _mm_movelh_ps(pair, kan2c_load1(p + 2));
}

KAN2C_INLINE void kan2c_store4(kan2c_word *p, __m128 x, size_t n)
{
    if (n >= 4) _mm_storeu_ps(KAN2C_TO(p), x);
    else if (n == 1) kan2c_store1(p, x);
    else _mm_storel_epi64((__m128i *)(void *)p, _mm_castps_si128(x));
    if (n == 3) kan2c_store1(p + 2, _mm_movehl_ps(x, x));
}

#ifndef KAN2C_SSE2
KAN2C_INLINE __m256 kan2c_load8(const kan2c_word *p, size_t n)
{
    if (n >= 8) return _mm256_loadu_ps(KAN2C_FROM(p));
    if (n <= 4) return _mm256_zextps128_ps256(kan2c_load4(p, n));
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(KAN2C_FROM(p))), kan2c_load4(p + 4, n - 4), 1);
}

KAN2C_INLINE void kan2c_store8(kan2c_word *p, __m256 x, size_t n)
{
    if (n >= 8) _mm256_storeu_ps(KAN2C_TO(p), x);
    else kan2c_store4(p, _mm256_castps256_ps128(x), n);
    if (n > 4 && n < 8) kan2c_store4(p + 4, _mm256_extractf128_ps(x, 1), n - 4);
}

KAN2C_INLINE __m256 kan2c_lookup8_short(const kan2c_word *table, size_t n, __m256i index)
{
    const __m256 low = _mm256_permutevar8x32_ps(_mm256_loadu_ps(KAN2C_FROM(table)), index);
    if (n <= 8) return low;
    return _mm256_blendv_ps(low, _mm256_permutevar8x32_ps(_mm256_loadu_ps(KAN2C_FROM(table + 8)), index), _mm256_castsi256_ps(_mm256_slli_epi32(index, 28)));
}

KAN2C_INLINE __m256 kan2c_lookup8(const kan2c_word *table, size_t n, __m256i index)
{
    const __m256 low = kan2c_lookup8_short(table, n, index);
    if (n <= 16) return low;
    return _mm256_blendv_ps(low, kan2c_lookup8_short(table + 16, n - 16, index), _mm256_castsi256_ps(_mm256_slli_epi32(index, 27)));
}
#endif

#ifdef KAN2C_AVX512
KAN2C_INLINE __m512 kan2c_load16(const kan2c_word *p, size_t n)
{
    __m512d low;
    if (n >= 16) return _mm512_loadu_ps(KAN2C_FROM(p));
    if (n <= 4) return _mm512_zextps128_ps512(kan2c_load4(p, n));
    if (n <= 8) return _mm512_zextps256_ps512(kan2c_load8(p, n));
    low = _mm512_castpd256_pd512(_mm256_castps_pd(_mm256_loadu_ps(KAN2C_FROM(p))));
    return _mm512_castpd_ps(_mm512_insertf64x4(low, _mm256_castps_pd(kan2c_load8(p + 8, n - 8)), 1));
}

KAN2C_INLINE void kan2c_store16(kan2c_word *p, __m512 x, size_t n)
{
    if (n >= 16) _mm512_storeu_ps(KAN2C_TO(p), x);
    else kan2c_store8(p, _mm512_castps512_ps256(x), n);
    if (n > 8 && n < 16) kan2c_store8(p + 8, _mm256_castpd_ps(_mm512_extractf64x4_pd(_mm512_castps_pd(x), 1)), n - 8);
}

KAN2C_INLINE __m512 kan2c_lookup16(const kan2c_word *table, size_t n, __m512i index)
{
    if (n <= 16) return _mm512_permutexvar_ps(index, _mm512_loadu_ps(KAN2C_FROM(table)));
    return _mm512_permutex2var_ps(_mm512_loadu_ps(KAN2C_FROM(table)), index, _mm512_loadu_ps(KAN2C_FROM(table + 16)));
}
#endif

KAN2C_INLINE void kan2c_transpose4(const kan2c_word *from, size_t from_stride, kan2c_word *to, size_t to_stride)
{
    __m128 a = _mm_loadu_ps(KAN2C_FROM(from)), b = _mm_loadu_ps(KAN2C_FROM(from + from_stride));
    __m128 c = _mm_loadu_ps(KAN2C_FROM(from + 2 * from_stride)), d = _mm_loadu_ps(KAN2C_FROM(from + 3 * from_stride));
    _MM_TRANSPOSE4_PS(a, b, c, d);
    _mm_storeu_ps(KAN2C_TO(to), a);
    _mm_storeu_ps(KAN2C_TO(to + to_stride), b);
    _mm_storeu_ps(KAN2C_TO(to + 2 * to_stride), c);
    _mm_storeu_ps(KAN2C_TO(to + 3 * to_stride), d);
}
