"""The `edgeheads` command-line interface. It is the only package that uses Typer and Rich."""
