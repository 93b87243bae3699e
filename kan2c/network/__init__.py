"""What a model means: its layers in float64, and their exact evaluation."""
