#if (-3 >> 1) != -2
#error "This file needs >> to round a negative number down."
#endif

#ifdef KAN2C_X86
/* On x86, `mul` is the sum of the products of both halves. */
KAN2C_INLINE kan2c_vec kan2c_signed_mul(kan2c_vec a, kan2c_vec b) { return kan2c_mul(a, kan2c_mask(b, kan2c_splat(0xffff))); }
KAN2C_INLINE kan2c_vec kan2c_interpolate(kan2c_vec sum, kan2c_vec left, kan2c_vec from, kan2c_vec right, kan2c_vec to) { return kan2c_add(sum, kan2c_dot2(kan2c_mul(left, from), right, to)); }
#elif !defined(KAN2C_NEON)
/* Adds a curve's value between two nodes, from each node's word and the word of its weights. */
KAN2C_INLINE kan2c_vec kan2c_interpolate(kan2c_vec sum, kan2c_vec left, kan2c_vec from, kan2c_vec right, kan2c_vec to) { return kan2c_dot2(kan2c_dot2(sum, left, from), right, to); }
#endif

#if defined(KAN2C_X86) || defined(KAN2C_NEON)
KAN2C_INLINE kan2c_vec kan2c_saturate(kan2c_vec x, int bits)
{
    const int32_t top = ((int32_t)1 << (bits - 1)) - 1;
    return kan2c_least(kan2c_max(x, kan2c_splat(~top)), kan2c_splat(top));
}
#endif

#if !defined(KAN2C_AVX2) && !defined(KAN2C_NEON)
KAN2C_INLINE kan2c_vec kan2c_dot8(kan2c_vec sum, kan2c_vec a, kan2c_vec b, kan2c_vec c, kan2c_vec d) { return kan2c_dot4(kan2c_dot4(sum, a, b), c, d); }
#endif

/* Vector code takes its inputs as words. */
KAN2C_INLINE void kan2c_widen(const kan2c_input_t *x, kan2c_word *y, size_t n)
{
    size_t i = 0u;
#if KAN2C_LANES > 1u
    for (; i + KAN2C_LANES <= n; i += KAN2C_LANES) kan2c_store(&y[i], kan2c_load_inputs(&x[i]), KAN2C_LANES);
    for (size_t k = 0u; k < kan2c_tail(n); ++k) y[i + k] = x[i + k];
#else
    for (; i < n; ++i) y[i] = x[i];
#endif
}

#ifndef KAN2C_HELIUM
KAN2C_INLINE kan2c_vec kan2c_gather(const kan2c_word *table, kan2c_vec index)
{
    kan2c_word each[KAN2C_LANES];
    kan2c_store(each, index, KAN2C_LANES);
    for (size_t lane = 0u; lane < KAN2C_LANES; ++lane) each[lane] = table[each[lane]];
    return kan2c_load(each, KAN2C_LANES);
}
#endif

/* An entry of a table of n, for one row or for each lane. */
KAN2C_INLINE kan2c_vec kan2c_pick(const kan2c_word *table, size_t n, kan2c_vec index, size_t lanes)
{
    (void)n;
    if (lanes == 1u) return kan2c_splat(table[kan2c_first(index)]);
#if defined(KAN2C_LOOKUP) && !defined(KAN2C_HELIUM)
    if (n <= 32u) return kan2c_lookup(table, n, index);
#endif
    return kan2c_gather(table, index);
}

/* The number of each lane. */
KAN2C_INLINE kan2c_vec kan2c_lane_numbers(void)
{
    static const kan2c_word numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return kan2c_load(numbers, KAN2C_LANES);
}

/* A lead is two vectors: the largest score that each lane has seen, and minus the place where it first did. */
KAN2C_INLINE void kan2c_begin(kan2c_word *lead)
{
    kan2c_store(lead, kan2c_splat(INT32_MIN), KAN2C_LANES);
    kan2c_store(&lead[KAN2C_LANES], kan2c_splat(0), KAN2C_LANES);
}

KAN2C_INLINE void kan2c_challenge(kan2c_word *lead, kan2c_vec score, kan2c_vec minus_place)
{
    const kan2c_vec best = kan2c_load(lead, KAN2C_LANES), place = kan2c_load(&lead[KAN2C_LANES], KAN2C_LANES);
    kan2c_store(&lead[KAN2C_LANES], kan2c_if_less(best, score, minus_place, place), KAN2C_LANES);
    kan2c_store(lead, kan2c_max(best, score), KAN2C_LANES);
}

KAN2C_INLINE size_t kan2c_leader(const kan2c_word *lead)
{
    const kan2c_vec best = kan2c_load(lead, KAN2C_LANES), place = kan2c_load(&lead[KAN2C_LANES], KAN2C_LANES);
    return (size_t)-kan2c_highest(kan2c_if_less(best, kan2c_splat(kan2c_highest(best)), kan2c_splat(INT32_MIN), place));
}

/* The first of the largest. */
KAN2C_INLINE size_t kan2c_argmax(const kan2c_word *scores, size_t n)
{
#if KAN2C_LANES > 1u
    const size_t whole = n - kan2c_tail(n);
    kan2c_word lead[2u * KAN2C_LANES];
    kan2c_begin(lead);
    KAN2C_UNROLL
    for (size_t i = 0u; i < whole; i += KAN2C_LANES)
        kan2c_challenge(lead, kan2c_load(&scores[i], KAN2C_LANES), kan2c_sub(kan2c_splat(-(int32_t)i), kan2c_lane_numbers()));
    size_t winner = kan2c_leader(lead);
#else
    const size_t whole = 1u;
    size_t winner = 0u;
#endif
    kan2c_word best = scores[winner];
    for (size_t i = whole; i < n; ++i)
        if (scores[i] > best) {
            best = scores[i];
            winner = i;
        }
    return winner;
}
