"""The instruction sets that generated C has code for. The compiler's macros pick one."""

from dataclasses import dataclass, replace

_GNU = "defined(__GNUC__) && (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)"


@dataclass(frozen=True)
class InstructionSet:
    """`runtime/` has a header named after it for each of its `families`, unless it needs none."""

    name: str
    condition: str
    lanes: int = 1  # words in a vector
    features: tuple[str, ...] = ()  # that the runtime and the templates ask about
    families: tuple[str, ...] = ("float32", "integer")
    lookup_cycles: float = 0  # for each eight entries of a table, where that matters

    @property
    def macros(self) -> dict[str, int]:
        flags = (f"KAN2C_{flag.upper()}" for flag in (self.name, *self.features))
        return dict.fromkeys(flags, 1) | {"KAN2C_LANES": self.lanes}


def _integer(name: str, condition: str, *features: str, lanes: int = 1) -> InstructionSet:
    return InstructionSet(name, f"{_GNU} && {condition}", lanes, features, ("integer",))


AVX512 = InstructionSet("avx512", "defined(__AVX512F__)", 16, ("x86", "lookup"), ("float32",))
AVX512_BW = replace(AVX512, condition="defined(__AVX512BW__)", families=("integer",))
AVX2 = InstructionSet(
    "avx2", "defined(__AVX2__)", 8, ("x86", "lookup", "halves"), lookup_cycles=2.25
)
SSE2 = InstructionSet("sse2", "defined(__SSE2__)", 4, ("x86",))
NEON = InstructionSet(
    "neon", "defined(__ARM_NEON) && defined(__AARCH64EL__)", 4, ("lookup",), lookup_cycles=2.25
)
HELIUM = _integer("helium", "defined(__ARM_FEATURE_MVE)", "lookup", "across", lanes=4)
DSP = _integer("dsp", "defined(__ARM_FEATURE_DSP) && defined(__thumb2__)", "add_row")
THUMB_1 = _integer("thumb1", "defined(__ARM_ARCH_6M__) && defined(__OPTIMIZE__)", "add_row")
RISC_V = _integer("riscv", "defined(__riscv)", "add_row")
VFP = InstructionSet(
    "vfp", f"{_GNU} && defined(__ARM_FP) && defined(__thumb2__)", families=("float32",)
)
PORTABLE = InstructionSet("plain", "")
