"""`python -m icml25` is the `icml25` command."""

from icml25.cli import main

if __name__ == "__main__":
    main()
