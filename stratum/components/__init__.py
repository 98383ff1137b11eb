"""Jitted likelihoods of single peaks: arrays in, log densities out."""
