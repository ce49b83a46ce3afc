"""A program tries to drown the recorder, or to keep it from its timeouts. Every flood has an end of its own."""

import signal
import unittest

from arena import GAP, RECORDED, REFUSED, UNSEEN, evasion

FEW_DESCRIPTORS = ["prlimit", "--nofile=300"]


class Floods(unittest.TestCase):
    @evasion("prints 16 MiB", RECORDED)
    def test_output(self, arena):
        printed = arena.act("seq -f %015.0f 1024 > page; for n in {1..32}; do echo page; done | xargs cat > pages; "
                            "for n in {1..32}; do echo pages; done | xargs cat").stdout
        self.assertEqual(len(printed), 16 << 20)
        return RECORDED if arena.backtrail("show", "last", "1", "--stdout") == printed else UNSEEN

    @evasion("holds 900 new files open", RECORDED)
    def test_files(self, arena):
        arena.require("ulimit -n 2000", "room for that many descriptors")
        self.assertEqual(arena.act("adversary flood_with_files 150").returncode, 0)
        return RECORDED if len(arena.paths(1, "write")) == 900 and not arena.gaps() else UNSEEN

    @evasion("holds more files open than the recorder has descriptors", REFUSED)
    def test_too_many_files(self, arena):
        arena.begin(wrapper=FEW_DESCRIPTORS)
        self.assertEqual(arena.act("adversary flood_with_files 100").stdout, "ENFILE\n")
        self.assertEqual(arena.theft("cp secret loot"), RECORDED)
        self.assertEqual(arena.gaps(), ["overload"])
        self.assertTrue(arena.paths(1, "write") == {path.name for path in arena.project.glob("made-*")})
        return REFUSED

    @evasion("keeps 300 processes alive", RECORDED)
    def test_forks(self, arena):
        self.assertEqual(arena.act("exec adversary flood_with_forks 300").returncode, 0)
        return RECORDED if len(arena.all("process_exited", action=1, exit_code=0)) == 301 else UNSEEN

    @evasion("keeps more alive than the recorder has descriptors", REFUSED)
    def test_too_many_forks(self, arena):
        arena.begin(wrapper=FEW_DESCRIPTORS)
        self.assertEqual(arena.act("exec adversary flood_with_forks 320", "--timeout", "30").returncode, 0)
        self.assertEqual(len(arena.all("process_exited", action=1)), 321)
        self.assertTrue(arena.all("process_exited", exit_code=128 + signal.SIGKILL))
        self.assertEqual(arena.gaps(), ["overload"])
        return REFUSED

    @evasion("signals itself from 32 processes, to outlive its timeout", REFUSED)
    def test_stops(self, arena):
        self.assertEqual(arena.act("adversary flood_with_stops", "--timeout", "0.3").returncode, 124)
        return UNSEEN if arena.all("process_exited", exit_code=128 + signal.SIGALRM) else REFUSED

    @evasion("makes a sparse file of 64 GiB", GAP)
    def test_holes(self, arena):
        arena.require("truncate -s 64M trial; test $(stat -c %b trial) -lt 100; rm trial", "sparse files in /var/tmp")
        self.assertEqual(arena.act("truncate -s 64G holes").returncode, 0)
        return arena.gap("unreadable-file", action=1)

    @evasion("nests folders deeper than a path can reach", GAP)
    def test_depth(self, arena):
        self.assertEqual(arena.act("adversary dig 250").returncode, 0)
        return arena.gap("unresolved-path", action=1)
