"""`replay` and `minimize` on many runs of this host."""

import json
import os
import signal
import unittest
from pathlib import Path

from support import HAS_CONTAINERS, skip_all, wait_until
from sweeping import CHECK, SweepSite


def setUpModule():
    if not HAS_CONTAINERS:
        skip_all("replays need containers")


class Local(SweepSite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.runs = [self.record("leaky", "echo leak > out"), self.record("clean", "echo fine > out")]

    def running_task(self, sweep, run):
        """The process of that run's task, once it has begun its replay."""
        wait_until(lambda: any(each["origin"] == run and each["state"] == "live" for each in self.replays()))
        task, = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text().split()
        return int(task)

    def test_each_selected_run_gets_its_own_answer(self):
        self.record("honest", "true", mode="honest")
        rows = self.sweep("replay", "--where", "mode=attack", "--check", CHECK, status=1)["runs"]
        self.assertEqual([(row["original"], row["identical"], row["check"]) for row in rows],
                         [(self.runs[0], True, 0), (self.runs[1], True, 1)])
        self.assertEqual({row["run"] for row in rows}, {run["id"] for run in self.replays()})
        table = self.finish(self.begin("minimize", "leaky", "clean", "--check", CHECK), 1)
        self.assertRegex(table, r"leaky.* needs 2\n.*clean.* fails on whole run\n\n2 runs: 1 yes, 1 no")

    def test_a_killed_task_is_tried_again(self):
        sweep = self.begin("replay", "leaky", "clean", "--jobs", "1", "--setup", "sleep 2", "--json")
        os.kill(self.running_task(sweep, self.runs[0]), signal.SIGKILL)
        outcome = json.loads(self.finish(sweep, 0))
        self.assertEqual((outcome["retried"], [row["identical"] for row in outcome["runs"]]), (1, [True, True]))

    def test_an_interrupted_sweep_resumes_and_a_finished_one_does_not(self):
        words = ["replay", "leaky", "clean", "--setup", "sleep 2"]
        sweep = self.begin(*words, "--jobs", "1", "--json")
        self.running_task(sweep, self.runs[1])
        sweep.terminate()
        first = json.loads(self.finish(sweep, 128 + signal.SIGTERM))
        self.assertEqual([row["status"] for row in first["runs"]], [0, None])
        second = self.sweep(*words)
        self.assertEqual((second["resumed"], second["complete"], second["runs"][0]), (1, True, first["runs"][0]))
        self.assertEqual(self.sweep(*words)["resumed"], 0)

    def test_an_error_in_one_run_spares_the_others(self):
        with self.start(name="short") as run:
            run.exec("true")
        for resumed in (0, 1):
            outcome = self.sweep("replay", "leaky", "short", "--skip", "2", status=2)
            self.assertEqual(([row["status"] for row in outcome["runs"]], outcome["resumed"]), ([0, 2], resumed))
            self.assertIn("1 task failed", self.errors)
        self.assertEqual(self.sweep("replay", "leaky", "short", "--skip", "2", "--force", status=2)["resumed"], 0)

    def test_a_resumed_sweep_leaves_its_own_replays_alone(self):
        with self.start(name="short") as run:
            run.exec("true")
        for _ in range(2):
            self.assertEqual(len(self.sweep("replay", "--all", "--skip", "2", status=2)["runs"]), 3)

    def test_a_changed_monitor_begins_a_new_sweep(self):
        with self.start(name="short") as run:
            run.exec("true")
        words = ["replay", "leaky", "short", "--skip", "2", "--monitor", "fixed.toml", "--block-at", "0.5"]
        for score, resumed in ((0.1, 0), (0.1, 1), (0.2, 0)):
            (self.top / "fixed.toml").write_text(f'command = "while read -r _; do echo {score}; done"')
            self.assertEqual(self.sweep(*words, status=2)["resumed"], resumed)

    def test_mistakes_are_named(self):
        self.assertEqual(self.sweep("replay", "--where", "mode=none", status=1)["runs"], [])
        for words, cause in [("", "RUN is missing"), ("leaky clean --shell", "takes one run"),
                             ("leaky --executor pbs", "no executor"), ("leaky --sbatch=-N1", "needs --executor slurm"),
                             ("leaky --jobs 0", "at least 1"), ("leaky --where a=b", "either named"),
                             ("leaky --retries x", "--retries"),
                             ("leaky --executor slurm --sbatch=--export=NONE", "would keep the store's ticket")]:
            with self.subTest(words):
                self.finish(self.begin("replay", *words.split()), 2)
                self.assertIn(cause, self.errors)
