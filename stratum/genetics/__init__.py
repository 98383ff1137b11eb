"""Alleles, markers, kits, frequencies and propositions. Nothing here imports JAX."""
