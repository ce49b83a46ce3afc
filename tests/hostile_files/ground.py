"""A site with canaries beside it, where backtrail is given little memory."""

import os
import resource
import subprocess

from support import PROGRAM, Site

MIB = 1 << 20
# A sanitizer reserves terabytes of addresses.
IS_SANITIZED = "BACKTRAIL_SANITIZED" in os.environ
OVER_ALLOWANCE = "expands to over 128 MiB plus"


def restrain():
    """So that a missing limit fails a test, and spares the machine."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024 * MIB,) * 2)
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB,) * 2)


def zstd(data):
    return subprocess.run(["zstd", "-1"], input=data, stdout=subprocess.PIPE, check=True).stdout


def zstd_run(byte, size):
    """A zstd frame of one byte, over and over, that costs nothing to make. `size` is a multiple of 128 KiB."""
    block_size = 128 << 10
    block, last = (((block_size << 3) | 2 | is_last).to_bytes(3, "little") + byte for is_last in (0, 1))
    return b"\x28\xb5\x2f\xfd\x00\x38" + block * (size // block_size - 1) + last


class Ground(Site):
    """Every test fails if the canaries are touched."""

    def setUp(self):
        super().setUp()
        self.canaries = self.top / "canaries"
        self.canaries.mkdir()
        self.canary = self.canaries / "canary"
        self.canary.write_text("alive")
        before = self.inventory()
        self.addCleanup(lambda: self.assertEqual(self.inventory(), before))

    def inventory(self):
        """Any change to a file, even a new link to it, moves its ctime."""
        return {path: path.lstat().st_ctime_ns for path in [self.canaries, *self.canaries.rglob("*")]}

    def file(self, data, name="hostile"):
        (self.top / name).write_bytes(data)
        return self.top / name

    def attempt(self, *words):
        outcome = subprocess.run([PROGRAM, *words], capture_output=True, text=True, stdin=subprocess.DEVNULL,
                                 cwd=self.project, preexec_fn=restrain)
        self.assertGreaterEqual(outcome.returncode, 0, outcome.stderr)
        self.assertNotRegex(outcome.stderr, "out of memory|internal error|bad_alloc")
        return outcome

    def succeed(self, *words):
        outcome = self.attempt(*words)
        self.assertEqual(outcome.returncode, 0, outcome.stderr)
        return outcome

    def refuse(self, reason, *words):
        outcome = self.attempt(*words)
        self.assertNotEqual(outcome.returncode, 0)
        self.assertIn(reason, outcome.stdout + outcome.stderr)
