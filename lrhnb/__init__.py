"""Do a language model's locally linear representations glue into one geometry?"""

import warnings

__version__ = "0.1.0"

# Progress bars are text on purpose: a widget in a saved notebook would need a CDN to display.
warnings.filterwarnings("ignore", "IProgress not found")
