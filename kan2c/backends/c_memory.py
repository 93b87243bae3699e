from dataclasses import dataclass
@dataclass(frozen=True)
class Memory:
    flash_bytes: int
    table_bytes: int
    ram_bytes: int
    stack_bytes: int
def estimate(program, layouts, wrapper, target, tables, buffers):
    return Memory(tables, tables, 0, buffers)
