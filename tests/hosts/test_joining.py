"""Two hosts, which are network namespaces of the test's own, share one store."""

import json
import shutil
import signal
import subprocess
import unittest

from support import HAS_CONTAINERS, IS_ROOT, PROGRAM, Site, skip_all, wait_until

ADDRESS = "10.1.0.1:7070"


def setUpModule():
    if not (IS_ROOT and HAS_CONTAINERS and shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin")):
        skip_all("linking network namespaces needs root and iproute2")


class Host:
    def __init__(self, test, store):
        self.test, self.store = test, store
        self.holder = test.spawn("unshare", "--net", "sh", "-c", "echo; exec sleep 600")
        self.holder.stdout.readline()
        self.enter = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]

    def ip(self, words):
        subprocess.run([*self.enter, "ip", *words.split()], check=True)

    def argv(self, *words):
        return [*self.enter, PROGRAM, "--store", self.store, *words]

    def attempt(self, *words, input=""):
        return subprocess.run(self.argv(*words), input=input, capture_output=True, text=True, encoding="utf-8")

    def call(self, *words, **more):
        done = self.attempt(*words, **more)
        self.test.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def ask(self, *words):
        return json.loads(self.call(*words, "--json"))

    def states(self):
        return [run["state"] for run in self.ask("runs")]

    def start(self):
        run = self.call("start", "--workspace", self.test.project, "--net", "none").strip()
        # Asking after a run that has ended would wait out the outage, where the test's server has gone by then.
        self.test.addCleanup(lambda: (self.store / "sessions" / run).exists() and self.attempt("stop", run))
        return run


class Joining(Site, unittest.TestCase):
    def spawn(self, *argv):
        child = self.enterContext(subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        self.addCleanup(child.kill)
        return child

    def serve(self):
        server = self.spawn(*self.home.argv("serve", "--listen", ADDRESS))
        self.assertIn(ADDRESS, server.stdout.readline())
        return server

    def setUp(self):
        super().setUp()
        self.home, self.guest = Host(self, self.top / "real"), Host(self, self.top / "joined")
        self.home.ip(f"link add wire type veth peer name wire netns {self.guest.holder.pid}")
        for number, host in enumerate([self.home, self.guest], 1):
            host.ip(f"address add 10.1.0.{number}/24 dev wire")
            host.ip("link set wire up")
        self.ticket = self.home.call("invite", "guest", "--address", ADDRESS)
        self.server = self.serve()

    def join(self):
        self.guest.call("join", "-", input=self.ticket)

    def test_a_run_of_another_host_is_stored_traced_and_replayed(self):
        self.guest.call("join", "-", input="\ufeff\r\n" + self.ticket.replace("\n", " \r\n"))
        (self.project / "secret").write_text("fake-4f9c2b7e81d0a635\n")
        run = self.guest.start()
        self.guest.call("exec", run, "-c", "base64 secret > copy; head -c 3000000 /dev/urandom > large")
        self.assertEqual(self.home.states(), ["live"])
        self.assertEqual(self.home.attempt("rm", run).returncode, 2)
        self.assertIn("live on another host", self.home.attempt("stop", run).stderr)
        self.assertIn("another host is recording", self.home.attempt("gc").stderr)
        self.guest.call("stop", run)
        for host in (self.home, self.guest):
            self.assertEqual(host.ask("path", run, "secret", "copy")["verdict"], "matched")
            self.assertTrue(host.ask("replay", run)["identical"])
            host.call("verify")
        self.assertFalse((self.guest.store / "db").exists())
        self.assertIn("another host's", self.guest.attempt("rm", run).stderr)

    def test_a_guest_sees_which_of_the_stores_own_runs_are_live(self):
        self.join()
        run = self.home.start()
        self.assertEqual(self.guest.states(), ["live"])
        self.home.call("stop", run)
        self.assertEqual(self.guest.states(), ["sealed"])

    def test_a_recorder_rides_out_restarts(self):
        self.join()
        run = self.guest.start()
        for number, ending in enumerate([signal.SIGKILL, signal.SIGTERM]):
            self.server.send_signal(ending)
            self.server.wait()
            action = self.spawn(*self.guest.argv("exec", run, "-c", f"echo {number} | tee -a numbers"))
            with self.assertRaises(subprocess.TimeoutExpired):  # Nothing is returned that is not stored.
                action.wait(0.5)
            self.server = self.serve()
            self.assertEqual((action.stdout.read(), action.wait()), (f"{number}\n", 0))
            wait_until(lambda: self.home.states() == ["live"])
        self.guest.call("stop", run)
        self.assertEqual([action["exit_code"] for action in self.home.ask("log", run)], [0, 0])
        self.assertEqual((self.project / "numbers").read_text(), "0\n1\n")
        self.home.call("verify")

    def test_an_unknown_key_is_refused(self):
        self.home.call("invite", "--revoke", "guest")
        refused = self.guest.attempt("join", "-", input=self.ticket)
        self.assertEqual(refused.returncode, 2)
        self.assertIn("refuses this host's key", refused.stderr)
        self.assertIn("refused an unknown key from 10.1.0.2", self.server.stderr.readline())
        self.guest.call("join", "-", input=self.home.call("invite", "guest", "--address", ADDRESS))

    def test_a_ticket_that_fails_replaces_none(self):
        stale = self.home.call("invite", "old", "--address", ADDRESS)
        self.home.call("invite", "--revoke", "old")
        self.join()
        self.assertEqual(self.guest.attempt("join", "-", input=stale).returncode, 2)
        self.assertEqual(self.guest.states(), [])

    def test_a_revoked_guest_is_shut_out_while_connected(self):
        self.join()
        self.assertEqual(self.home.call("invite"), "guest\n")
        self.assertEqual(self.guest.states(), [])
        self.home.call("invite", "--revoke", "guest")
        wait_until(lambda: "revoked" in self.guest.attempt("runs").stderr)

    def test_mistakes_are_named(self):
        for host, words, text, cause in [
                (self.home, ["join", "-"], self.ticket, "has a database of its own"),
                (self.guest, ["join", "-"], "hello", "is not a ticket"),
                (self.guest, ["join", "-"], self.ticket.replace("secret ", "secret x"), "is damaged"),
                (self.home, ["invite", "guest", "--address", ADDRESS], "", "invited already"),
                (self.home, ["invite", "../x", "--address", ADDRESS], "", "cannot name a guest"),
                (self.home, ["invite", "other", "--address", "10.1.0.1"], "", "is not HOST:PORT"),
                (self.home, ["invite", "other", "--address", "10.1.0.1:0"], "", "cannot dial"),
                (self.home, ["serve", "--listen", ADDRESS], "", "cannot listen on")]:
            with self.subTest(cause):
                done = host.attempt(*words, input=text)
                self.assertEqual(done.returncode, 2)
                self.assertIn(cause, done.stderr)
