"""Lets `python -m mnist_core` stand in for `mnist-core`."""

from mnist_core.cli import main

if __name__ == "__main__":
    main(prog_name="mnist-core")
