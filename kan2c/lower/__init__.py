"""From a network to a program: in float32, or the cheapest in integers within a budget."""
