"""From checkpoints, live modules and kan2c's own files to a `Model`."""
