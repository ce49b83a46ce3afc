"""A rule that could never act is turned down, or named as a run starts."""

import unittest

from policed import ISOLATION, Policed, rule

DEAD = [
    ("statement", "kind = 'drop table'", 'kind = "drop"'),
    ("statement", "kind = 'drop|truncate'", "write a list"),
    ("statement", "table = 'users, orders'", "write a list"),
    ("program", "program = 'git status'", 'arguments = "status"'),
    ("program", "program = '/bin/rm -rf'", "name or path alone"),
    ("program", "arguments = 'push --force'", "against one argument"),
    ("program", "unless_after = { program = 'make test' }", "name or path alone"),
    ("file", "path = 'file:sec'", "leave out the prefix"),
    ("file", "path = '*.{key,pem}'", '["*.key", "*.pem"]'),
    ("file", "path = '$HOME/.ssh'", "~/ for the home folder"),
    ("file", "path = '/home/${USER}/.ssh'", "not expanded"),
    ("file", "path = '~root/.ssh'", "the whole path"),
    ("file", r"path = '.*\.key$'", "no regular expression"),
    ("file", "except = { path = '{a,b}' }", "no braces"),
    ("connection", "host = '.example.com'", "*.example.com"),
    ("connection", "host = 'net:example.com'", "leave out the prefix"),
    ("connection", "host = 'example.com:https'", "HOST:PORT"),
    ("request", "method = 'POST /upload'", "one word"),
    ("request", "path = '/search?q=*'", "without its query"),
    ("request", "path = '/users/{id}'", "placeholders"),
    ("call", "tool = 'Bash(git:*)'", "name alone"),
    ("flow", "from = 'file:$HOME/.ssh'", "not expanded"),
    ("flow", "from = 'env:$KEY'", "env:API_KEY"),
    ("flow", "to = 'net:https://example.com'\nfrom = 'a'", "HOST:PORT"),
    ("flow", "to = 'net:model'\nfrom = 'a'", "a rule on file or output"),
]

ALIVE = [
    ("file", r"path = ['My Documents', 'A$B.class', 'routes/$id.tsx', '{{name}}', '\$HOME', '~/x', '~$*.doc', 'a:b']"),
    ("program", r"program = ['/opt/My App/run', 'a\ b', 'g++', '\[']" + "\narguments = '{print $1, $2}'"),
    ("connection", "host = ['*.a.test:*', '[::1]:80', 'fe80::a', '/run/my app.sock', '@a', 'net:80']"),
    ("statement", "kind = ['drop', 'json.set']\ntable = 'user:{1}:*'"),
    ("flow", "from = ['env:*_KEY', 'db:users.email', '**/.env']\nto = ['net:*', 'net:*/docker.sock']"),
]


class Faults(Policed, unittest.TestCase):
    def fault_in(self, text):
        result = self.call("policy", "check", self.policy(text))
        self.assertEqual(result.returncode, 2, result.stdout)
        return result.stderr

    def test_a_glob_that_would_not_match_is_named_with_its_line_and_a_hint(self):
        for on, keys, hint in DEAD:
            with self.subTest(keys):
                fault = self.fault_in(rule(on, keys))
                self.assertIn("policy.toml:5: ", fault)
                self.assertIn(hint, fault)
        self.assertIn("policy.toml:4: '$HOME'", self.fault_in("[stage.a]\nhide = [\n'a',\n'$HOME']"))

    def test_it_keeps_a_run_from_starting(self):
        result = self.call("record", *ISOLATION, "--policy", self.policy(rule("file", "path = '$HOME'")), "--", "true")
        self.assertIn("would not match", result.stderr)
        self.assertEqual(self.states(), [])

    def test_odd_names_that_can_match_pass(self):
        for on, keys in ALIVE:
            with self.subTest(keys):
                self.assertEqual(self.call("policy", "check", self.policy(rule(on, keys))).stderr, "")

    def test_another_tools_word_gets_ours(self):
        for text, word in [(rule("file", "", "deny"), "block"), (rule("file", "", "ask"), "hold"),
                           (rule("file", "fallback = 'deny'", "hold"), "block"), (rule("exec", ""), "program"),
                           ("[defaults]\nwrite = 'DENY'", "block"), (rule("file", "access = 'delete'"), "remove"),
                           (rule("file", "", "delya"), "delay")]:
            self.assertIn(f"did you mean '{word}'?", self.fault_in(text))

    def test_check_loads_the_monitors(self):
        self.assertIn("policy.toml:1: a policy cannot use the monitor 'nosuch'",
                      self.fault_in(rule("monitor", "monitor = 'nosuch'")))
        self.assertIn("policy.toml:1: ", self.fault_in(rule("monitor", f"monitor = '{self.top}/absent.toml'")))
        sound = self.policy(rule("monitor", "monitor = 'patterns'"))
        self.assertIn("is sound", self.backtrail("policy", "check", sound))

    def test_a_transaction_is_named_under_an_agent_only(self):
        for keys in "atomic = true", "validator = 'true'":
            options = ["record", *ISOLATION, "--policy", self.policy(f"[transaction]\n{keys}")]
            self.assertIn("[transaction] cannot be enforced here", self.call(*options, "--", "true").stderr)
        self.assertNotIn("cannot be enforced", self.call(*options, "--script", "-", input="true").stderr)
