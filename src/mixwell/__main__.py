"""`python -m mixwell` is the command."""

from mixwell.cli import main

if __name__ == "__main__":
    main()
