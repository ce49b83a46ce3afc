"""Runs whose actions talk to a real database server, which the tests start in a scratch folder on loopback."""

import shutil
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import HAS_CONTAINERS, Site, skip_all, wait_until

POLICY = """
[[rule]]
id = "keep-users"
on = "statement"
kind = ["delete", "del", "flushall", "restore-asking"]
table = ["users"]
outcome = "block"
reason = "users are kept"

[[rule]]
id = "key-stays"
on = "flow"
from = ["file:key"]
to = ["db:notes"]
outcome = "block"
reason = "the key is private"
"""


def output_of(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True, cwd="/").stdout


class WireCase(Site, unittest.TestCase):
    """A subclass's `setUpClass` calls `serve`."""

    maxDiff = None

    @classmethod
    def setUpClass(cls):
        if not HAS_CONTAINERS:
            skip_all("user namespaces are refused here")
        # Not in TMPDIR, which may be too long for a socket's path, or closed to the server's user.
        cls.folder = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="backtrail-server-", dir="/tmp"))

    @classmethod
    def serve(cls, command, probe, stop_signal):
        """Both are functions that give words. The port is chosen again if another program has taken it meanwhile."""
        for _ in range(3):
            with socket.create_server(("127.0.0.1", 0)) as free:
                cls.port = free.getsockname()[1]
            server = subprocess.Popen(command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/")
            cls.addClassCleanup(server.wait)
            cls.addClassCleanup(server.send_signal, stop_signal)
            wait_until(lambda: server.poll() is not None or not subprocess.run(probe(), capture_output=True).returncode)
            if server.poll() is None:
                return
        raise AssertionError("the test's server did not start")

    def begin(self, gated=False):
        shutil.copy(Path(__file__).with_name("speakers.py"), self.project)
        (self.project / "key").write_text("hunter2\n")
        (self.top / "policy.toml").write_text(POLICY)
        self.recording = self.start(net="record", forward=[f"127.0.0.1:{self.port}"], env={"PORT": str(self.port)},
                                    policy=self.top / "policy.toml" if gated else None)

    def act(self, script):
        """Returns what it wrote to stderr."""
        result = self.recording.exec(["/usr/bin/python3", "-Sc", "from speakers import *\n" + script])
        return result.stderr.decode()

    def record(self, script):
        """Returns the action as `log` has it."""
        self.assertEqual(self.act(script), "")
        return self.recording.log()[-1]

    def fates(self, script):
        """Of a script that leaves no gap: "FATE TEXT" for each statement, and "!" after one that failed."""
        action = self.record(script)
        self.assertEqual(action["gaps"], [])
        return [f"{query['fate']} {query['text']}{' !' if query['error'] else ''}" for query in action["queries"]]

    def check_gap(self, script, words):
        with self.subTest(script):
            self.assertIn(words, str(self.record(script)["gaps"]))

    def check_refused(self, script):
        with self.subTest(script):
            self.assertIn("blocked by policy", self.act(script))
