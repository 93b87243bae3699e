/* What the x86 headers share. Part of a vector moves in pieces, never under a mask: a masked
 * store cannot forward to the next layer's load, and is slow on AMD. */
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif

KAN2C_INLINE __m128 kan2c_load4(const float *p, size_t n)
{
    __m128 pair;
    if (n >= 4) return _mm_loadu_ps(p);
    if (n == 1) return _mm_load_ss(p);
    pair = _mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)(const void *)p));
    return n == 2 ? pair : _mm_movelh_ps(pair, _mm_load_ss(p + 2));
}

KAN2C_INLINE void kan2c_store4(float *p, __m128 x, size_t n)
{
    if (n >= 4) _mm_storeu_ps(p, x);
    else if (n == 1) _mm_store_ss(p, x);
    else _mm_storel_epi64((__m128i *)(void *)p, _mm_castps_si128(x));
    if (n == 3) _mm_store_ss(p + 2, _mm_movehl_ps(x, x));
}

#ifdef __AVX2__
KAN2C_INLINE __m256 kan2c_load8(const float *p, size_t n)
{
    if (n >= 8) return _mm256_loadu_ps(p);
    if (n <= 4) return _mm256_zextps128_ps256(kan2c_load4(p, n));
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(p)), kan2c_load4(p + 4, n - 4), 1);
}

KAN2C_INLINE void kan2c_store8(float *p, __m256 x, size_t n)
{
    if (n >= 8) _mm256_storeu_ps(p, x);
    else kan2c_store4(p, _mm256_castps256_ps128(x), n);
    if (n > 4 && n < 8) kan2c_store4(p + 4, _mm256_extractf128_ps(x, 1), n - 4);
}
#endif

KAN2C_INLINE void kan2c_transpose4(const float *from, size_t from_stride, float *to, size_t to_stride)
{
    __m128 a = _mm_loadu_ps(from), b = _mm_loadu_ps(from + from_stride);
    __m128 c = _mm_loadu_ps(from + 2 * from_stride), d = _mm_loadu_ps(from + 3 * from_stride);
    _MM_TRANSPOSE4_PS(a, b, c, d);
    _mm_storeu_ps(to, a);
    _mm_storeu_ps(to + to_stride, b);
    _mm_storeu_ps(to + 2 * to_stride, c);
    _mm_storeu_ps(to + 3 * to_stride, d);
}
