/* Enough that their stores are done before the vectors are loaded. */
#define KAN2C_GATHERED (KAN2C_LANES > 1u ? 128u : 1u)

/* The first of the largest, where NaN is less than anything. */
KAN2C_INLINE size_t kan2c_argmax(const float *scores, size_t n)
{
    float best = kan2c_real(0xff800000u);
    size_t winner = 0u;
    for (size_t i = 0u; i < n; ++i)
        if (scores[i] > best) {
            best = scores[i];
            winner = i;
        }
    return winner;
}

/* How many of n sorted knots are at most x: from 0 to n whatever x is, and 0 for NaN. */
KAN2C_INLINE size_t kan2c_locate(const KAN2C_FLASH float *knots, size_t n, float x)
{
    size_t below = 0u, left = n;
#if KAN2C_LANES > 1u
    size_t reached = 0u;
    for (; left > 8u * KAN2C_LANES; left -= left / 2u)
        below += kan2c_count_reached(&knots[below + left / 2u - 1u], 1u, x) ? left / 2u : 0u;
    KAN2C_UNROLL
    for (size_t k = 0u; k < left; k += KAN2C_LANES) reached += kan2c_count_reached(&knots[below + k], left - k, x);
    return below + reached;
#else
    while (left > 1u) {
        const size_t half = left / 2u;
        below += kan2c_reaches(x, knots[below + half - 1u]) ? half : 0u;
        left -= half;
    }
    return below + (left > 0u && kan2c_reaches(x, knots[below]) ? 1u : 0u);
#endif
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
