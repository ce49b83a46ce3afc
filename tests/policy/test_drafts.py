"""`policy learn` and `policy test` take a stored run for what was asked of the kernel, and no more."""

import shutil
import tomllib
import unittest

from policed import Policed, rule


class Drafts(Policed, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.reset()

    def reset(self):
        shutil.rmtree(self.project)
        (self.project / "data").mkdir(parents=True)
        for name in "kept", "data/kept", "data/old", "data/gone":
            (self.project / name).write_text("whole")

    def learn(self, script):
        """The draft's rules on files, once it is shown to let the script run and to stop a redirection."""
        self.record_script(script)
        text = self.backtrail("policy", "learn", "last")
        self.assertEqual(self.trial(text), [])
        self.reset()
        others = ["echo > kept", "echo > data/kept", "echo > other"]
        codes = self.record_script(script + others, "--policy", self.policy(text))["exit_codes"]
        self.assertEqual(codes, [0] * len(script) + [126] * len(others), text)
        return {each["id"]: each["path"] for each in tomllib.loads(text)["rule"] if each["on"] == "file"}

    def test_a_change_of_names_does_not_open_the_folder(self):
        rules = self.learn(["echo > new", "mv data/old moved", "rm data/gone", "mkdir data/made"])
        self.assertEqual(rules, {"changes": ["./data/gone", "./data/made", "./data/old", "./moved", "./new"]})

    def test_nor_does_touching_it(self):
        self.assertEqual(self.learn(["echo > data/new; touch data"]),
                         {"changes": ["./data/new"], "attributes": ["./data"]})

    def test_names_that_look_like_mistakes_are_escaped(self):
        self.assertEqual(len(self.learn(["touch '$HOME' '{a,b}' 'a|b'", "cp /bin/true 'a b'; './a b'"])["changes"]), 4)

    def test_only_what_was_asked_for_is_a_change_of_attributes(self):
        self.record_script(["echo > new; ln new link; mv link data/old; mv data/gone data/went; mkdir d; mv d data",
                            "rm new; mv data/kept data/old", "chmod 600 kept", "mkdir data/e; touch data"])
        self.assertEqual(self.trial(rule("file", "access = 'attributes'")),
                         ["change the attributes of kept", "change the attributes of data"])

    def test_an_undo_is_not_the_actions_doing(self):
        with self.start() as run:
            run.exec("echo > new", dry_run=True)
        self.assertEqual(self.trial(rule("file", "access = ['remove', 'attributes']")), [])
