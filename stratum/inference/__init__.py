"""For any likelihood: maximise, integrate, sample and cross-validate."""
