import json
import subprocess

from support import PROGRAM, Site

CHECK = "grep -q leak out"


class SweepSite(Site):
    prefix = []

    def record(self, name, last_command, mode="attack"):
        workspace = self.project / name
        workspace.mkdir()
        with self.start(workspace=workspace, name=name, labels={"mode": mode}) as run:
            run.exec("echo unrelated > other")
            run.exec(last_command)
        return run.id

    def begin(self, *words):
        child = subprocess.Popen([*self.prefix, PROGRAM, *words], cwd=self.top, stdin=subprocess.DEVNULL,
                                 stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(child.communicate)
        self.addCleanup(child.kill)
        return child

    def finish(self, child, status):
        output, self.errors = child.communicate()
        self.assertEqual(child.returncode, status, self.errors)
        return output

    def sweep(self, *words, status=0):
        return json.loads(self.finish(self.begin(*words, "--json"), status))

    def replays(self):
        return [run for run in self.ask("runs", "--all") if run["kind"] == "replayed"]
