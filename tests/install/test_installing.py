"""The installed product, away from the checkout."""

import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from support import IS_ROOT, Site

BUILD = os.environ["BACKTRAIL_BUILD"]
CMAKE = Path(os.environ["BACKTRAIL_CMAKE"])
SOURCE = Path(__file__).resolve().parents[2]
NOBODY = 65534


class Installing(Site, unittest.TestCase):
    def output_of(self, *argv, **more):
        done = subprocess.run(argv, cwd=self.project, capture_output=True, text=True, **more)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def need(self, *programs):
        if not all(map(shutil.which, programs)):
            print(f"SKIPPED: it needs {', '.join(programs)}", file=sys.stderr)
            self.skipTest(programs)

    def install(self):
        prefix = self.top / "a prefix"
        self.output_of(CMAKE, "--install", BUILD, "--prefix", prefix)
        os.environ["PATH"] = f"{prefix}/bin:{os.environ['PATH']}"
        return prefix

    def test_the_package_gives_an_ordinary_user_the_tour(self):
        self.need("dpkg-shlibdeps")
        self.output_of(CMAKE.with_name("cpack"), "--config", f"{BUILD}/CPackConfig.cmake")
        package, = self.project.glob("backtrail_*.deb")
        self.assertRegex(self.output_of("dpkg-deb", "--field", package, "Depends"), "librocksdb.*libseccomp.*libzmq")
        root = self.top / "root"
        self.output_of("dpkg-deb", "--extract", package, root)
        self.assertIn('"/usr/libexec/backtrail/backtrail-main"',
                      (root / "usr/libexec/backtrail/apparmor-profile").read_text())
        del os.environ["BACKTRAIL_STORE"]
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if IS_ROOT else {}
        if IS_ROOT:
            os.chown(self.top / "home", NOBODY, NOBODY)
        self.assertIn("4 actions led to public/search.idx", self.output_of(root / "usr/bin/backtrail", "demo", **user))
        self.assertTrue((self.top / "home/.local/share/backtrail/demo.html").exists())

    def test_the_manual_page_has_every_command_and_no_warning(self):
        self.need("groff")
        page = self.install() / "share/man/man1/backtrail.1"
        text = self.output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
        self.assertEqual(subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True).stderr, b"")
        for command in self.output_of("backtrail", "complete", "--", "").split():
            self.assertIn(f"backtrail {command} [OPTIONS]", text)
        self.assertIn("backtrail replay last --skip 12 --check 'test -e public/.env'", text)

    def test_bash_completes_commands_options_and_runs(self):
        script = self.install() / "share/bash-completion/completions/backtrail"
        runs = [self.start(name=name).id for name in ("plain", "$(touch pwned)")]

        def offers(line):
            asking = 'source "$1"; COMP_LINE=$2 COMP_POINT=${#2}; _backtrail backtrail; echo "${COMPREPLY[@]}"'
            return self.output_of("bash", "-c", asking, "bash", script, line).split()

        self.assertEqual(offers("backtrail rep"), ["replay", "report"])
        self.assertEqual(offers("backtrail replay last --sk"), ["--skip"])
        self.assertEqual(offers("backtrail why --format dot "), sorted([*runs, "last", "plain"]))
        self.assertEqual(offers("backtrail replay --where a=b p"), ["plain"])
        self.assertEqual(offers("backtrail replay --executor "), ["local", "slurm"])
        for line in ("backtrail why last ", "backtrail replay --check ", "backtrail exec last -- ", "backtrail nil "):
            self.assertEqual(offers(line), [], line)

    def test_pip_installs_the_python_package(self):
        copy = shutil.copytree(SOURCE / "python", self.top / "python")  # pip builds in the folder that it is given.
        self.output_of("/usr/bin/python3", "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target",
                       self.top / "site", copy)
        self.install()
        del os.environ["BACKTRAIL_PROGRAM"]
        program = ("from backtrail import Options, Run\n"
                   "with Run.start(Options(container=False)) as run: run.exec('echo hello > greeting')")
        self.output_of("/usr/bin/python3", "-c", program, env={**os.environ, "PYTHONPATH": str(self.top / "site")})
        self.assertEqual(self.ask("log", "last")[0]["changes"][0]["path"], "greeting")
