"""Finds the KAN in whatever a torch module computes, by following its operators."""
