"""Energy: meters, the work that runs under them, and power analysers' traces."""
