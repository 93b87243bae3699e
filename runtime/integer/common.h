/* Built on the integer primitives, for every instruction set. */
typedef char kan2c_needs_twos_complement[-3 >> 1 == -2 && (int8_t)(uint8_t)255 == -1 ? 1 : -1];

#if KAN2C_LANES > 1
#ifndef __aarch64__
/* On x86, `mul` is the sum of the products of both halves. */
KAN2C_INLINE kan2c_vec kan2c_signed_mul(kan2c_vec a, kan2c_vec b) { return kan2c_mul(a, kan2c_mask(b, kan2c_splat(0xffff))); }
KAN2C_INLINE kan2c_vec kan2c_interpolate(kan2c_vec sum, kan2c_vec left, kan2c_vec from, kan2c_vec right, kan2c_vec to) { return kan2c_add(sum, kan2c_dot2(kan2c_mul(left, from), right, to)); }
#endif

KAN2C_INLINE kan2c_vec kan2c_saturate(kan2c_vec x, int bits)
{
    const int32_t top = ((int32_t)1 << (bits - 1)) - 1;
    return kan2c_least(kan2c_max(x, kan2c_splat(~top)), kan2c_splat(top));
}

/* Vector code widens the inputs to words first. */
typedef kan2c_word kan2c_read_t;

KAN2C_INLINE void kan2c_widen(const kan2c_input_t *x, kan2c_word *y, size_t n)
{
    size_t i = 0;
    for (; i + KAN2C_LANES <= n; i += KAN2C_LANES) kan2c_store(y + i, kan2c_load_inputs(x + i), KAN2C_LANES);
    for (size_t k = 0; k < kan2c_tail(n); ++k) y[i + k] = x[i + k];
}
#else
typedef kan2c_input_t kan2c_read_t;
#endif

#ifndef KAN2C_DOT8
KAN2C_INLINE kan2c_vec kan2c_dot8(kan2c_vec sum, kan2c_vec a, kan2c_vec b, kan2c_vec c, kan2c_vec d) { return kan2c_dot4(kan2c_dot4(sum, a, b), c, d); }
#endif

/* An entry of a table of n, for one row or for each lane. */
KAN2C_INLINE kan2c_vec kan2c_pick(const kan2c_word *table, size_t n, kan2c_vec index, size_t lanes)
{
    kan2c_word each[KAN2C_LANES];
    if (lanes == 1) return kan2c_splat(table[kan2c_first(index)]);
#ifdef KAN2C_LOOKUP
    if (n <= 32) return kan2c_lookup(table, n, index);
#endif
    (void)n;
    kan2c_store(each, index, KAN2C_LANES);
    for (size_t lane = 0; lane < KAN2C_LANES; ++lane) each[lane] = table[each[lane]];
    return kan2c_load(each, KAN2C_LANES);
}

/* The largest score that each lane has seen, and minus the place where it first did. */
typedef struct { kan2c_vec score, place; } kan2c_lead;

KAN2C_INLINE void kan2c_begin(kan2c_lead *lead)
{
    lead->score = kan2c_splat(INT32_MIN);
    lead->place = kan2c_splat(0);
}

KAN2C_INLINE void kan2c_challenge(kan2c_lead *lead, kan2c_vec score, kan2c_vec minus_place)
{
    lead->place = kan2c_if_less(lead->score, score, minus_place, lead->place);
    lead->score = kan2c_max(lead->score, score);
}

KAN2C_INLINE uint32_t kan2c_leader(const kan2c_lead *lead)
{
    const kan2c_vec top = kan2c_splat(kan2c_highest(lead->score));
    return (uint32_t)-kan2c_highest(kan2c_if_less(lead->score, top, kan2c_splat(INT32_MIN), lead->place));
}

/* The first of the largest. */
KAN2C_INLINE uint32_t kan2c_argmax(const kan2c_word *scores, uint32_t n)
{
    static const kan2c_word minus_lanes[16] = {0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15};
    const uint32_t whole = n - (uint32_t)kan2c_tail(n);
    uint32_t winner;
    kan2c_lead lead;
    kan2c_begin(&lead);
    KAN2C_UNROLL
    for (uint32_t i = 0; i < whole; i += KAN2C_LANES)
        kan2c_challenge(&lead, kan2c_load(scores + i, KAN2C_LANES), kan2c_sub(kan2c_load(minus_lanes, KAN2C_LANES), kan2c_splat((int32_t)i)));
    winner = kan2c_leader(&lead);
    for (uint32_t i = whole; i < n; ++i) winner = scores[i] > scores[winner] ? i : winner;
    return winner;
}
