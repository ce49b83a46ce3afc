"""What the tests of checkpoints and housekeeping share."""

import contextlib
import fcntl
import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import unittest
from pathlib import Path

from support import PROGRAM, Site, wait_until

MIB = 1 << 20


def noise(seed, size=MIB):
    return random.Random(seed).randbytes(size)


class KeepingTest(Site, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.store = Path(os.environ["BACKTRAIL_STORE"])

    def call(self, *words, status=0):
        done = subprocess.run([PROGRAM, *map(str, words)], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def answer(self, *words, status=0):
        return json.loads(self.call(*words, "--json", status=status).stdout)

    def record(self, name, *scripts, files=None):
        """In a workspace that holds just `files`, if they are given."""
        if files is not None:
            for old in self.project.iterdir():
                old.unlink()
            for path, content in files.items():
                (self.project / path).write_bytes(content)
        with self.start(name=name) as run:
            for script in scripts:
                self.assertEqual(run.exec(script).exit_code, 0)
        wait_until(lambda: not run.session.exists())
        return run.id

    def names(self):
        return [run["name"] for run in self.answer("runs", "--all")]

    def size(self):
        return int(subprocess.run(["du", "-sB1", self.store], capture_output=True, text=True).stdout.split()[0])

    def holds(self, content):
        """Whether any file of the database has a piece of this content, which must not be compressible."""
        while True:
            with contextlib.suppress(FileNotFoundError):  # The service can replace its files at any time.
                return any(content[1000:1100] in path.read_bytes() for path in [*self.store.glob("db/*")])

    def listener(self, path):
        """The pid of whoever listens on a socket of this test's store, or None."""
        with contextlib.ExitStack() as stack, contextlib.suppress(ConnectionError, FileNotFoundError):
            folder = os.open(path.parent, os.O_PATH)
            stack.callback(os.close, folder)
            probe = stack.enter_context(socket.socket(socket.AF_UNIX))
            probe.connect(f"/proc/self/fd/{folder}/{path.name}")
            return struct.unpack("3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        return None

    def kill_service(self):
        if pid := self.listener(self.store / "socket"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def copy_store(self, name):
        """As it stands now. Nothing may be writing."""
        self.kill_service()
        with open(self.store / "locks", "rb") as locks:
            fcntl.lockf(locks, fcntl.LOCK_SH, 1)
            return shutil.copytree(self.store, self.top / name, ignore=shutil.ignore_patterns("socket", "sessions"))
