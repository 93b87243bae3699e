typedef union { float real; uint32_t bits; } kan2c_pun;

KAN2C_INLINE uint32_t kan2c_bits(float x) { kan2c_pun word; word.real = x; return word.bits; }
KAN2C_INLINE float kan2c_real(uint32_t bits) { kan2c_pun word; word.bits = bits; return word.real; }
