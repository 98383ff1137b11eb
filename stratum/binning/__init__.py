"""Fragment sizes to alleles. It is all NumPy: importing JAX would take longer than the work."""
