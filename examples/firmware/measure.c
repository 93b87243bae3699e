/* For `kan2c energy --trace`: a pin is high during each of several windows of inferences. */
#include <stdio.h>

#include "channel.h"
#include "ftn.h"

/* On a board, raise PASSES until a window lasts ten seconds. */
enum { WINDOWS = 5, PASSES = 1, BLOCK = 64, SAMPLES = sizeof heard / sizeof *heard };

/* The MPS2's first LED. Use any output, and wire it to the analyser's D0. */
static void set_marker(uint32_t level) { *(volatile uint32_t *)0x40028000 = level; }

static void detect_all(ftn_state_t *state)
{
    uint8_t bits[BLOCK];
    for (unsigned first = 0; first < SAMPLES; first += BLOCK) ftn_detect(state, heard + first, bits, BLOCK);
}

/* The analyser needs a gap to see both edges, and takes the idle power from it. */
static void idle(void)
{
    for (volatile uint32_t n = 0; n < 1000000; ++n) continue;
}

int main(void)
{
    static ftn_state_t state;
    set_marker(0);
    ftn_init(&state);
    detect_all(&state); /* warms the caches */
    for (unsigned window = 0; window < WINDOWS; ++window) {
        idle();
        set_marker(1);
        for (unsigned pass = 0; pass < PASSES; ++pass) detect_all(&state);
        set_marker(0);
    }
    idle();
    printf("%u windows. Next: kan2c energy --trace FILE --volts V --marker D0 --inferences %u\n", WINDOWS, PASSES * SAMPLES);
    return 0;
}
