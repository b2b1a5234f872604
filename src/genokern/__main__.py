"""`python -m genokern`."""

from genokern.cli import main

main()
