/* A hand-written AVX2 loop for 65 inputs to 4 outputs, in cubic pieces on a uniform grid. It has no
 * base term and no second layer. Its tables are random, since it is only timed. */
#include <immintrin.h>
#include <stdint.h>
#include <stdlib.h>

enum { ROWS = 4096, SEGMENTS = 32 };
static float cubic[65][SEGMENTS][4][4] __attribute__((aligned(64))), x[ROWS + 72] __attribute__((aligned(64)));
__m128 y[ROWS];

void fill(void)
{
    for (size_t i = 0; i < sizeof cubic / 4; i++) ((float *)cubic)[i] = rand() / (float)RAND_MAX;
    for (size_t i = 0; i < sizeof x / 4; i++) x[i] = rand() / (float)RAND_MAX * 4 - 2;
}

__attribute__((noinline)) static void once(void)
{
    for (int n = 0; n < ROWS; n++) {
        int32_t segments[72] __attribute__((aligned(64)));
        float t[72] __attribute__((aligned(64)));
        __m128 sum = _mm_setzero_ps();
        for (int i = 0; i < 72; i++) {
            const float u = (x[n + i] + 4) * (SEGMENTS / 8.f);
            segments[i] = (int)u, t[i] = u - segments[i];
        }
        for (int i = 0; i < 65; i++) {
            const __m128 *c = (const __m128 *)cubic[i][segments[i]], v = _mm_set1_ps(t[i]);
            sum += ((c[3] * v + c[2]) * v + c[1]) * v + c[0];
        }
        y[n] = sum;
    }
}

void windows(int repeats)
{
    while (repeats--) once();
}
