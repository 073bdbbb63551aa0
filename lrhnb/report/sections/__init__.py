"""Each chapter's own parameters, and what it checks before long work starts."""
