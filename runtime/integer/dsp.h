/* Arm's DSP extension: two 16-bit products in one instruction. The rest is portable C. */
#define KAN2C_DOT

KAN2C_INLINE int32_t kan2c_dot2(int32_t sum, int32_t a, int32_t b)
{
    int32_t result;
    __asm__("smlad %0, %1, %2, %3" : "=r"(result) : "r"(a), "r"(b), "r"(sum));
    return result;
}

KAN2C_INLINE int32_t kan2c_even_bytes(int32_t x) { int32_t pair; __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(x)); return pair; }
KAN2C_INLINE int32_t kan2c_odd_bytes(int32_t x) { int32_t pair; __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(x)); return pair; }

KAN2C_INLINE int32_t kan2c_dot4(int32_t sum, int32_t a, int32_t b)
{
    return kan2c_dot2(kan2c_dot2(sum, kan2c_even_bytes(a), kan2c_even_bytes(b)), kan2c_odd_bytes(a), kan2c_odd_bytes(b));
}
