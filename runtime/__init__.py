"""C primitives, one header per instruction set, pasted into the generated source."""
