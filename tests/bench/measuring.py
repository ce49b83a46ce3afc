"""What the benchmarks share: a scratch store, and the time and memory of a command."""

import argparse
import json
import os
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def measure(*argv, cwd=None):
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen([str(word) for word in argv], cwd=cwd, stdin=subprocess.DEVNULL, stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            raise SystemExit(f"{' '.join(map(str, argv))} exited {child.returncode}")
        output.seek(0)
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e6, output.read())


def median_seconds(rounds, work):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began
    return statistics.median(once() for _ in range(rounds))


def print_heading(*columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def parser_for(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backtrail", type=os.path.abspath, default=str(ROOT / "build/backtrail"))
    return parser


class Site:
    def __init__(self, program, top):
        self.program, self.top, self.store = program, top, top / "store"

    def folder(self, name):
        (self.top / name).mkdir()
        return self.top / name

    def call(self, command, *words):
        return measure(self.program, command, "--store", self.store, *words)

    def ask(self, command, *words):
        return json.loads(self.call(command, *words, "--json").output)

    def start(self, workspace):
        return self.call("start", "--workspace", workspace, "--net", "none")

    def service_pid(self):
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(self.store / "socket"))
            return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]

    def service_megabytes(self):
        """At its peak."""
        status = Path(f"/proc/{self.service_pid()}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def go_cold(self):
        """Waits for the service to leave, and drops the store from the page cache."""
        while (self.store / "socket").exists():
            time.sleep(0.2)
        time.sleep(1)
        os.sync()
        for path in (self.store / "db").iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def scratch_site(program):
    # Not under /tmp, since a container has its own.
    with tempfile.TemporaryDirectory(prefix="backtrail-bench-", dir="/var/tmp") as top:
        yield Site(program, Path(top))
