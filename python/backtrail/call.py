"""What an action is given, and what it gives back."""

import json
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal, NamedTuple

Actor = Literal["agent", "harness"]
Ending = Literal["exited", "timed_out", "cancelled", "blocked"]
StrPath = str | os.PathLike[str]

# Only the container knows its accounts. As under Docker, a number needs none, and HOME follows the user.
_AS_USER = """\
if uid=$(id -u -- "$0" 2>/dev/null); then gid=$(id -g -- "$0") groups=--init-groups
else case $0 in *[!0-9]*) echo "backtrail: there is no user $0" >&2; exit 126;; esac; uid=$0 gid=0 groups=--clear-groups
fi
if [ "$uid" = "$(id -u)" ]; then exec "$@"; fi
while IFS=: read -r name _ number _ _ home _; do
  if [ "$number" = "$uid" ]; then export USER="$name" HOME="$home"; break; fi
done < /etc/passwd
exec setpriv --reuid "$uid" --regid "$gid" "$groups" -- "$@"
"""
_LONGEST_TIMEOUT = 1e9  # Seconds. The supervisor counts nanoseconds in 63 bits.


@dataclass(frozen=True)
class Call:
    """One tool call. A string is a script for `bash -c`; a sequence is a program and its arguments."""

    command: str | Sequence[str]
    _: KW_ONLY
    input: str | bytes | None = None
    """With neither this nor `more_input`, the action reads /dev/null."""
    more_input: bool = False
    """Leaves the input open for `Action.write`."""
    timeout: float | None = None
    """Seconds, after which every process of the action is killed."""
    directory: StrPath = ""
    """Absolute, or relative to the workspace."""
    env: Mapping[str, str | None] = field(default_factory=dict)
    """Changes to the run's variables. None removes one."""
    user: str | None = None
    """A name or a number. Only a run that root started has other users, and it needs util-linux's `setpriv`."""
    merge_stderr: bool = False
    """Makes the two streams one pipe, which keeps their order."""
    actor: Actor = "agent"
    """Set-up and scoring are the harness's, and are hidden from monitors."""
    tool: str = ""
    """The agent's own name for the tool. Otherwise "bash" or "exec"."""
    text: str = ""
    """The command as the agent wrote it, where `command` wraps that."""
    tool_input: Mapping[str, object] | None = None
    call_id: str = ""
    atomic: bool = False
    """Undoes its changes to the workspace unless it succeeds."""
    dry_run: bool = False
    """Undoes them in any case. The result has their diff."""
    stage: str = ""
    """The stage of the run's policy whose lesser rights it runs with."""

    def __post_init__(self) -> None:
        if not isinstance(self.command, str) and not self.command:
            raise ValueError("the call names no program")
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"a timeout must be above zero, or None, and not {self.timeout}")
        if self.actor not in ("agent", "harness"):
            raise ValueError(f"the actor must be 'agent' or 'harness', and not {self.actor!r}")
        for name in self.env:
            if not name or "=" in name:
                raise ValueError(f"{name!r} cannot be a variable's name")

    def fields(self) -> list[tuple[str, str]]:
        """The call in the supervisor's terms."""
        if isinstance(self.command, str):
            tool, text, argv = "bash", self.command, ["bash", "-c", self.command]
        else:
            tool, text, argv = "exec", shlex.join(self.command), list(self.command)
        if self.user:
            argv = ["sh", "-c", _AS_USER, self.user, *argv]
        if self.merge_stderr:
            argv = ["sh", "-c", 'exec "$@" 2>&1', "sh", *argv]
        return [
            ("tool", self.tool or tool),
            ("command", self.text or text),
            *(("argument", word) for word in argv),
            ("timeout_ns", str(math.ceil(min(self.timeout or 0, _LONGEST_TIMEOUT) * 1e9))),
            ("has_input", "1" if self.input is not None or self.more_input else "0"),
            ("actor", self.actor),
            ("call_id", self.call_id),
            ("stage", self.stage),
            ("tool_input", "" if self.tool_input is None else json.dumps(dict(self.tool_input), default=str)),
            ("undo", "always" if self.dry_run else "unless_it_succeeds" if self.atomic else "never"),
            ("directory", os.fspath(self.directory)),
            *(("variable", name if value is None else f"{name}={value}") for name, value in self.env.items()),
        ]


CallLike = Call | str | Sequence[str]


def as_call(call: CallLike, atomic: bool = False, dry_run: bool = False) -> Call:
    whole = call if isinstance(call, Call) else Call(call)
    return replace(whole, atomic=whole.atomic or atomic, dry_run=whole.dry_run or dry_run)


class Output(NamedTuple):
    """The next piece of a stream. It may end within a line or a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes


class Undone(NamedTuple):
    """What became of an action's changes."""

    cause: str
    """One of "failed", "blocked", "invalid" and "dry_run"."""
    paths: list[str]
    """Those that were put back, as the run sees them."""
    lasting: list[str]
    """The effects that could not be undone, a line each."""


@dataclass(frozen=True)
class Result:
    """How an action ended. Its record is durable by now."""

    index: int
    ending: Ending
    exit_code: int
    """As a shell reports it: 128 and the signal for one that was killed. 126 if the policy blocked it."""
    stdout: bytes
    stderr: bytes
    truncated: bool
    """Whether a stream passed the limit, so that only its end is here. The record has it all."""
    undone: Undone | None = None
    diff: bytes = b""
    """Of a dry run: a patch that `git apply` takes."""

    @property
    def ok(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0
