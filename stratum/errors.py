"""The failures that stratum explains to its user. Anything else that is raised is a bug."""


class StratumError(Exception):
    """A failure whose message says what to do about it."""


class InputError(StratumError, ValueError):
    """A file, table or setting that cannot be used as it stands."""


class FitError(StratumError, RuntimeError):
    """A fit that did not converge, and so has no result."""
