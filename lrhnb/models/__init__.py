"""Everything that knows a transformers checkpoint."""
