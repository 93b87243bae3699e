KAN2C_INLINE size_t kan2c_min(size_t a, size_t b) { return a < b ? a : b; }

/* What whole vectors leave of n. */
KAN2C_INLINE size_t kan2c_tail(size_t n) { return n & (KAN2C_LANES - 1u); }

/* How many vectors hold n words. */
KAN2C_INLINE size_t kan2c_vectors(size_t n) { return (n + KAN2C_LANES - 1u) / KAN2C_LANES; }

/* The first place from p on where a vector is aligned. */
KAN2C_INLINE kan2c_word *kan2c_aligned(kan2c_word *p) { return &p[kan2c_tail((0u - (uintptr_t)p) / sizeof *p)]; }

/* The two may overlap, if `to` comes first. */
KAN2C_INLINE void kan2c_copy(const kan2c_word *from, kan2c_word *to, size_t n)
{
#if KAN2C_LANES > 1u
    size_t i = 0u;
    for (; i + KAN2C_LANES <= n; i += KAN2C_LANES) kan2c_store(&to[i], kan2c_load(&from[i], KAN2C_LANES), KAN2C_LANES);
    if (i < n) kan2c_store(&to[i], kan2c_load(&from[i], kan2c_tail(n)), kan2c_tail(n));
#else
    for (size_t i = 0u; i < n; ++i) to[i] = from[i];
#endif
}

#if KAN2C_LANES > 1u
KAN2C_INLINE void kan2c_transpose(const kan2c_word *from, size_t rows, size_t columns, size_t from_stride, kan2c_word *to, size_t to_stride)
{
    const size_t tiled_rows = rows - rows % 4, tiled_columns = columns - columns % 4;
    if (from_stride == 1 || to_stride == 1) {
        kan2c_copy(from, to, rows * columns);
        return;
    }
    for (size_t c = 0; c < tiled_columns; c += 4)
        for (size_t r = 0; r < tiled_rows; r += 4)
            kan2c_transpose4(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    for (size_t c = tiled_columns; c < columns; ++c)
        for (size_t r = 0; r < tiled_rows; ++r) to[c * to_stride + r] = from[r * from_stride + c];
    for (size_t r = tiled_rows; r < rows; ++r)
        for (size_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
}

/* From [row][column] to [group][column][lane], with zeros in the lanes of missing rows. */
KAN2C_INLINE void kan2c_to_lanes(const kan2c_word *x, kan2c_word *y, size_t width, size_t rows)
{
    for (; rows >= KAN2C_LANES; rows -= KAN2C_LANES, x += width * KAN2C_LANES, y += width * KAN2C_LANES)
        kan2c_transpose(x, KAN2C_LANES, width, width, y, KAN2C_LANES);
    if (rows == 0) return;
    for (size_t c = 0; c < width; ++c) kan2c_store(y + c * KAN2C_LANES, kan2c_splat(0), KAN2C_LANES);
    kan2c_transpose(x, rows, width, width, y, KAN2C_LANES);
}

KAN2C_INLINE void kan2c_to_rows(const kan2c_word *KAN2C_RESTRICT x, kan2c_word *KAN2C_RESTRICT y, size_t width, size_t rows)
{
    /* Too narrow for a tile, but compilers vectorise this. */
    for (; (width == 2 || width == 3) && rows >= KAN2C_LANES; rows -= KAN2C_LANES, x += width * KAN2C_LANES, y += width * KAN2C_LANES)
        for (size_t lane = 0; lane < KAN2C_LANES; ++lane) {
            y[width * lane] = x[lane], y[width * lane + 1] = x[KAN2C_LANES + lane];
            if (width == 3) y[3 * lane + 2] = x[2 * KAN2C_LANES + lane];
        }
    for (; rows >= KAN2C_LANES; rows -= KAN2C_LANES, x += width * KAN2C_LANES, y += width * KAN2C_LANES)
        kan2c_transpose(x, width, KAN2C_LANES, KAN2C_LANES, y, width);
    if (rows > 0) kan2c_transpose(x, width, rows, KAN2C_LANES, y, width);
}
#endif

/* Asks for every `step`-th cache line of n words, from line `first` on. They may lie past a table's end. */
KAN2C_INLINE void kan2c_prefetch(const kan2c_word *words, size_t n, size_t first, size_t step)
{
#ifdef __GNUC__
    for (size_t line = first; line < n / 16u; line += step) __builtin_prefetch((const void *)((uintptr_t)words + 64u * line), 0, 2);
#else
    (void)words, (void)n, (void)first, (void)step;
#endif
}
