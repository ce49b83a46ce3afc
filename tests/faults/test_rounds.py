"""The quick part of `tests/faults/run`."""

import subprocess
import sys
import unittest
from pathlib import Path


class SeededRounds(unittest.TestCase):
    def test_no_promise_is_broken(self):
        driver = Path(__file__).with_name("run")
        outcome = subprocess.run([sys.executable, driver, "--seed", "1", "--rounds", "6", "--jobs", "6", "--quick"],
                                 stdout=subprocess.PIPE, text=True)
        print(outcome.stdout)
        self.assertEqual(outcome.returncode, 0)
        for family in ("kills", "disk", "messages"):
            self.assertRegex(outcome.stdout, f"{family}: [1-9][0-9]* faults")
        self.assertRegex(outcome.stdout, "[1-9][0-9]* actions returned")
