/* A typical Cortex-M4's memory, within what QEMU's mps2-an386 has. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 1M
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 32K
}

ENTRY(reset)

SECTIONS {
    .text  : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .model : { *(.model) } > FLASH
    .data  : ALIGN(4) { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss   : { bss_start = .; *(.bss* COMMON) . = ALIGN(8); end = .; } > RAM
    data_load = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
