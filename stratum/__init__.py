"""Differentiable probabilistic models of STR DNA profiles."""
