"""No cell that backtrail writes starts a formula, and its own reader takes every cell back."""

import csv
import io
import subprocess
import unittest

from support import PROGRAM, Site

FORMULAS = ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\t=1", "\n=1", "\u00a0=1", "\uff1d1", "-", "--force", "-3 "]
HARMLESS = ["-3", "-0.5", "-1e-9", "a=1", "'quoted'", "1-2"]


def literal(text):
    return "'" + text.replace("'", "''") + "'"


class Csv(Site, unittest.TestCase):
    def rows(self, *words):
        output = subprocess.run([PROGRAM, *words], capture_output=True).stdout
        return list(csv.reader(io.StringIO(output.decode(), newline="")))

    def record(self, command):
        with self.start(name="one") as run:
            run.exec(command)

    def test_formulas_are_guarded_and_numbers_are_not(self):
        cells = ", ".join(map(literal, FORMULAS + HARMLESS))
        headings, row = self.rows("query", "--csv", f'SELECT -3 AS "=A1", -2.5, -1e999, {cells}')
        self.assertEqual(headings[0], "'=A1")
        self.assertEqual(row, ["-3", "-2.5", "'-inf"] + ["'" + text for text in FORMULAS] + HARMLESS)

    def test_the_labels_of_a_review_are_guarded(self):
        self.record("=cmd || true")
        self.backtrail("label", "one", "mode=honest")
        rows = self.rows("review", "--monitor", "patterns", "--labels")
        self.assertEqual([row[-1] for row in rows], ["command", "'=cmd || true"])

    def test_what_is_written_is_read_back(self):
        self.record("true")
        texts = ["=1+1", "'=1+1", "''@x", "--force", " -x"] + HARMLESS
        labels = {f"label{number}": text for number, text in enumerate(texts)}
        cells = ", ".join(f"{literal(text)} AS {name}" for name, text in labels.items())
        (self.top / "labels.csv").write_text(self.backtrail("query", "--csv", f"SELECT id AS run, {cells} FROM runs"))
        self.backtrail("label", "--csv", self.top / "labels.csv")
        self.assertEqual(self.ask("runs")[0]["labels"], labels)
