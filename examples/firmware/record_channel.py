"""Records a compiled model's channel as a C header, with the errors that NumPy makes on it."""

import sys
from pathlib import Path

import numpy as np

import kan2c

SYMBOLS, BLOCKS = 65536, 2048


def stream(kernel, link, rng, ebn0_db):
    sent, heard = link.transmit(rng, ebn0_db, SYMBOLS)
    errors = kernel.detect(heard)[kernel.DELAY :] != sent[: SYMBOLS - kernel.DELAY]
    return errors, {"sent": sent.astype(np.uint8), "heard": kernel.quantize(heard)}


def blocks(kernel, link, rng, ebn0_db):
    sent = rng.integers(kernel.MESSAGES, size=BLOCKS, dtype=np.uint16)
    noise = kernel.quantize(link.gain_and_noise(rng, link.noise_variance(ebn0_db), BLOCKS)[1])
    ends = np.iinfo(noise.dtype)
    errors = kernel.decode((kernel.encode(sent) + noise).clip(ends.min, ends.max)) != sent
    return errors, {"sent": sent, "noise": noise}


def main(folder, header):
    compiled = kan2c.Compiled(folder)
    ebn0_db, record = (
        compiled.report["operating_point_db"],
        stream if compiled.task == "detector" else blocks,
    )
    errors, tables = record(compiled.module, compiled.link, np.random.default_rng(0), ebn0_db)
    lines = ["#include <stdint.h>", f'#define LEVEL "{ebn0_db:g} dB"']
    lines.append(f"#define NUMPY_ERRORS {errors.sum()}u")
    for name, values in tables.items():
        numbers = ",\n".join(map(str, values.ravel()))
        lines.append(f"static const {values.dtype}_t {name}[] = {{{numbers}}};")
    Path(header).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
