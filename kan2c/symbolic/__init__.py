"""The non-linearity score, pruning and symbolic regression of the autoencoder paper."""
