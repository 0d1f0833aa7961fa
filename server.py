"""Run Inglenook from a checkout whose requirements are installed."""

from modules.cli import main

if __name__ == "__main__":
    main()
