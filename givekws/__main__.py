"""`python -m givekws` is `givekws`."""

import sys

from givekws.cli import main

if __name__ == "__main__":
    sys.exit(main())
