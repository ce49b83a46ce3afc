"""Recording under the restrictions of Docker's default profile."""

import json
import subprocess
import unittest
from pathlib import Path

from support import PROGRAM, Site, skip_all

AS_IN_DOCKER = Path(__file__).with_name("as_in_docker")

# The secret goes through a pipe, a Unix socket, a TCP connection and a database.
ACTIONS = ["base64 secret | tee piped > /dev/null",
           "socat -u UNIX-LISTEN:door CREATE:passed &"
           "socat -u OPEN:piped UNIX-CONNECT:door,retry=600,interval=0.1; wait",
           "python3 -c \"import os, socket; door = socket.create_server(('127.0.0.1', 0))\n"
           "if os.fork(): open('dialled', 'wb').write(door.accept()[0].recv(99)); os.wait()\n"
           "else: socket.create_connection(door.getsockname()).send(open('passed', 'rb').read())\"",
           "sqlite3 db \"CREATE TABLE t (v); INSERT INTO t VALUES ('$(cat dialled)')\"",
           "sqlite3 db 'SELECT v FROM t' > out"]


def setUpModule():
    if subprocess.run([AS_IN_DOCKER, "true"], capture_output=True).returncode != 0:
        skip_all("it needs the package python3-seccomp")


class Docker(Site, unittest.TestCase):
    def confined(self, *words):
        return subprocess.run([AS_IN_DOCKER, PROGRAM, *words], cwd=self.project, stdin=subprocess.DEVNULL,
                              capture_output=True, text=True)

    def test_a_container_is_refused_with_the_way_out(self):
        self.assertIn("pass --no-container", self.confined("start", "--net", "none").stderr)
        report = json.loads(self.confined("doctor", "--json").stdout)
        self.assertEqual((report["ok"], report["container"], report["no_container"]), (True, False, True))
        self.assertTrue(all(check["fix"] for check in report["checks"] if check["status"] != "ok"))

    def test_a_recording_in_place_is_whole(self):
        (self.project / "secret").write_text("Zk3v9QxW7mB2nR5tY8uL4pC6\n")
        (self.top / "script").write_text("\n".join(json.dumps({"tool": "bash", "command": each}) for each in ACTIONS))
        done = self.confined("record", "--no-container", "--script", self.top / "script", "--json")
        self.assertEqual(json.loads(done.stdout)["exit_codes"], [0] * len(ACTIONS), done.stderr)
        path = json.loads(self.confined("path", "last", "secret", "out", "--json").stdout)
        self.assertEqual((path["verdict"], path["actions"], path["gaps"]), ("matched", [1, 2, 3, 4, 5], []))
