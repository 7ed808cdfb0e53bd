"""The ``framefold`` command, which is also ``python -m framefold``."""

import sys

from . import _native


def main() -> int:
    """Run the command on ``sys.argv``, and return its exit code."""
    return _native.main(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
