"""From one model to another: the non-linearity score, pruning and symbolic regression."""
