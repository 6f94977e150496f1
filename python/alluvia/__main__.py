"""Runs the `alluvia` command that came with this package."""

import os
import sys
from typing import NoReturn

from ._call import COMMAND


def main() -> NoReturn:
    """Becomes the command, so that signals and the exit code need no relaying."""
    os.execv(COMMAND, ["alluvia", *sys.argv[1:]])


if __name__ == "__main__":
    main()
