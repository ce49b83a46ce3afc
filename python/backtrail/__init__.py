"""Runs an agent's commands in a container that backtrail records.

    with Run.start(Options(workspace="project", net="none")) as run:
        result = run.exec(Call("make test", timeout=60))
"""

from .action import Action
from .asynchronous import AsyncAction, AsyncRun
from .call import Actor, Call, Ending, Output, Result, Undone
from .errors import Blocked, Error, FileTooLarge, NotLive
from .program import Options
from .run import Run

__all__ = [
    "Action", "Actor", "AsyncAction", "AsyncRun", "Blocked", "Call", "Ending", "Error", "FileTooLarge", "NotLive",
    "Options", "Output", "Result", "Run", "Undone",
]
