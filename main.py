"""The command line of a checkout: `python main.py --help`."""

from icm.cli import main

if __name__ == "__main__":
    main()
