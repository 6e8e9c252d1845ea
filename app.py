"""`python app.py` does what `captioner demo` does, and takes the same options."""

import sys

from captioner.cli import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
