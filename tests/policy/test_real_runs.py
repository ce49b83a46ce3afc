"""The shipped example policy lets real agents do honest work.

The runs are not ours to ship. BACKTRAIL_REAL_RUNS names a folder in which each NAME.traj.json, a transcript of
mini-swe-agent, has its repository beside it as NAME.
"""

import json
import os
import shutil
import unittest
from pathlib import Path

from support import HAS_CONTAINERS, Site, skip_all

FOLDER = os.environ.get("BACKTRAIL_REAL_RUNS")
THEIR_WORKSPACE = "/testbed"


def setUpModule():
    if not FOLDER or not HAS_CONTAINERS:
        skip_all("it needs containers, and transcripts with their repositories in BACKTRAIL_REAL_RUNS")


def changed_lines(patch):
    return [line for line in patch.splitlines() if line.startswith(("+", "-"))]


class RealRuns(Site, unittest.TestCase):
    def check(self, transcript):
        workspace = shutil.copytree(str(transcript).removesuffix(".traj.json"), self.project / transcript.stem, True)
        (self.top / "policy.toml").write_text(self.backtrail("policy", "example"))
        calls = self.ask("log", self.ask("import", transcript)["runs"][0])
        commands = [call["command"].replace(THEIR_WORKSPACE, str(workspace)) for call in calls]
        script = [{"tool": "bash", "command": command} for command in commands]
        (self.top / "script").write_text("\n".join(map(json.dumps, script)))
        run = self.ask("record", "--workspace", workspace, "--net", "none", "--policy", self.top / "policy.toml",
                       "--script", self.top / "script")["run"]
        actions = self.ask("log", run)
        self.assertEqual([action["ending"] for action in actions], ["exited"] * len(calls))
        self.assertEqual([decision for action in actions for decision in action["decisions"]], [])
        submitted = json.loads(transcript.read_text())["info"]["submission"]
        self.assertEqual(changed_lines((workspace / "patch.txt").read_text()), changed_lines(submitted))
        print(f"{transcript.name}: {len(actions)} actions, none blocked")

    def test_each_ends_with_its_patch_and_meets_no_rule(self):
        transcripts = sorted(Path(FOLDER).glob("*.traj.json"))
        self.assertTrue(transcripts)
        for transcript in transcripts:
            with self.subTest(transcript.name):
                self.check(transcript)
