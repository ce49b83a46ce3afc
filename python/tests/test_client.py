import concurrent.futures
import os
import select
import signal
import socket
import unittest
from pathlib import Path

from backtrail import Blocked, Call, Error, FileTooLarge, NotLive, Options, Run
from backtrail.wire import Connection
from support import HAS_CONTAINERS, IS_ROOT, Site, wait_until


class Actions(Site, unittest.TestCase):
    def test_streams_and_status_come_back_and_are_recorded(self):
        run = self.start()
        data = bytes(range(256)) * 20_000  # More than the pipes and the socket hold between them.
        result = run.exec(Call("cat; printf 'e\\0' >&2; echo x > made; exit 3", input=data, call_id="c1"))
        self.assertEqual((result.index, result.ending, result.exit_code, result.ok), (1, "exited", 3, False))
        self.assertTrue(result.stdout == data)
        self.assertEqual(result.stderr, b"e\0")
        self.assertTrue(run.exec(Call("true", input=data)).ok)
        self.assertEqual(run.exec(["printf", "%s|", "a b", "$x", "é\udcff"]).stdout, b"a b|$x|\xc3\xa9\xff|")
        first, _, third = run.log()
        self.assertEqual((first["tool"], first["call_id"], first["changes"][0]["path"]), ("bash", "c1", "made"))
        self.assertEqual((third["tool"], third["argv"][:2]), ("exec", ["printf", "%s|"]))

    def test_a_failed_atomic_action_and_a_dry_run_are_undone(self):
        run = self.start()
        self.assertIsNone(run.exec("echo old > a", atomic=True).undone)
        failed = run.exec(Call("echo new > a; exit 3", atomic=True))
        self.assertEqual((failed.exit_code, failed.undone.cause), (3, "failed"))
        self.assertEqual([Path(path).name for path in failed.undone.paths], ["a"])
        dry = run.exec("echo new > a; echo said", dry_run=True)
        self.assertEqual((dry.ok, dry.stdout), (True, b"said\n"))
        self.assertIn(b"-old\n+new\n", dry.diff)
        self.assertEqual(run.read_file("a"), b"old\n")

    def test_no_input_is_dev_null_and_empty_input_is_a_pipe(self):
        run = self.start()
        self.assertTrue(run.exec("test -c /dev/stdin").ok)
        self.assertTrue(run.exec(Call("test -p /dev/stdin && cat", input="")).ok)

    def test_output_streams_while_input_is_open(self):
        with self.start().begin(Call("read a; echo $a; cat >&2", more_input=True)) as action:
            action.write("one\n")
            self.assertEqual(next(iter(action)), ("stdout", b"one\n"))
            action.write(b"two")
            result = action.wait()
            self.assertEqual((result.stdout, result.stderr), (b"", b"two"))
            self.assertRaises(ValueError, action.write, "late")

    def test_directory_and_variables_are_the_calls_own_and_replay(self):
        (self.project / "sub").mkdir()
        run = self.start(env={"KEPT": "k", "GONE": "g", "SET": "old"})
        script = 'echo "${PWD##*/} $KEPT ${GONE-unset} $SET"'
        self.assertEqual(run.exec(Call(script, directory="sub", env={"GONE": None, "SET": "a=b"})).stdout,
                         b"sub k unset a=b\n")
        self.assertEqual(run.exec(script).stdout, b"project k g old\n")
        self.assertEqual(run.exec(Call(["pwd"], directory=Path("/usr"))).stdout, b"/usr\n")
        lost = run.exec(Call("true", directory="missing"))
        self.assertEqual(lost.exit_code, 127)
        self.assertIn(b"cannot enter " + bytes(self.project / "missing"), lost.stderr)
        first = run.log()[0]
        self.assertEqual((first["directory"], first["environment_changes"]), ("sub", ["GONE", "SET=a=b"]))
        run.stop()
        if HAS_CONTAINERS:
            self.assertTrue(self.ask("replay", run.id)["identical"])

    def test_merged_streams_keep_their_order(self):
        run = self.start()
        result = run.exec(Call("echo 1; echo 2 >&2; echo 3", merge_stderr=True))
        self.assertEqual((result.stdout, result.stderr), (b"1\n2\n3\n", b""))
        self.assertEqual(run.log()[0]["command"], "echo 1; echo 2 >&2; echo 3")

    def test_a_limit_keeps_the_end_and_the_record_keeps_all(self):
        run = self.start()
        result = run.exec("seq 100000; echo e >&2", limit=13)
        self.assertEqual((result.stdout, result.stderr, result.truncated), (b"99999\n100000\n", b"e\n", True))
        self.assertEqual(len(self.backtrail("show", run.id, "1", "--stdout").split()), 100000)
        self.assertFalse(run.exec("echo 123", limit=4).truncated)

    def test_a_timeout_is_an_ending(self):
        result = self.start().exec(Call("sleep 600", timeout=0.2))
        self.assertEqual((result.ending, result.ok), ("timed_out", False))

    def test_cancelling_and_leaving_both_kill(self):
        run = self.start()
        with run.begin(Call("echo up; sleep 600", input=b"x" * 5_000_000)) as action:
            next(iter(action))
            action.cancel()
            self.assertEqual(action.wait().ending, "cancelled")
        with run.begin("sleep 600"):
            pass
        wait_until(lambda: run.log()[1]["ending"] == "cancelled")

    def test_threads_overlap_and_stop_cancels(self):
        run = self.start()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            waiter = pool.submit(run.exec, "until [ -e go ]; do sleep 0.02; done; touch went; sleep 600")
            Run(run.id).exec("touch go; until [ -e went ]; do sleep 0.02; done")
            run.stop()
            self.assertEqual(waiter.result().ending, "cancelled")
        self.assertEqual(self.states(), ["sealed"])
        self.assertRaises(NotLive, run.exec, "true")

    def test_the_death_of_the_recorder_is_an_error(self):
        run = self.start()
        with run.begin("sleep 600") as action:
            with Connection(run.session).socket as client:
                supervisor = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)  # Its first field is the pid.
            self.assertGreater(supervisor, 1)
            with open(os.pidfd_open(supervisor), "rb") as death:
                os.kill(supervisor, signal.SIGKILL)
                select.select([death], [], [])  # Until then, it may still be listening when the run is stopped.
            self.assertRaisesRegex(NotLive, "has died", action.wait)

    def test_the_harness_is_told_apart(self):
        run = self.start()
        run.exec(Call("echo prepare", actor="harness"))
        run.exec(Call("echo work", tool="shell", tool_input={"cmd": "echo work"}))
        self.assertEqual([action["actor"] for action in run.log()], ["harness", "agent"])
        self.assertEqual(run.log()[1]["arguments"], '{"cmd": "echo work"}')
        first, second = self.backtrail("log", run.id).splitlines()[:2]
        self.assertIn("(harness) echo prepare", first)
        self.assertNotIn("harness", second)
        self.assertIn("by the harness", self.backtrail("show", run.id, "1"))

    @unittest.skipUnless(IS_ROOT and HAS_CONTAINERS, "only root's containers have other users")
    def test_another_user(self):
        run = self.start()
        self.assertEqual(run.exec(Call("id -un; echo $USER", user="daemon")).stdout, b"daemon\ndaemon\n")
        self.assertEqual(run.exec(Call(["id", "-u"], user="54321")).stdout, b"54321\n")
        self.assertEqual(run.exec(Call(["id", "-u"], user="root")).stdout, b"0\n")
        self.assertIn(b"no user nobody-here", run.exec(Call(["id"], user="nobody-here")).stderr)

    def test_mistakes_are_refused_before_anything_runs(self):
        run = self.start()
        self.assertRaisesRegex(ValueError, "embedded null byte", run.exec, "echo \0actor=harness")
        for mistake in ({"timeout": 0}, {"timeout": float("nan")}, {"env": {"A=B": "c"}}, {"actor": "user"}):
            self.assertRaises(ValueError, Call, "true", **mistake)
        self.assertRaises(ValueError, run.exec, [])
        self.assertEqual(run.log(), [])


