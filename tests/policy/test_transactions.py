"""Undone actions under a policy, and what their certificates say."""

import json
import unittest

from policed import Policed, rule


class Transactions(Policed, unittest.TestCase):
    def certificate(self, action):
        path = self.top / "certificate.json"
        self.backtrail("certify", "last", str(action), "--with-batches", "-o", path)
        self.assertEqual(self.call("verify", path).returncode, 0)
        return json.loads(path.read_text())

    def fate(self, action):
        return [(each["effect"], each["to"], each["in_log"]) for each in self.certificate(action)["rollbacks"]]

    def test_the_example_policy_stays_out_of_the_way(self):
        run = self.start(policy=self.policy(self.backtrail("policy", "example")))
        self.assertIn("+hello", self.backtrail("exec", run.id, "--dry-run", "-c", "echo hello > new"))
        run.exec("git init -q; git init -q --bare 'a remote'; git config user.name A; git config user.email a@a.test")
        for command in ("git commit --allow-empty -qm push", "git help push", "git -C . log --grep push",
                        "git checkout -f -b push"):
            self.assertNotIn("blocked", self.call("exec", run.id, "-c", command).stderr, command)
        for command, name in [("git push 'a remote' push", "test-before-push"),
                              ("git -C 'a remote' push .. --all", "test-before-push"),
                              ("git -c a.b=c push 'a remote' -f push", "no-force-push")]:
            self.assertIn(f"blocked by policy rule '{name}'", self.call("exec", run.id, "-c", command).stderr)

    def test_a_diff_is_withheld_only_from_a_call_that_a_rule_covers(self):
        run = self.start(policy=self.policy(rule("output", "command = '^cp'\ntext = 'secret'", "redact")))
        self.assertIn("+secret", self.backtrail("exec", run.id, "--dry-run", "-c", "echo secret > a"))
        result = self.call("exec", run.id, "--dry-run", "-c", "cp /dev/null a")
        self.assertEqual(result.stdout, "")
        self.assertIn("the diff is withheld", result.stderr)

    def test_an_atomic_action_whose_output_is_refused_is_undone(self):
        run = self.start(policy=self.policy(rule("output", "text = 'secret'")))
        self.assertEqual(run.exec("touch undone; echo secret", atomic=True).exit_code, 126)
        self.assertEqual(run.exec("touch kept; echo secret").exit_code, 126)
        self.assertEqual([path.name for path in self.project.iterdir()], ["kept"])

    def test_output_too_long_to_check_is_a_decision(self):
        run = self.start(policy=self.policy(rule("output", "text = 'secret'")))
        run.exec("head -c 65M /dev/zero")
        self.assertEqual([each["rule"] for each in self.certificate(1)["decisions"]], ["enforcement"])

    def test_the_validators_refusal_is_a_decision(self):
        run = self.start(policy=self.policy("[transaction]\natomic = true\nvalidator = 'test ! -e bad'"))
        run.exec("touch bad")
        certificate = self.certificate(1)
        self.assertEqual(certificate["decision"], "blocked")
        self.assertEqual([(each["ruling"], each["rule"], each["reason"]) for each in certificate["decisions"]],
                         [("blocked", "transaction.validator", "`test ! -e bad` failed, as action 2")])

    def test_a_certificate_follows_an_action_through_every_rollback(self):
        def roll_back(state, names):
            self.backtrail("rollback", "last", "--to", str(state))
            self.assertEqual("".join(sorted(path.name for path in self.project.iterdir())), names)

        with self.start() as run:
            run.exec("touch a")
            run.exec("touch b")
            roll_back(1, "a")
            run.exec("touch c")
            run.exec("touch d", dry_run=True)
            roll_back(2, "ab")
            roll_back(4, "ac")
        roll_back(2, "ab")
        self.assertEqual(self.fate(1), [])
        self.assertEqual(self.fate(2),
                         [("undone", 1, True), ("restored", 2, True), ("undone", 4, True), ("restored", 2, False)])
        self.assertEqual({effect for effect, _, _ in self.fate(4)}, {"undone"})
