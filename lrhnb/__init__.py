"""Do a language model's locally linear representations glue into one geometry?"""

__version__ = "0.1.0"
