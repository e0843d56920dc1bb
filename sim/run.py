"""`python -m sim.run SCENARIO`: the same as `python -m sim run SCENARIO`."""

from sim.cli import main

if __name__ == "__main__":
    main(only="run")
