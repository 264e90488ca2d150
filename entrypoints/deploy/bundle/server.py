"""The bundle's entry point, which the host runs in the environment that it has installed."""

from forebay.entrypoints.cli import main  # pyright: ignore[reportMissingImports]

main()
