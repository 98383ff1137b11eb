"""What the models of capillary electrophoresis share."""
