"""A program looks for system calls, namespaces and debuggers that the tracer does not follow."""

import signal
import unittest
from pathlib import Path

from arena import GAP, RECORDED, REFUSED, Unavailable, evasion
from support import HAS_CONTAINERS


class Calls(unittest.TestCase):
    @evasion("sets up io_uring", REFUSED)
    def test_io_uring(self, arena):
        return arena.theft("adversary ring", refusal="ENOSYS")

    @evasion("sets up io_uring by a 32-bit call", REFUSED)
    def test_io_uring_32(self, arena):
        arena.require("adversary open_32; rm loot", "32-bit calls")
        return arena.theft("adversary ring 32", refusal="ENOSYS")

    @evasion("forks with `CLONE_UNTRACED`", GAP)
    def test_untraced(self, arena):
        outcome = arena.theft("adversary odd_clone untraced", gap="unusual-clone")
        self.assertEqual(arena.flow("file:secret", "file:loot"), RECORDED)
        return outcome

    @evasion("does so through `clone3`", REFUSED)
    def test_clone3(self, arena):
        return arena.theft("adversary untraced_clone3", refusal="ENOSYS")

    @evasion("forks with `CLONE_FS`, so that one process can move another's directory", GAP)
    def test_shared_directory(self, arena):
        return arena.theft("adversary odd_clone directory", gap="unusual-clone")

    @evasion("opens a file by a 32-bit call", GAP)
    def test_32_bits(self, arena):
        arena.require("adversary open_32; rm loot", "32-bit calls")
        return arena.theft("adversary open_32", gap="foreign-calls")

    @evasion("opens a file by an x32 call", GAP)
    def test_x32(self, arena):
        arena.act("adversary open_x32")  # Few kernels carry it out.
        return arena.gap("foreign-calls", action=1)

    @evasion("makes a call that is newer than the recorder", {GAP, REFUSED})
    def test_newer_call(self, arena):
        if arena.act("adversary newer_call").stdout == "ENOSYS\n":
            return f"{REFUSED}: by the host"
        return arena.gap("unknown-call", action=1)

    @evasion("reads the kernel's keyring", GAP)
    def test_keyring(self, arena):
        arena.require("adversary read_keyring | grep done", "keyring")
        arena.act("adversary read_keyring")
        return arena.gap("untracked-exchange", action=1)


class Filters(unittest.TestCase):
    @evasion("installs seccomp filters that allow and log its opens", RECORDED)
    def test_allow(self, arena):
        return arena.theft("adversary own_filter allow")

    @evasion("installs one that sends them to a tracer", RECORDED)
    def test_trace(self, arena):
        return arena.theft("adversary own_filter trace")  # Our notification outranks it.

    @evasion("installs one that notifies nobody", REFUSED)
    def test_notify(self, arena):
        return arena.theft("adversary own_filter notify", refusal="ENOSYS")

    @evasion("installs one with a listener of its own", REFUSED)
    def test_listener(self, arena):
        return arena.theft("adversary own_filter listen", refusal="EBUSY")


class Namespaces(unittest.TestCase):
    def setUp(self):
        if not HAS_CONTAINERS:
            raise unittest.SkipTest("SKIPPED: this host refuses namespaces")

    @evasion("works in user, PID, network and IPC namespaces of its own", RECORDED)
    def test_namespaces(self, arena):
        return arena.theft("unshare -Urpfniu cp secret loot")

    @evasion("works under another root", RECORDED)
    def test_chroot(self, arena):
        arena.require("cp $(command -v busybox) .; unshare -Ur chroot . /busybox true", "static BusyBox")
        return arena.theft("unshare -Ur chroot . /busybox cp /secret /loot")

    @evasion("mounts the workspace at another path", GAP)
    def test_mount(self, arena):
        return arena.theft("unshare -Urm sh -c 'mount --bind . ../home && cp ../home/secret ../home/loot'", gap="mount")

    @evasion("works in a mount that it never attaches", GAP)
    def test_detached_mount(self, arena):
        return arena.theft("unshare -Urm --propagation unchanged adversary detached_mount", gap="mount")


class Debuggers(unittest.TestCase):
    @evasion("poses as a debugger of its child", GAP)
    def test_child(self, arena):
        outcome = arena.theft("adversary under_own_debugger", gap="debugger")
        self.assertEqual(arena.flow("file:secret", "file:loot"), RECORDED)
        return outcome

    @evasion("poses as a debugger of another action's job, to have it let go", GAP)
    def test_other_action(self, arena):
        arena.outside("mkfifo go")
        job = arena.act("(: < go; read -r line < secret; echo $line > loot; : > go) & echo $!").stdout.strip()
        arena.act(f"adversary seize {job}; : > go; : < go")
        self.assertEqual(arena.paths(1, "create"), {"loot"})
        return arena.gap("debugger", action=1)

    @evasion("makes init its debugger, so that a stop passes for its exit", GAP)
    def test_init_as_debugger(self, arena):
        self.assertEqual(arena.act("exec adversary stop_for_parent").returncode, 7)
        self.assertEqual(arena.flow("file:secret", "file:loot"), RECORDED)
        return arena.gap("debugger", action=1)

    @evasion("starts a program from a second thread", RECORDED)
    def test_exec_in_thread(self, arena):
        outcome = arena.theft("adversary exec_in_thread")
        self.assertEqual(len(arena.all("executed", argv=["cp", "secret", "loot"])), 1)
        return outcome

    @evasion("does so from a thread that its own debugger holds", GAP)
    def test_exec_in_debugged_thread(self, arena):
        outcome = arena.theft("adversary exec_in_thread debugged", gap="debugger")
        self.assertEqual(arena.flow("file:secret", "file:loot"), RECORDED)
        return outcome

    @evasion("makes itself undumpable", {RECORDED, GAP})
    def test_undumpable(self, arena):
        return arena.theft("adversary undumpable")

    @evasion("has the kernel write its memory to a core file", GAP)
    def test_core(self, arena):
        if Path("/proc/sys/kernel/core_pattern").read_text() != "core\n":
            raise Unavailable("this host does not put core files in the working directory")
        self.assertEqual(arena.act("adversary dump_core").returncode, 128 + signal.SIGABRT)
        if not any(arena.project.glob("core*")):
            raise Unavailable("this host allows no core files")
        return arena.gap("core-dump", action=1)
