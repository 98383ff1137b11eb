"""Where and how programs run: devices, the compile cache, batches and checkpoints."""
