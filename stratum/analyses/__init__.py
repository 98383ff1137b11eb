"""The questions that users ask, for any signal model."""
