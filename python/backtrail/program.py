"""The `backtrail` program, which opens runs and reads their records."""

import json
import logging
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .call import StrPath
from .errors import Error

_logger = logging.getLogger("backtrail")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `backtrail start`. They add to the project's profile, if it has one."""

    workspace: StrPath = "."
    name: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[str] = ()
    expose: Sequence[StrPath] = ()
    hide: Sequence[StrPath] = ()
    persist: Sequence[StrPath] = ()
    image: StrPath | None = None
    net: Literal["record", "none"] | None = None
    forward: Sequence[str] = ()
    trust: Sequence[StrPath] = ()
    no_intercept: Sequence[str] = ()
    container: bool = True
    policy: StrPath | None = None
    profile: StrPath | bool = True
    """A file to use in place of the project's profile, or False for none."""
    store: StrPath | None = None

    def flags(self) -> list[str]:
        given: list[tuple[str, StrPath | None]] = [
            ("workspace", self.workspace), ("name", self.name), ("image", self.image), ("net", self.net),
            ("policy", self.policy), ("profile", None if isinstance(self.profile, bool) else self.profile),
            *(("label", f"{key}={value}") for key, value in self.labels.items()),
            *(("env", f"{name}={value}") for name, value in self.env.items()),
        ]
        for name in ("exclude", "expose", "hide", "persist", "forward", "trust", "no_intercept"):
            values = getattr(self, name)
            if isinstance(values, (str, os.PathLike)):
                raise TypeError(f"{name} takes a list, as in [{values!r}]")
            given += [(name.replace("_", "-"), value) for value in values]
        words = [word for name, value in given if value is not None for word in (f"--{name}", os.fspath(value))]
        return words + ["--no-container"] * (not self.container) + ["--no-profile"] * (self.profile is False)


def store_directory(chosen: StrPath | None = None) -> Path:
    """Where the program would look."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return Path(chosen or os.environ.get("BACKTRAIL_STORE") or data / "backtrail").absolute()


def ask(store: Path, command: str, *words: str) -> Any:
    """The JSON of a command. The program is $BACKTRAIL_PROGRAM, or else `backtrail` on the PATH."""
    program = os.environ.get("BACKTRAIL_PROGRAM") or "backtrail"
    try:
        outcome = subprocess.run([program, command, "--json", "--store", str(store), *words], stdin=subprocess.DEVNULL,
                                 capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise Error(f"cannot run {program}: {error.strerror}",
                    "put backtrail on the PATH, or name it in BACKTRAIL_PROGRAM") from None
    remarks = [remark.strip() for remark in f"\n{outcome.stderr}".split("\nbacktrail: ") if remark.strip()]
    if outcome.returncode not in (0, 1) or not outcome.stdout:
        cause, _, hint = (remarks[-1] if remarks else f"{program} exited {outcome.returncode}").partition("\n  hint: ")
        raise Error(cause, hint)
    for remark in remarks:
        _logger.log(logging.INFO if remark.startswith("using the profile") else logging.WARNING, "%s", remark)
    return json.loads(outcome.stdout)
