"""The processes of one round. Nothing here can signal any other."""

import contextlib
import ctypes
import os
import select
import signal
import time
from pathlib import Path

PATIENCE = 120
PR_SET_CHILD_SUBREAPER = 36


class Process:
    """One of backtrail's, which has reported to the driver. It is held by a pidfd, so a reused id cannot mislead."""

    def __init__(self, pid):
        self.life = os.pidfd_open(pid)
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0") + [""]
        self.role = {"supervise": "recorder", "--serve": "service", "--read-only": "reader"}.get(words[1], "client")

    def has_died(self, within=0):
        return bool(select.select([self.life], [], [], within)[0])

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.life, signal.SIGKILL)


def adopt_orphans():
    """Whatever this process starts then stays its descendant, however it detaches."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def children():
    return {int(pid) for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()}


def reap():
    """Returns the wait status of each child that has ended. No `subprocess.Popen` may be waiting for one."""
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != 0:
            statuses[ended[0]] = ended[1]
    return statuses


def kill_descendants():
    """A child's id is ours until it is reaped, and its children are ours once it is dead."""
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
        reap()
