"""How a network is computed: typed kernels, constant tables, exact arithmetic and cost."""
