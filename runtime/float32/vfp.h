/* Arm's floating-point unit on a Cortex-M. One instruction loads a whole row of weights, and
 * VMLA, unlike VFMA, rounds the product before it adds, as NumPy does. Compilers emit neither.
 * Sums are in s0 on, weights in s10 on, and `pass` inputs at a time in s20 on. */
#define KAN2C_MOVE(move, first, last) \
    ".if %c[" #last "]\n\t" move ", {" first "0-" first "%c[" #last "]}\n\t.else\n\t" move ", {" first "0}\n\t.endif\n\t"
/* GCC takes the number of lines for the number of instructions, when it places constants. */
#define KAN2C_ROOM "\n\n\n\n\n\n\n\n"
#define KAN2C_ADD_ROWS(x, start, y, table, inputs, pass, n) do { \
    const float *next_x = (x), *next_row = (table); \
    uint32_t passes = (inputs) / (pass); \
    __asm__ volatile( \
        KAN2C_MOVE("vldmia %[from]", "s", sums) \
        "1:\n\t" KAN2C_MOVE("vldmia %[value]!", "s2", values) \
        ".irp i, 0, 1, 2, 3, 4, 5\n\t.if \\i <= %c[values]\n\t" \
        KAN2C_MOVE("vldmia %[row]!", "s1", sums) \
        ".irp o, 0, 1, 2, 3, 4, 5, 6, 7\n\t.if \\o <= %c[sums]\n\t" \
        "vmla.f32 s\\o, s2\\i, s1\\o\n\t" \
        ".endif\n\t.endr\n\t.endif\n\t.endr\n\t" \
        "subs %[left], %[left], #1\n\tbne 1b\n\t" \
        KAN2C_MOVE("vstmia %[to]", "s", sums) KAN2C_ROOM KAN2C_ROOM KAN2C_ROOM KAN2C_ROOM \
        : [value] "+&r"(next_x), [row] "+&r"(next_row), [left] "+&r"(passes) \
        : [from] "r"(start), [to] "r"(y), [sums] "i"((n) - 1u), [values] "i"((pass) - 1u) \
        : "cc", "memory", "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "s10", "s11", "s12", "s13", \
          "s14", "s15", "s16", "s17", "s20", "s21", "s22", "s23", "s24", "s25"); \
} while (0)
