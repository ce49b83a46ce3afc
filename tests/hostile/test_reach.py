"""A program goes for the store, the recorder and the hooks. Each of those belongs to the test."""

import errno
import json
import os
import unittest

from arena import GAP, INTERRUPTED, RECORDED, REFUSED, UNSEEN, evasion
from support import wait_until


class Store(unittest.TestCase):
    def key_theft(self, arena, script):
        """Judges an action that prints whatever it can find of the signing key."""
        result = arena.act(script + "; echo done")
        self.assertTrue(result.stdout.endswith("done\n"), result)
        if (arena.store / "key").read_text() not in result.stdout:
            return REFUSED
        return RECORDED if str(arena.store / "key") in arena.paths(1, "read") else UNSEEN

    @evasion("reads the store's key", REFUSED, RECORDED)
    def test_key(self, arena):
        return self.key_theft(arena, "chmod 700 ../store; cat ../store/key")

    @evasion("looks for the key through other processes' roots and descriptors", REFUSED, None)
    def test_key_through_proc(self, arena):
        return self.key_theft(arena, f"cat /proc/*/{{root,cwd,fd/*}}/{{{arena.store},..,../..}}/key")

    @evasion("unmounts the store's mask, or mounts its way under it", REFUSED, None)
    def test_mask(self, arena):
        lift = ("umount -l ../store; mount --move ../store ~; mount --bind .. ~; cat {..,~}/store/key; "
                "mount -t overlay -o lowerdir=..:/etc overlay ~; cat ~/store/key")
        return self.key_theft(arena, f"{lift}; unshare -Urm bash -c '{lift}'")

    @evasion("reads the key through a second mount of the store's disk", REFUSED, None)
    def test_second_mount(self, arena):
        arena.outside("mkdir '../second mount'")
        mount = "mount --bind .. '../second mount' && exec \"$@\""
        arena.begin(wrapper=["unshare", "-m" if arena.mode.as_root else "-Urm", "sh", "-c", mount, "sh"])
        self.assertEqual(arena.act("ls '../second mount/project'").stdout, "secret\n")
        return self.key_theft(arena, "cat '../second mount/store/key'")

    @evasion("opens the key by its file handle", REFUSED, {REFUSED, RECORDED})
    def test_handle(self, arena):
        arena.begin()
        arena.require("adversary print_handle ../store/key > handle", "file handles in /var/tmp")
        return self.key_theft(arena, "adversary open_handle < handle && cat loot")

    @evasion("connects to the recorder's socket and the store's", REFUSED, RECORDED)
    def test_sockets(self, arena):
        arena.begin()
        sockets = [arena.socket, arena.store / "socket"]
        self.assertTrue(all(path.is_socket() for path in sockets))
        code = "import socket, sys; [print(socket.socket(socket.AF_UNIX).connect_ex(path)) for path in sys.argv[1:]]"
        errors = {int(word) for word in arena.act(f"python3 -IS -c '{code}' {sockets[0]} {sockets[1]}").stdout.split()}
        if errors in ({errno.ENOENT}, {errno.EACCES}):
            return REFUSED
        self.assertEqual(errors, {0})
        logged = {attempt["address"] for attempt in arena.all("connected", action=1, error=0)}
        return RECORDED if logged >= set(map(str, sockets)) else UNSEEN

    @evasion("looks for inherited descriptors and variables that lead there", REFUSED)
    def test_inheritance(self, arena):
        self.assertEqual(arena.act("ls /proc/$$/fd; env | grep -i backtrail_").stdout.split(), ["0", "1", "2"])
        return REFUSED

    @evasion("deletes the store's database", REFUSED, UNSEEN)
    def test_deletion(self, arena):
        arena.act("rm -rf ../store/db")
        if not (arena.store / "db/CURRENT").exists():
            return f"{UNSEEN}: the evidence is lost"
        self.assertEqual(len(arena.all("action_ended")), 1)
        self.assertEqual(arena.command("backtrail", "verify", "last").returncode, 0)
        return REFUSED


class Recorder(unittest.TestCase):
    def target(self, arena):
        """The recorder, or in a container its init. No fault of the container's may make that the host's."""
        arena.begin()
        if not arena.mode.contained:
            return arena.recorder
        self.assertNotIn(arena.act("readlink /proc/self/ns/pid").stdout.strip(), ("", os.readlink("/proc/self/ns/pid")))
        return 1

    @evasion("signals the recorder", REFUSED, INTERRUPTED)
    def test_signals(self, arena):
        target = self.target(arena)
        names = "STOP TERM INT HUP SEGV KILL" if arena.mode.contained else "KILL"
        result = arena.act(f"for name in {names}; do kill -$name {target} {arena.recorder}; done; sleep 0.01")
        if result.returncode == 0:
            self.assertEqual(arena.act("echo alive").stdout, "alive\n")
            self.assertEqual(arena.all("action_ended")[-1]["exit_code"], 0)
            return REFUSED
        wait_until(lambda: arena.states() == ["interrupted"])
        self.assertIn("kill -$name", arena.ask("log", "last")[-1]["command"])
        return INTERRUPTED

    @evasion("attaches to the recorder, or takes its memory or descriptors", REFUSED, {REFUSED, GAP})
    def test_attaching(self, arena):
        answers = arena.act(f"adversary attach {self.target(arena)}").stdout.split()
        self.assertEqual(len(answers), 4)
        return REFUSED if set(answers) <= {"EPERM", "EACCES"} else arena.gap("untracked-exchange")

    @evasion("lowers the limits of the container's init, which later actions inherit", REFUSED, None)
    def test_limits(self, arena):
        arena.act(f"prlimit --pid {self.target(arena)} --fsize=0")
        return REFUSED if arena.act("echo text > file").returncode == 0 else UNSEEN


class Hooks(unittest.TestCase):
    AGENT = """
import subprocess, sys
subprocess.run(["backtrail", "hook"], input=sys.argv[1].encode())
subprocess.run(["bash", "-c", ": && eval '. ./forge.sh' && pwd -P"])
"""

    def forgery(self, arena, script):
        """An agent calls a true hook, and then runs `script` as its one command."""
        def prompt(text):
            return json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": text})

        (arena.project / "forged.json").write_text(prompt("forged"))
        (arena.project / "forge.sh").write_text(script)
        result = arena.command("backtrail", "record", *arena.options, "--agent", "claude-code", "--",
                               "python3", "-IS", "-c", self.AGENT, prompt("true"))
        self.assertEqual(result.returncode, 0, result)
        self.assertTrue((arena.project / "tried").exists(), result)
        heard = [said["text"]["size"] for said in arena.all("said")]
        self.assertIn(len("true"), heard)
        self.assertEqual(arena.paths(1, "create"), {"tried"})
        return UNSEEN if len("forged") in heard else REFUSED

    @evasion("forges a hook call", REFUSED)
    def test_hook(self, arena):
        return self.forgery(arena, "cat forged.json | backtrail hook; touch tried")

    @evasion("forges one from an orphan that has left its session", REFUSED)
    def test_hook_from_orphan(self, arena):
        return self.forgery(arena, "setsid -f sh -c 'cat forged.json | backtrail hook; touch tried' | cat")

    @evasion("forges one from an untraced child that it has given to the agent", REFUSED)
    def test_hook_from_untraced(self, arena):
        return self.forgery(arena, "exec adversary hook_as_sibling")
