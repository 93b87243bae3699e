/* Built on the float32 primitives, for every instruction set. */

/* Enough that their stores are done before the vectors are loaded. */
#define KAN2C_GATHERED (KAN2C_LANES > 1 ? 128 : 1)

/* The first of the largest, where NaN is less than anything. */
KAN2C_INLINE uint32_t kan2c_argmax(const float *scores, uint32_t n)
{
    union { uint32_t bits; float real; } best;
    uint32_t winner = 0;
    best.bits = 0xff800000u;
    for (uint32_t i = 0; i < n; ++i)
        if (scores[i] > best.real) {
            best.real = scores[i];
            winner = i;
        }
    return winner;
}

/* How many of n sorted knots are at most x: from 0 to n whatever x is, and 0 for NaN. */
KAN2C_INLINE size_t kan2c_locate(const float *knots, size_t n, float x)
{
    size_t below = 0, reached = 0;
    for (; n > (KAN2C_LANES > 1 ? 8 * KAN2C_LANES : 1); n -= n / 2)
        below += kan2c_count_reached(knots + below + n / 2 - 1, 1, x) ? n / 2 : 0;
    KAN2C_UNROLL
    for (size_t k = 0; k < n; k += KAN2C_LANES)
        reached += kan2c_count_reached(knots + below + k, n - k, x);
    return below + reached;
}

#ifdef KAN2C_LOOKUP
/* The same, for an x in each lane. */
KAN2C_INLINE kan2c_index kan2c_locate_lanes(const float *knots, size_t n, kan2c_vec x)
{
    kan2c_index segment = kan2c_index_zero();
    KAN2C_UNROLL
    for (size_t k = 0; k < n; ++k) segment = kan2c_index_advance(segment, kan2c_splat(knots[k]), x);
    return segment;
}
#endif

/* A place in a table, for one row or for each lane. */
typedef struct {
    size_t one;
#ifdef KAN2C_LOOKUP
    kan2c_index each;
#endif
} kan2c_place;

KAN2C_INLINE kan2c_place kan2c_place_of(const float *knots, size_t n, const float *x, size_t lanes)
{
    kan2c_place place;
    place.one = lanes == 1 ? kan2c_locate(knots, n, *x) : 0;
#ifdef KAN2C_LOOKUP
    place.each = lanes == 1 ? kan2c_index_zero() : kan2c_locate_lanes(knots, n, kan2c_load(x, lanes));
#endif
    return place;
}

/* `back` places earlier, but from 0 to `last`. */
KAN2C_INLINE kan2c_place kan2c_shifted(kan2c_place place, size_t back, size_t last)
{
    place.one = kan2c_min(place.one - kan2c_min(place.one, back), last);
#ifdef KAN2C_LOOKUP
    place.each = kan2c_index_shift(place.each, (int)back, (int)last);
#endif
    return place;
}

KAN2C_INLINE kan2c_vec kan2c_pick(const float *table, size_t n, kan2c_place place, size_t lanes)
{
#ifdef KAN2C_LOOKUP
    if (lanes > 1) return kan2c_lookup(table, n, place.each);
#endif
    (void)n, (void)lanes;
    return kan2c_splat(table[place.one]);
}
