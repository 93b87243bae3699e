/* Built on the primitives, for every instruction set. */
#if KAN2C_LANES > 1 && defined(__GNUC__)
#define KAN2C_ALIGNED __attribute__((aligned(64)))
#else
#define KAN2C_ALIGNED
#endif
#if KAN2C_LANES > 1 && (defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8))
#define KAN2C_UNROLL _Pragma("GCC unroll 16")
#else
#define KAN2C_UNROLL
#endif

/* A table ends in this many zeros, so that a whole vector can be read from any entry. */
#define KAN2C_SLACK (KAN2C_LANES - 1)

/* Enough that their stores are done before the vectors are loaded. */
#define KAN2C_GATHERED (KAN2C_LANES > 1 ? 128 : 1)

KAN2C_INLINE size_t kan2c_min(size_t a, size_t b) { return a < b ? a : b; }

KAN2C_INLINE void kan2c_copy(const float *from, float *to, size_t n)
{
    size_t i = 0;
    for (; i + KAN2C_LANES <= n; i += KAN2C_LANES) kan2c_store(to + i, kan2c_load(from + i, KAN2C_LANES), KAN2C_LANES);
    if (i < n) kan2c_store(to + i, kan2c_load(from + i, n % KAN2C_LANES), n % KAN2C_LANES);
}

/* The first of the largest, where NaN is less than anything. */
KAN2C_INLINE uint32_t kan2c_argmax(const float *scores, uint32_t n)
{
    union { uint32_t bits; float real; } best = {0xff800000u};
    uint32_t winner = 0;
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

#if KAN2C_LANES > 1
KAN2C_INLINE void kan2c_transpose(const float *from, size_t rows, size_t columns, size_t from_stride, float *to, size_t to_stride)
{
    const size_t tiled_rows = rows - rows % 4, tiled_columns = columns - columns % 4;
    for (size_t c = 0; c < tiled_columns; c += 4)
        for (size_t r = 0; r < tiled_rows; r += 4)
            kan2c_transpose4(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    for (size_t c = tiled_columns; c < columns; ++c)
        for (size_t r = 0; r < tiled_rows; ++r) to[c * to_stride + r] = from[r * from_stride + c];
    for (size_t r = tiled_rows; r < rows; ++r)
        for (size_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
}

/* From [row][column] to [group][column][lane], with zeros in the lanes of missing rows. */
KAN2C_INLINE void kan2c_to_lanes(const float *x, float *y, size_t width, size_t rows)
{
    for (; rows >= KAN2C_LANES; rows -= KAN2C_LANES, x += width * KAN2C_LANES, y += width * KAN2C_LANES)
        kan2c_transpose(x, KAN2C_LANES, width, width, y, KAN2C_LANES);
    if (rows == 0) return;
    for (size_t c = 0; c < width; ++c) kan2c_store(y + c * KAN2C_LANES, kan2c_splat(0.0f), KAN2C_LANES);
    kan2c_transpose(x, rows, width, width, y, KAN2C_LANES);
}

KAN2C_INLINE void kan2c_to_rows(const float *x, float *y, size_t width, size_t rows)
{
    for (; rows >= KAN2C_LANES; rows -= KAN2C_LANES, x += width * KAN2C_LANES, y += width * KAN2C_LANES)
        kan2c_transpose(x, width, KAN2C_LANES, KAN2C_LANES, y, width);
    if (rows > 0) kan2c_transpose(x, width, rows, KAN2C_LANES, y, width);
}
#endif
