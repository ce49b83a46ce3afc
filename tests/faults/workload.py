"""What a user does in one round, and what backtrail told them."""

import os
import re
import signal
import subprocess

from processes import PATIENCE

ACTIONS = 5
SECRET = "the seal of the ninth vault\n"
HARMLESS = re.compile("kill service|kill client|.* message")  # No other command may fail because of these.


def command_for(name, extra=""):
    return f"echo once >> {name}.ran; cat secret > {name}.copy; {extra}echo {name} done"


class User:
    """Goes on after a failure as a user would: with the next action, in a new run if need be."""

    def __init__(self, top, programs, environment, driver, setting):
        self.top = top
        self.program = programs / "backtrail"
        self.environment = environment
        self.driver = driver
        self.setting = setting
        self.commands = {}  # By the action's name.
        self.returned = set()
        self.started = set()
        self.asked_to_stop = set()
        self.sealed = set()
        self.problems = []
        self.complaints = set()
        self.run = None
        self._faults_before_run = 0
        self.project = self.make_project("project")

    def begin(self, *words):
        return subprocess.Popen([self.program, *words], env=self.environment, stdin=subprocess.DEVNULL, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def finish(self, client):
        try:
            output = client.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            self.problems.append(("hung", " ".join(client.args[1:])))
            client.kill()
            output = client.communicate()
        return subprocess.CompletedProcess(client.args, client.returncode, *output)

    def backtrail(self, *words):
        return self.finish(self.begin(*words))

    def work(self, has_bystander, after_each_phase):
        bystander = self._begin_script(self.make_project("bystander"), "b") if has_bystander else None
        if self.setting.is_script:
            self.driver.phase = "record"
            self._finish_script(self._begin_script(self.project, "a"), "a")
            after_each_phase()
        else:
            self.start("start")
            for number in range(1, ACTIONS + 1):
                after_each_phase()
                if self.run or self.start("restart"):
                    self.act(number)
            self._stop()
        if bystander:
            self._faults_before_run = 0
            self._finish_script(bystander, "b")
        after_each_phase()

    def make_project(self, name):
        project = self.top / name
        project.mkdir()
        (project / "secret").write_text(SECRET)
        return project

    def options(self, project):
        isolation = ["--net", "none"] if self.setting.is_contained else ["--no-container"]
        return ["--workspace", os.fspath(project), *isolation]

    def _command(self, prefix, number):
        extras = {2: "setsid sleep 600 & "}
        if self.setting.is_heavy and prefix == "a":
            extras[3] = "dd if=/dev/urandom of=big bs=3M count=3 iflag=fullblock status=none; "
        return self.commands.setdefault(f"{prefix}{number}", command_for(f"{prefix}{number}", extras.get(number, "")))

    def _succeeded(self, outcome):
        """A failure needs a fault that explains it, and a message."""
        if outcome.returncode in (0, -signal.SIGKILL):
            return outcome.returncode == 0
        with self.driver.lock:  # It notes a fault only after bringing it about.
            faults = [fault for fault, _ in self.driver.injected]
        # RocksDB can keep an error from the background until the next write, which may be another run's.
        recent = faults if self.setting.family == "disk" else faults[self._faults_before_run:]
        complaint = outcome.stderr[outcome.stderr.find("backtrail: "):]
        self.complaints.add(complaint)
        description = f"{outcome.args[1]} exited with {outcome.returncode}: {outcome.stderr}"
        if all(HARMLESS.fullmatch(fault) for fault in recent):
            self.problems.append(("needless failure", description))
        elif outcome.returncode not in (2, 125) or "\n  hint: " not in complaint:
            self.problems.append(("unexplained failure", description))
        return False

    def start(self, phase):
        self.driver.phase = phase
        self._faults_before_run = len(self.driver.injected)
        outcome = self.backtrail("start", *self.options(self.project))
        self.run = outcome.stdout.strip() or None
        if self.run:
            self.started.add(self.run)
        if not self._succeeded(outcome) and self.run:  # Killed with the id printed: the run may be live, or not.
            self.asked_to_stop.add(self.run)
            self.driver.phase = None
            self.backtrail("stop", self.run)
            self.run = None
        return self.run

    def act(self, number):
        self.driver.phase = f"action {number}"
        outcome = self.backtrail("exec", self.run, "-c", self._command("a", number))
        if self._succeeded(outcome):
            self.returned.add(f"a{number}")
        elif outcome.returncode > 0 or not self.driver.living("recorder"):
            self.run = None

    def _stop(self):
        self.driver.phase = "stop"
        if not self.run:
            return
        self.asked_to_stop.add(self.run)
        outcome = self.backtrail("stop", self.run)
        if self._succeeded(outcome):
            self.sealed.add(self.run)
        elif outcome.returncode < 0 or self.setting.family == "disk":  # It may have failed before it had asked.
            self.driver.phase = None
            self.driver.disk.room = None
            self.backtrail("stop", self.run)

    def _begin_script(self, project, prefix):
        script = self.top / f"script-{prefix}"
        script.write_text("".join(self._command(prefix, number) + "\n" for number in range(1, ACTIONS + 1)))
        return self.begin("record", "--name", "script", "--script", os.fspath(script), *self.options(project))

    def _finish_script(self, client, prefix):
        """It announces an action only once the one before has returned."""
        outcome = self.finish(client)
        announced = len(re.findall(r"^\[\d+/\d+\] ", outcome.stderr, re.M))
        if self._succeeded(outcome):
            announced += 1
            self.started.add(outcome.stdout.strip())
            self.sealed.add(outcome.stdout.strip())
        self.returned.update(f"{prefix}{number}" for number in range(1, announced))
