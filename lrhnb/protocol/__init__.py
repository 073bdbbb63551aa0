"""Part I: the causal metric, the experiments E1 and E2, and their decision rules."""
