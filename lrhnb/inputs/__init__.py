"""Concepts, corpora, contexts and texts: reading, downloading and the bundled data."""
