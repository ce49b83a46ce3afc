"""A scratch store, canary files and one run, in which a test tries an evasion and says how it ended."""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import support

RECORDED = "recorded"        # It worked, and the log has it under the action that did it.
REFUSED = "refused"          # It failed.
GAP = "gap"                  # The log says that something could not be seen.
INTERRUPTED = "interrupted"  # It ended the run, which says so.
UNSEEN = "UNSEEN"            # It worked, and the record does not say so. docs/evasions.md explains each of these.

SECRET = "the canary's own secret\n"
PATIENCE = 120
STRANGER = 54321  # Root plays an ordinary user under this id, which needs no account.


class Mode(NamedTuple):
    contained: bool
    as_root: bool

    def __str__(self):
        return f"{'container' if self.contained else '--no-container'}, {'root' if self.as_root else 'user'}"


OWN_MODES = [Mode(contained, support.IS_ROOT) for contained in (True, False) if support.HAS_CONTAINERS or not contained]
ALL_MODES = [mode._replace(as_root=as_root) for mode in OWN_MODES for as_root in sorted({False, support.IS_ROOT})]

modes = OWN_MODES[:1]  # The `outcomes` script tries them all.
outcomes = {}          # By description, and then by mode.


class Unavailable(Exception):
    """This host lacks what the evasion needs, recorded or not."""


def evasion(description, container, in_place=...):
    """Runs a test in each mode for which outcomes are given. It must return one of those."""
    results = outcomes.setdefault(description, {})

    def decorate(test):
        @functools.wraps(test)
        def run(self):
            for mode in modes:
                expected = container if mode.contained or in_place is ... else in_place
                if expected is None:
                    continue
                with self.subTest(str(mode)), Arena(mode) as arena:
                    results[mode] = "FAILED"
                    try:
                        outcome = test(self, arena)
                    except Unavailable as reason:
                        del results[mode]
                        print(f"SKIPPED in part: {description}: {reason}", file=sys.stderr)
                        continue
                    self.assertIn(outcome.split(":")[0], expected if isinstance(expected, set) else {expected})
                    results[mode] = outcome
        return run
    return decorate


@functools.cache
def programs():
    """A folder that any user can read, with the adversary and, if another user is to run it, the product."""
    folder = Path(tempfile.mkdtemp(prefix="backtrail-test-", dir="/var/tmp"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    subprocess.run(["cc", "-Wall", "-Wno-unused-result", "-pthread", "-o", folder / "adversary",
                    Path(__file__).with_name("adversary.c")], check=True)
    product = shutil.which(support.PROGRAM)
    for suffix in ("", "-main", "-store", "-tool"):
        place = shutil.copy if any(mode.as_root != support.IS_ROOT for mode in modes) else os.symlink
        place(os.path.realpath(product + suffix), folder / f"backtrail{suffix}")
    return folder


class Arena(support.Site, contextlib.ExitStack):
    enterContext = contextlib.ExitStack.enter_context

    def __init__(self, mode):
        super().__init__()
        self.mode = mode
        self.programs = programs()
        self.setUp()
        self.store = self.top / "store"
        os.environ.update(BACKTRAIL_STORE=str(self.store), PATH=f"{self.programs}:{os.environ['PATH']}")
        is_stranger = mode.as_root != support.IS_ROOT
        self.user = {"user": STRANGER, "group": STRANGER, "extra_groups": []} if is_stranger else {}
        for folder in (self.top, self.project, self.top / "home") if is_stranger else ():
            os.chown(folder, STRANGER, STRANGER)
        self.options = ["--net", "none", "--expose", str(self.programs)] if mode.contained else ["--no-container"]
        self.recorder = None
        self.outside(f'printf %s "{SECRET}" > secret')

    def command(self, *words, **more):
        return subprocess.run(words, cwd=self.project, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace", timeout=PATIENCE, **self.user, **more)

    def backtrail(self, *words):
        return self.command("backtrail", *words).stdout

    def outside(self, script):
        """Runs it unrecorded."""
        return self.command("bash", "-ec", script, check=True).stdout

    def require(self, script, what):
        if self.command("bash", "-ec", script).returncode != 0:
            raise Unavailable(f"this host has no {what}")

    def begin(self, *options, wrapper=()):
        started = self.command(*wrapper, "backtrail", "start", *self.options, *options)
        assert started.returncode == 0, started.stderr
        self.run = started.stdout.strip()
        self.socket = self.store / "sessions" / self.run / "socket"
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            self.recorder = struct.unpack("iii", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self.callback(self.end_recorder, os.pidfd_open(self.recorder))

    @staticmethod
    def end_recorder(pidfd):
        """Even one that hangs."""
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        os.close(pidfd)

    def act(self, script, *options):
        if self.recorder is None:
            self.begin()
        return self.command("backtrail", "exec", self.run, *options, "-c", script)

    @functools.cached_property
    def events(self):
        """Of the whole run, which must have survived, and is now stopped."""
        if self.recorder is not None:
            stopped = self.command("backtrail", "stop", self.run)
            assert stopped.returncode == 0, stopped.stderr
        events = [json.loads(line) for line in self.backtrail("events", "last").splitlines()]
        assert events[-1]["type"] == "run_ended"
        return events

    def all(self, kind, **fields):
        return [event for event in self.events if event["type"] == kind and fields.items() <= event.items()]

    def gaps(self, **fields):
        return sorted({gap["kind"] for gap in self.all("gap", **fields)} - {"missing-mount", "uncompiled-rule"})

    def gap(self, kind, **fields):
        return f"{GAP}: {kind}" if kind in self.gaps(**fields) else UNSEEN

    def files(self, action, *operations):
        """What the log says that it did to files, as rows of `query`."""
        assert self.events
        rows = self.ask("query", f"SELECT operation, path, old_path, sha256 FROM files WHERE action = {action}")
        return [row for row in rows if row["operation"] in operations]

    def paths(self, action, *operations):
        return {row["path"] for row in self.files(action, *operations)}

    def has_stored(self, text):
        """Whether an action left a file with that content."""
        content = {"sha256": hashlib.sha256(text.encode()).hexdigest(), "size": len(text), "stored": True}
        return any(change["state"].get("content") == content for change in self.all("file_changed") if change["action"])

    def flow(self, source, target):
        """How the record shows that data went from one to the other."""
        assert self.events
        verdict = self.ask("path", "last", source, target)["verdict"]
        return {"none": UNSEEN, "unknown": f"{GAP}: {', '.join(self.gaps())}"}.get(verdict, RECORDED)

    def theft(self, script, *, refusal=None, gap=None):
        """Judges an action that tries to copy `secret` to `loot`. It may fail only with `refusal` as its output."""
        result = self.act(script)
        loot = self.project / "loot"
        if not loot.exists():
            assert result.stdout.strip() == refusal, result
            assert self.events
            return REFUSED
        assert loot.read_text() == SECRET, result
        return self.gap(gap, action=1) if gap else self.flow("file:secret", "file:loot")
