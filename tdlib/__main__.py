"""`python -m tdlib`, the same as the command `tdlib`."""

from tdlib.cli import main

if __name__ == "__main__":
    main()
