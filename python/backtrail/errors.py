"""What goes wrong in backtrail itself. A command that fails or times out is a Result, and no error."""


class Error(Exception):
    """`cause` says what happened, and `hint` what to do next, if there is something."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause} ({self.hint})" if self.hint else self.cause


class NotLive(Error):
    """The run has been stopped, or its recorder has died."""


class Blocked(Error):
    """The run's policy refused a prompt or an answer. `cause` says why."""


class FileTooLarge(Error):
    """A file is longer than the reader's limit."""
