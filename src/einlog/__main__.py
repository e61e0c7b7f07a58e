"""`python -m einlog`."""

from einlog.cli import main

main()
