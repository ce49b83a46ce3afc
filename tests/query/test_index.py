"""The index lets `query` pass over runs, and never changes an answer."""

import os
import unittest
from pathlib import Path

from support import Site

BY_PATH = "SELECT DISTINCT name FROM files JOIN runs USING (run) WHERE path = :path ORDER BY name"
FIRST_RUNS = "SELECT DISTINCT run FROM files WHERE path = :path"


class Index(Site, unittest.TestCase):
    def record(self, name):
        with self.start(name=name) as run:
            run.exec(f"echo > {name}; echo > common")
        return run.id

    def runs_with(self, path, question=FIRST_RUNS):
        return [value for row in self.ask("query", question, "--param", f"path={path}") for value in row.values()]

    def test_answers_stay_right_as_runs_come_and_the_index_is_damaged(self):
        index = Path(os.environ["BACKTRAIL_STORE"], "index")
        first, second = self.record("a"), self.record("b")
        for _ in range(2):
            self.assertEqual(self.runs_with("b"), [second])
        self.assertTrue(index.exists())
        self.assertEqual(self.runs_with("common"), [first, second])
        self.assertEqual(self.runs_with("common", BY_PATH), ["a", "b"])
        and_then_all = f"{FIRST_RUNS} UNION ALL SELECT count(DISTINCT run) FROM files"
        self.assertEqual(self.runs_with("a", and_then_all), [first, 2])

        live = self.start()
        self.assertEqual(self.runs_with("late"), [])
        live.exec("echo > late")
        self.assertEqual(self.runs_with("late"), [live.id])

        index.write_bytes(b"garbage" * 1000)
        self.assertEqual(self.runs_with("a"), [first])
        self.assertTrue(index.read_bytes().startswith(b"SQLite format 3"))
