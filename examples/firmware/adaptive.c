/* A QPSK receiver for a link with an unknown gain, carrier, timing and echo. It learns them from the
 * pilots that start a burst, and then tracks them, on a converter's 16-bit I and Q. */
#include <stdio.h>

#include "channel.h"
#include "ftn_staged_receiver.h"

enum { BLOCK = 128, SYMBOLS = sizeof iq / sizeof *iq / 2 };

static uint8_t bits[2 * BLOCK]; /* the last call's, two for each symbol */

static unsigned errors_in(size_t symbols)
{
    static size_t checked;
    unsigned errors = 0;
    for (size_t n = 0; n < 2 * symbols; ++n) errors += bits[n] != sent[checked++];
    return errors;
}

int main(void)
{
    static ftn_staged_receiver_t receiver;
    unsigned errors = 0;
    _Static_assert(FTN_STAGED_RECEIVER_DELAY <= BLOCK, "a flush must fit the buffer");
    if (ftn_staged_self_test()) return puts("The self-test failed."), 1;
    ftn_staged_receiver_init(&receiver, 2);
    if (!ftn_staged_acquire(&receiver, iq, sent, PILOTS)) return puts("No lock."), 1;
    for (size_t done = 0; done < SYMBOLS; done += BLOCK)
        errors += errors_in(ftn_staged_receive(&receiver, iq + 2 * done, BLOCK, bits, NULL));
    errors += errors_in(ftn_staged_flush(&receiver, bits, NULL));
    printf("%u errors in %u bits at " LEVEL "; NumPy has %u. The noise variance is %ld / 1000.\n", errors, 2 * SYMBOLS,
           NUMPY_ERRORS, ftn_staged_noise(&receiver) / (FTN_STAGED_NOISE_ONE / 1000));
    return errors != NUMPY_ERRORS || !ftn_staged_locked(&receiver);
}