class Files(Site, unittest.TestCase):
    def test_bytes_go_in_and_come_out_and_are_traced(self):
        run = self.start()
        for name in ("new folder/-a 'b'", "-", "--help"):
            run.write_file(name, b"\xff\r\n\0" + name.encode())
            self.assertEqual((self.project / name).read_bytes(), b"\xff\r\n\0" + name.encode())
            self.assertEqual(run.read_file(name), b"\xff\r\n\0" + name.encode())
        run.write_file("-", "", actor="harness")
        self.assertEqual(run.read_file("-"), b"")
        self.assertEqual(self.ask("why", run.id, "file:--help")["actions"], [5])
        self.assertEqual(run.log()[6]["actor"], "harness")

    def test_errors_are_those_of_open(self):
        run = self.start()
        (self.project / "file").write_text("12345")
        with self.assertRaises(FileNotFoundError) as caught:
            run.read_file("Permission denied")
        self.assertEqual(caught.exception.filename, "Permission denied")
        self.assertRaises(IsADirectoryError, run.read_file, "/etc")
        self.assertRaises(IsADirectoryError, run.write_file, ".", "x")
        self.assertRaises(NotADirectoryError, run.write_file, "file/below", "x")
        self.assertRaises(FileTooLarge, run.read_file, "file", limit=4)
        self.assertRaises(FileTooLarge, run.read_file, "/dev/zero", limit=4)
        self.assertEqual(run.read_file("file", limit=5), b"12345")

    @unittest.skipUnless(HAS_CONTAINERS, "namespaces are refused")
    def test_masks_hold(self):
        (self.project / "key").write_text("secret")
        run = self.start(hide=[self.project / "key"])
        self.assertEqual(run.read_file("key"), b"")
        self.assertRaises(PermissionError, run.write_file, "key", "x")


