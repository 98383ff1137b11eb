"""The genotype sum, the fitter and the integrator. Arrays only: no chemistry, no files."""
