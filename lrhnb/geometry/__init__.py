"""Part II: alignment, transport, curvature, homology and the sheaf, on plain arrays."""
