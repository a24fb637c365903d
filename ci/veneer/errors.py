"""Expected failures. Each names its cause and, where there is one, the cure."""


class VeneerError(Exception):
    """A wrong call or a failure to run."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message = message
        self.hint = hint


class CheckFailed(VeneerError):
    """A check ran, and what it checked is not in order."""

    exit_code = 1
