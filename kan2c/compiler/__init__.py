"""How a network is computed: typed kernels, constant tables and exact arithmetic."""
