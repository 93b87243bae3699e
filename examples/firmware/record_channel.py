"""Records a compiled model's channel as a C header, with the errors that NumPy makes on it."""

import sys
from pathlib import Path

import numpy as np

import kan2c

SYMBOLS, BLOCKS, PILOTS = 65536, 2048, 512


def stream(kernel, link, rng, ebn0_db):
    sent, heard = link.transmit(rng, ebn0_db, SYMBOLS)
    errors = kernel.detect(heard)[kernel.DELAY :] != sent[: SYMBOLS - kernel.DELAY]
    return errors, {"sent": sent.astype(np.uint8), "heard": kernel.quantize(heard)}


def burst(kernel, link, rng, ebn0_db):
    offsets = {
        "gain": 900,
        "phase": 130,
        "frequency": 1e-4,
        "timing": 0.15,
        "echoes": [(0.2, 2, 90)],
    }
    link = kan2c.ImpairedLink(link.tau, link.roll_off, modulation="qpsk", **offsets)
    sent, heard = link.burst(rng, ebn0_db, SYMBOLS // 4)
    iq, receiver = np.rint([heard.real, heard.imag]).T.astype(np.int16), kernel.Receiver()
    receiver.acquire(iq, sent[: 2 * PILOTS])
    soft = np.append(receiver.receive(iq), receiver.flush())
    return (soft < 0) != sent, {"sent": sent, "iq": iq}


def blocks(kernel, link, rng, ebn0_db):
    sent = rng.integers(kernel.MESSAGES, size=BLOCKS, dtype=np.uint16)
    noise = kernel.quantize(link.gain_and_noise(rng, link.noise_variance(ebn0_db), BLOCKS)[1])
    ends = np.iinfo(noise.dtype)
    errors = kernel.decode((kernel.encode(sent) + noise).clip(ends.min, ends.max)) != sent
    return errors, {"sent": sent, "noise": noise}


def main(folder, header):
    compiled = kan2c.Compiled(folder)
    ebn0_db = compiled.report["operating_point_db"]
    record = burst if compiled.is_adaptive else stream if compiled.task == "detector" else blocks
    errors, tables = record(compiled.module, compiled.link, np.random.default_rng(0), ebn0_db)
    lines = ["#include <stdint.h>", f'#define LEVEL "{ebn0_db:g} dB"', f"#define PILOTS {PILOTS}"]
    lines.append(f"#define NUMPY_ERRORS {errors.sum()}u")
    for name, values in tables.items():
        numbers = ",\n".join(map(str, values.ravel()))
        lines.append(f"static const {values.dtype}_t {name}[] = {{{numbers}}};")
    Path(header).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
