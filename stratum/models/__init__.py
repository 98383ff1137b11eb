"""Signal models: each says how probable a position's signal is, given who carries what."""
