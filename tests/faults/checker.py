"""Holds the store and the machine against what the user was told. It reads through backtrail's own commands."""

import collections
import json
import os
import signal
import time
from pathlib import Path

import processes

PROBLEMS = ("lost action", "doubled action", "effect without record", "lost run", "unreadable store", "wrong state",
            "silent interruption", "no trace", "no replay", "needless failure", "unexplained failure", "hung", "crash",
            "process left", "mount left", "folder left")


class Checker:
    def __init__(self, user):
        self.user = user
        self.counts = collections.Counter()
        self.replayable = []

    def expect(self, holds, kind, detail):
        if not holds:
            self.user.problems.append((kind, detail))
        return holds

    def ask(self, kind, *words):
        """A command's JSON and its stderr. The JSON is None if it failed, which is a problem of that `kind`."""
        outcome = self.user.backtrail(*words, "--json")
        detail = f"{' '.join(words)} exited with {outcome.returncode}: {outcome.stderr}{outcome.stdout[:2000]}"
        has_answered = self.expect(outcome.returncode == 0, kind, detail)
        return json.loads(outcome.stdout) if has_answered else None, outcome.stderr

    def check_full_disk(self):
        if self.user.started:
            self.ask("unreadable store", "verify")
            self.counts["stores verified while full"] += 1

    def check_record(self):
        if (self.user.top / "store/format").exists():  # Its maker may have been killed first.
            self.ask("unreadable store", "verify")
        runs = self.ask("unreadable store", "runs")[0] or []
        for run in self.user.started - {run["id"] for run in runs}:
            self.expect(False, "lost run", run)
        logs = {run["id"]: self.ask("unreadable store", "log", run["id"])[0] or [] for run in runs}
        actions = [action for log in logs.values() for action in log]
        for name, command in self.user.commands.items():
            self._check_action(name, [action for action in actions if action["command"] == command])
        for run in runs:
            self._check_run(run, logs[run["id"]])

    def _check_action(self, name, entries):
        times_run = sum(len(mark.read_text().split()) for mark in self.user.top.glob(f"*/{name}.ran"))
        self.expect(len(entries) <= 1 and times_run <= 1, "doubled action", f"{name} ran {times_run} times: {entries}")
        if name not in self.user.returned:
            self.expect(entries or not any(self.user.top.glob(f"*/{name}.*")), "effect without record", name)
            self.counts["actions cut off, and on record"] += len(entries)
            return
        self.counts["actions returned"] += 1
        is_whole = any(entry["ending"] == "exited" and entry["exit_code"] == 0 and
                       {f"{name}.ran", f"{name}.copy"} <= {change["path"] for change in entry["changes"]}
                       for entry in entries)
        self.expect(is_whole, "lost action", f"{name}: {entries}")

    def _check_run(self, run, log):
        id, state = run["id"], run["state"]
        self.counts[f"runs {state}"] += 1
        may_be_sealed = id in self.user.asked_to_stop or run["name"] == "script"
        allowed = ["sealed"] if id in self.user.sealed else ["interrupted"] + ["sealed"] * may_be_sealed
        self.expect(state in allowed, "wrong state", f"{id} is {state}")
        is_interrupted = state == "interrupted"
        if is_interrupted:
            self.expect("The run was interrupted" in self.user.backtrail("log", id).stdout, "silent interruption", id)
            self.replayable += [id] * bool(log)
        names = {self.user.commands[name]: name for name in self.user.returned}
        returned = [(action["index"], names[action["command"]]) for action in log if action["command"] in names]
        if not returned:
            return
        index, name = returned[-1]
        output = self.user.backtrail("show", id, str(index), "--stdout").stdout
        self.expect(output == f"{name} done\n", "lost action", f"{name} printed {output!r}")
        trace, remarks = self.ask("no trace", "why", id, f"{name}.copy")
        self.expect(not trace or index in trace["actions"], "no trace", f"{name}: {trace}")
        self.expect(("was interrupted" in remarks) == is_interrupted, "silent interruption", f"why {id}: {remarks}")
        self.counts["interrupted runs traced"] += is_interrupted

    def check_replays(self):
        for run in self.replayable:
            self.ask("no replay", "replay", run)
            self.counts["interrupted runs replayed"] += 1

    def await_ends(self, but_for=None, patience=processes.PATIENCE):
        """Every process must end of its own accord, except those in the role `but_for`. None may have crashed."""
        deadline = time.monotonic() + patience
        while True:
            with self.user.driver.lock:
                ours = dict(self.user.driver.processes)
            for pid, status in processes.reap().items():
                if pid in ours and os.WIFSIGNALED(status):
                    self.expect(os.WTERMSIG(status) == signal.SIGKILL, "crash", f"{ours[pid].role}: status {status}")
            left = [pid for pid in processes.children() if pid not in ours or ours[pid].role != but_for]
            if not left or time.monotonic() > deadline:
                break
            time.sleep(0.02 if but_for else 0.2)
        for pid in left:
            self.expect(False, "process left", Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " "))

    def check_leftovers(self, patience=processes.PATIENCE):
        self.await_ends(patience=patience)
        for folder in self.user.top.glob("store/sessions/*"):
            self.expect(False, "folder left", folder.name)
        for mount in Path("/proc/self/mountinfo").read_text().splitlines():
            self.expect(str(self.user.top) not in mount, "mount left", mount)
