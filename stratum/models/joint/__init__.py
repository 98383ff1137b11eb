"""Likelihoods that are put together from other models' tables: several profiles, or a relative."""
