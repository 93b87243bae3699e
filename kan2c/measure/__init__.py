"""Time, instructions, memory and energy of compiled code."""
