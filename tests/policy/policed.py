"""A site with a policy."""

import subprocess

from support import HAS_CONTAINERS, PROGRAM, Site

ISOLATION = ["--net", "none"] if HAS_CONTAINERS else ["--no-container"]


class Policed(Site):
    """Mix it into a TestCase."""

    def policy(self, text):
        path = self.top / "policy.toml"
        path.write_text(text)
        return path

    def call(self, *words, **more):
        more = more or {"stdin": subprocess.DEVNULL}
        return subprocess.run([PROGRAM, *words], cwd=self.project, capture_output=True, text=True, **more)

    def record_script(self, lines, *options):
        (self.top / "script").write_text("\n".join(lines))
        return self.ask("record", "--workspace", self.project, *ISOLATION, *options, "--script", self.top / "script")

    def trial(self, text):
        """What the policy would have ruled on in the last run."""
        return [decision["subject"].replace(f"{self.project}/", "")
                for decision in self.ask("policy", "test", self.policy(text), "last")["runs"][0]["decisions"]]


def rule(on, keys, outcome="block"):
    """The keys begin on line 5."""
    return f"[[rule]]\nid = 'r'\non = '{on}'\noutcome = '{outcome}'\n{keys}\n"
