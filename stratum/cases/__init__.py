"""From profiles and people to checked evidence, and the work on it that commands share."""
