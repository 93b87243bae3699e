/* Encodes messages, adds recorded noise, and decodes them. */
#include <stdio.h>

#include "ae.h"
#include "channel.h"

enum { BLOCKS = sizeof sent / sizeof *sent };

/* A sample must saturate as a converter's does, never wrap. */
static ae_input_t saturated(int32_t x)
{
    const int32_t top = (1 << (8 * sizeof(ae_input_t) - 1)) - 1;
    return (ae_input_t)(x > top ? top : x < ~top ? ~top : x);
}

int main(void)
{
    unsigned errors = 0;
    if (ae_self_test()) return puts("The self-test failed."), 1;
    for (unsigned block = 0; block < BLOCKS; ++block) {
        ae_output_t symbols[AE_INPUTS];
        ae_input_t received[AE_INPUTS];
        ae_encode(sent[block], symbols);
        for (unsigned n = 0; n < AE_INPUTS; ++n) received[n] = saturated(symbols[n] + noise[block * AE_INPUTS + n]);
        errors += ae_decode(received) != sent[block];
    }
    printf("%u errors in %u blocks at " LEVEL "; NumPy has %u.\n", errors, BLOCKS, NUMPY_ERRORS);
    return errors != NUMPY_ERRORS;
}
