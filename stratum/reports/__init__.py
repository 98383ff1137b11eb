"""How results show themselves: in a terminal, a notebook, a plot or a page."""
