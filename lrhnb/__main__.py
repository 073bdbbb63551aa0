"""`python -m lrhnb`."""

from lrhnb.cli import main

main()
