"""Functions from a result to a Matplotlib figure, in one theme."""
