"""Figures, from plain tables. None of them goes through pyplot or changes its state."""
