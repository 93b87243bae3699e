/* An FTN receiver. An interrupt fills one buffer, as a converter's DMA would, while the main loop
 * detects the other. */
#include <stdatomic.h>
#include <stdio.h>

#include "channel.h"
#include "ftn.h"

enum { BLOCK = 64, BLOCKS = sizeof heard / sizeof *heard / BLOCK, TIMER_TICKS = 50000 };

static ftn_input_t buffers[2][BLOCK];
static atomic_uint filled, detected; /* blocks; each has one writer */
static atomic_uint overruns;

void on_timer(void)
{
    if (filled == BLOCKS) return;
    overruns += filled - detected >= 2;
    for (unsigned n = 0; n < BLOCK; ++n) buffers[filled % 2][n] = heard[filled * BLOCK + n];
    ++filled;
}

static void start_timer(void)
{
    volatile uint32_t *systick = (volatile uint32_t *)0xe000e010;
    systick[1] = TIMER_TICKS - 1;
    systick[2] = 0;
    systick[0] = 7;
}

int main(void)
{
    static ftn_state_t state;
    unsigned errors = 0;
    if (ftn_self_test()) return puts("The self-test failed."), 1;
    ftn_init(&state);
    start_timer();
    for (; detected < BLOCKS; ++detected) {
        uint8_t bits[BLOCK];
        while (filled == detected) __asm__ volatile("wfe");
        ftn_detect(&state, buffers[detected % 2], bits, BLOCK);
        for (unsigned n = 0, sample = detected * BLOCK; n < BLOCK; ++n, ++sample)
            errors += sample >= FTN_DELAY && bits[n] != sent[sample - FTN_DELAY];
    }
    printf("%u errors in %u symbols at " LEVEL "; NumPy has %u. %u overruns.\n", errors, BLOCKS * BLOCK - FTN_DELAY, NUMPY_ERRORS, overruns);
    return errors != NUMPY_ERRORS || overruns;
}
