"""A live run."""

import contextlib
from typing import Any

from . import files
from .action import Action, wait_for
from .call import Actor, CallLike, Result, StrPath, as_call
from .errors import Blocked, NotLive
from .program import Options, ask, store_directory
from .wire import Connection, Exchange, to_bytes


class Run:
    """Any number of threads may use one, and their actions overlap.

    It outlives this process unless it is stopped, as a `with` block does.
    """

    def __init__(self, id: str, store: StrPath | None = None) -> None:
        """Takes the whole id of a run that has been started, as `backtrail start` prints it."""
        if not id.isalnum():
            raise ValueError(f"{id!r} is not a run's id")
        self.id = id
        self.store = store_directory(store)
        self.session = self.store / "sessions" / id

    @classmethod
    def start(cls, options: Options = Options()) -> "Run":
        store = store_directory(options.store)
        return cls(ask(store, "start", *options.flags())["run"], store)

    def begin(self, call: CallLike) -> Action:
        """Returns once the action is on record and has begun."""
        return Action(Exchange(self.session, as_call(call)))

    def exec(self, call: CallLike, *, limit: int | None = None, cancel_at_limit: bool = False,
             atomic: bool = False, dry_run: bool = False) -> Result:
        """Runs an action to its end. The result has the last `limit` bytes of each stream."""
        with self.begin(as_call(call, atomic, dry_run)) as action:
            return action.wait(limit, cancel_at_limit=cancel_at_limit)

    def read_file(self, path: StrPath, *, limit: int = files.LARGEST_FILE, actor: Actor = "agent") -> bytes:
        """Raises what `open` would in the container, or FileTooLarge."""
        result = self.exec(files.read_call(path, actor), limit=limit, cancel_at_limit=True)
        return files.contents(result, path, limit)

    def write_file(self, path: StrPath, data: str | bytes, *, actor: Actor = "agent") -> None:
        """Makes the folders that are missing. Raises what `open` would in the container."""
        files.check(self.exec(files.write_call(path, data, actor)), path)

    def prompt(self, text: str) -> str:
        """Records the task, and returns it as the policy lets it pass, with any guidance. Raises Blocked."""
        return self._screen(b"p", text)

    def answer(self, text: str) -> str:
        """Records the agent's answer, and returns it as the policy lets it pass. Raises Blocked."""
        return self._screen(b"a", text)

    def _screen(self, kind: bytes, text: str) -> str:
        connection = Connection(self.session)
        with contextlib.closing(connection.socket):
            connection.queue(b"Y", kind + to_bytes(text))
            while not (frames := connection.transfer()):
                wait_for(connection)
        reply, verdict = frames[0][0], frames[0][1].decode("utf-8", "surrogateescape")
        if reply != b"V":
            raise NotLive(f"run {self.id} has been stopped", "Run.start opens a new run")
        if not verdict.startswith("+"):
            raise Blocked(verdict[1:])
        return verdict[1:]

    def stop(self) -> None:
        """Kills the run's processes and seals its record. Does nothing to a run that is no longer live."""
        try:
            connection = Connection(self.session)
        except NotLive:
            return
        with contextlib.closing(connection.socket):
            connection.queue(b"S")
            while not connection.transfer():
                wait_for(connection)

    def log(self) -> list[dict[str, Any]]:
        """The actions so far, as `backtrail log --json` gives them."""
        return list(ask(self.store, "log", self.id))

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Run({self.id!r}, {str(self.store)!r})"
