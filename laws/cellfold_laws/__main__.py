import sys

from cellfold_laws.cli import main

if __name__ == "__main__":
    sys.exit(main())
