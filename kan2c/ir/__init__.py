"""What a model means: a graph of nodes in float64, its task, and its exact evaluation."""
