"""`python -m soundrisk`."""

from soundrisk.cli import main

main()
