"""Which candidate model predicts each kind of peak best, and what can be read off it."""
