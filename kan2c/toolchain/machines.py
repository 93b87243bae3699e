"""The cross compilers and emulators that stand in for a target."""

from dataclasses import dataclass
from typing import NamedTuple


class Tool(NamedTuple):
    program: str
    package: str  # Debian's


@dataclass(frozen=True)
class Machine:
    prefix: Tool  # of gcc and binutils
    flags: tuple[str, ...]
    emulator: Tool | None = None  # a QEMU. Its AVR gives wrong products, so that runs on simavr.
    semihosting: str = ""  # the instructions that ask the emulator for a service
    registers: tuple[str, ...] = ()  # that hold the service's number and its arguments
    move: str = "mov"
    link_flags: tuple[str, ...] = ()
    board: tuple[str, ...] = ()  # a Cortex-M's emulator options; others run as a process
    libraries: tuple[str, ...] = ("-lgcc",)
    arena_bytes: int = 1 << 22  # for a call's inputs and outputs
    slowness: int = 1  # of its emulation, so that checks take fewer rows


def _cortex_m(flags: str, board: str, boot: int, ram: int) -> Machine:
    """All but the vectors go into a board's 16 MB of RAM, which holds more than its flash."""
    return Machine(
        Tool("arm-none-eabi-", "gcc-arm-none-eabi"),
        ("-mthumb", *flags.split()),
        Tool("qemu-system-arm", "qemu-system-arm"),
        "bkpt 0xab",
        ("r0", "r1"),
        link_flags=(f"-Wl,--section-start=.vectors={boot:#x},-Ttext={ram:#x}",),
        board=("-machine", *board.split()),
    )


CORTEX_M0 = _cortex_m(
    "-mcpu=cortex-m0plus", "microbit -global nrf51-soc.sram-size=0x1000000", 0, 0x2000_0000
)
CORTEX_M4 = _cortex_m("-mcpu=cortex-m4 -mfloat-abi=hard", "mps2-an386", 0, 0x2100_0000)
CORTEX_M7 = _cortex_m("-mcpu=cortex-m7 -mfloat-abi=hard", "mps2-an500", 0, 0x6000_0000)
CORTEX_M33 = _cortex_m("-mcpu=cortex-m33 -mfloat-abi=hard", "mps2-an505", 0x1000_0000, 0x8000_0000)
CORTEX_M55 = _cortex_m("-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547", 0, 0x6000_0000)
AVR = Machine(
    Tool("avr-", "gcc-avr avr-libc"),
    ("-mmcu=atmega2560", "-std=gnu99"),
    libraries=("-lgcc", "-lm"),  # avr-libc has the float arithmetic
    arena_bytes=5 << 10,
    slowness=256,
)
RV32IMC = Machine(
    Tool("riscv64-unknown-elf-", "gcc-riscv64-unknown-elf"),
    # This compiler comes without a C library, so it must use its own stdint.h.
    ("-march=rv32imc", "-mabi=ilp32", "-ffreestanding"),
    Tool("qemu-riscv32", "qemu-user"),
    ".balign 16; .option push; .option norvc; slli x0, x0, 31; ebreak; srai x0, x0, 7; .option pop",
    ("a0", "a1"),
    "mv",
    # No start-up code sets the global pointer, so nothing may lie within its reach.
    ("-Wl,--defsym=__global_pointer$=0x70000000",),
)
AARCH64 = Machine(
    Tool("aarch64-linux-gnu-", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
    ("-fno-pie", "-fno-stack-protector", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    Tool("qemu-aarch64", "qemu-user"),
    "hlt 0xf000",
    ("x0", "x1"),
)
