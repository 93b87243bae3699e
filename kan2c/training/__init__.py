"""Trains the autoencoder and the FTN detector, as KANs or MLPs."""