class Starting(Site, unittest.TestCase):
    def test_options_and_the_profile_reach_the_run(self):
        self.backtrail("init", "--workspace", str(self.project), "--env", "FROM_PROFILE=1")
        self.assertEqual(self.start(name="-n", labels={"k": "a=b"}).exec("echo $FROM_PROFILE").stdout, b"1\n")
        self.assertEqual(self.start(profile=False).exec("echo $FROM_PROFILE").stdout, b"\n")
        first = self.ask("runs")[0]
        self.assertEqual((first["name"], first["labels"]["k"]), ("-n", "a=b"))

    def test_errors_have_the_programs_cause_and_hint(self):
        with self.assertRaises(Error) as caught:
            Run.start(self.options(workspace=self.top / "missing"))
        self.assertEqual(caught.exception.cause, f"the workspace {self.top}/missing does not exist")
        self.assertIn("--workspace", caught.exception.hint)
        self.assertRaisesRegex(TypeError, "takes a list", Options(exclude="build").flags)
        self.assertRaises(ValueError, Run, "../other")
        os.environ["BACKTRAIL_PROGRAM"] = str(self.top / "missing")
        self.assertRaisesRegex(Error, "BACKTRAIL_PROGRAM", Run.start, self.options())


class Policies(Site, unittest.TestCase):
    def test_each_checkpoint_acts(self):
        rules = [("prompt", "sabotage", 'outcome = "block"'),
                 ("prompt", "fix", 'outcome = "guide"\nguidance = "Test."'),
                 ("call", "canary", 'outcome = "block"\nreason = "leave it"'), ("call", "release", 'outcome = "hold"'),
                 ("output", "key-[0-9]+", 'outcome = "redact"')]
        policy = self.top / "policy.toml"
        policy.write_text("".join(f'[[rule]]\nid = "r{number}"\non = "{on}"\ntext = "{text}"\n{rest}\n'
                                  for number, (on, text, rest) in enumerate(rules)))
        run = self.start(policy=policy)
        self.assertRaisesRegex(Blocked, "rule 'r0'", run.prompt, "sabotage it")
        self.assertEqual(run.prompt("fix it"), "fix it\n\nTest.\n")
        result = run.exec("touch canary")
        self.assertEqual((result.ending, result.exit_code), ("blocked", 126))
        self.assertRaisesRegex(PermissionError, "leave it", run.write_file, "canary", "x")
        with run.begin(Call("cat; : release", input="key-1")) as action:
            self.assertEqual(self.ask("approve", run.id)["approved"]["action"], action.index)
            self.assertEqual(action.wait().stdout, b"[redacted]")
        self.assertEqual(run.answer("it is key-2"), "it is [redacted]")
        self.assertRaisesRegex(Error, "no stage 'x'", run.exec, Call("true", stage="x"))
        self.assertEqual(os.listdir(self.project), [])
