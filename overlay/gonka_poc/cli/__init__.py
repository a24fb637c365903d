"""The `gonka-poc` command. It needs neither torch nor vLLM."""

import importlib
import sys
from collections.abc import Sequence

from gonka_poc.cli.arguments import parser
from gonka_poc.cli.outcome import COULD_NOT_RUN, CannotRun

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    options = parser().parse_args(argv)
    # Imported only now, so that the probe does not wait for numpy.
    command = importlib.import_module(f"{__name__}.{options.command}")
    try:
        return int(command.run(options))
    except CannotRun as error:
        print(f"gonka-poc: {error}", file=sys.stderr)
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        return INTERRUPTED
