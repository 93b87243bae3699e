"""From a network to programs in integer arithmetic, each with its cost and its likely error."""
