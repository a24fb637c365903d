"""The `veneer` command."""

import sys

import typer

from veneer.errors import VeneerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def veneer() -> None:
    """Lay a thin overlay on an official vLLM image, and publish it signed, attested and pinned by digest."""


def main() -> None:
    try:
        app()
    except VeneerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
