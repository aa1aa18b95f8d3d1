"""Lets `python -m kinegen` stand for the `kinegen` command."""

import sys

from kinegen.cli import main

sys.exit(main())
