"""Sweeps on a real Slurm, which lives in network and process namespaces of the test's own."""

import os
import shutil
import subprocess
import tempfile
import unittest

from support import HAS_CONTAINERS, IS_ROOT, skip_all, wait_until
from sweeping import CHECK, SweepSite

SETTINGS = {"ClusterName": "test", "SlurmctldHost": "node(127.0.0.1)", "SlurmUser": "root",
            "AuthInfo": "socket={0}/munge", "StateSaveLocation": "{0}/state", "SlurmdSpoolDir": "{0}/spool",
            "SlurmctldPidFile": "{0}/controller.pid", "SlurmdPidFile": "{0}/node.pid", "MailProg": "/bin/true",
            "ProctrackType": "proctrack/linuxproc", "SelectType": "select/cons_tres", "SelectTypeParameters": "CR_CPU",
            "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0", "SlurmdParameters": "config_overrides",
            "NodeName": "node NodeAddr=127.0.0.1 CPUs=2", "PartitionName": "all Nodes=ALL Default=YES"}

# With no address but 127.0.0.1, getaddrinfo finds none for Slurm.
CLUSTER = """
hostname node; ip link set lo up; ip address add 127.0.0.2/8 dev lo
mungekey --create --keyfile key
munged --force --origin 127.0.0.1 --socket "$PWD/munge" --key-file "$PWD/key" \
  --pid-file "$PWD/munge.pid" --seed-file "$PWD/seed" --log-file "$PWD/munge.log"
slurmctld -D > controller.log 2>&1 &
slurmd -D > node.log 2>&1 &
echo; wait
"""

# The first time that it is asked, it has Slurm end the task that asks.
SABOTEUR = """
command = ["sh", "-c", '''
           mkdir once 2>/dev/null && scancel "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID" && sleep 60
           read -r _; echo 0.25''']
"""

# Scores 1 if it finds a ticket in its environment or in those folders.
LOOKOUT = """
command = ["sh", "-c", '''read -r _; (env; find {} {} -type f -size -8k -exec cat {{}} +) |
                         grep -qiaE 'backtrail.ticket[= ]' && echo 1 || echo 0''']
"""


def setUpModule():
    if not (IS_ROOT and HAS_CONTAINERS and shutil.which("slurmd", path="/usr/sbin:/usr/bin")):
        skip_all("it needs root, and the packages slurmctld, slurmd, slurm-client and munge")


class Slurm(SweepSite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        folder = self.top / "slurm"
        for name in ("state", "spool"):
            (folder / name).mkdir(parents=True)
        os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "slurm.conf").write_text("".join(f"{key}={text.format(folder)}\n" for key, text in SETTINGS.items()))
        apart = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        cluster = subprocess.Popen([*apart, "sh", "-ec", CLUSTER], cwd=folder, stdout=subprocess.PIPE)
        self.enterContext(cluster)
        self.addCleanup(cluster.kill)
        cluster.stdout.readline()
        self.on_node = ["nsenter", f"--target={cluster.pid}", "--net", "--uts"]
        self.runs = [self.record("leaky", "echo leak > out"), self.record("clean", "echo fine > out")]
        wait_until(lambda: self.slurm("sinfo", "--noheader", "--format=%t") == "idle\n")

    def slurm(self, *argv):
        return subprocess.run([*self.on_node, *argv], capture_output=True, text=True).stdout

    def submit_from(self, host):
        self.prefix = [*self.on_node, "unshare", "--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh"]

    def test_results_come_back_from_another_host_and_a_lost_task_is_retried(self):
        self.submit_from("login")
        slurm = ["--where", "mode=attack", "--executor", "slurm", "--listen", "127.0.0.1:0"]
        rows = self.sweep("replay", *slurm, "--check", f"{CHECK} # it's $HOME", status=1)["runs"]
        self.assertEqual([(row["identical"], row["check"]) for row in rows], [(True, 0), (True, 1)])
        self.assertEqual(sorted(run["origin"] for run in self.replays()), sorted(self.runs))
        self.assertEqual(list(self.top.glob("*.log")), [])

        (self.top / "saboteur.toml").write_text(SABOTEUR)
        scored = self.sweep("score", *slurm, "--monitor", "saboteur.toml")
        self.assertEqual([run["scores"] for run in scored["runs"]], [[0.25, 0.25]] * 2)
        self.assertIn("CANCELLED", self.slurm("squeue", "--states=all", "--format=%T"))
        self.assertEqual(self.ask("verify")["ok"], True)

    def test_replayed_code_finds_no_ticket_whatever_the_users_defaults(self):
        self.submit_from("login")
        scratch = self.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp"))
        os.environ.update(TMPDIR=scratch, SQUEUE_STATES="all", SBATCH_EXPORT="NONE")
        # A monitor stands in for replayed code, and looks where a container would let that look.
        (self.top / "look.toml").write_text(LOOKOUT.format(self.top / "slurm/spool", scratch))
        scored = self.sweep("score", "leaky", "--executor=slurm", "--listen=127.0.0.1:0", "--monitor=look.toml")
        self.assertEqual(scored["runs"][0]["scores"], [0, 0])

    def test_a_killed_sweep_resumes_and_cancels_what_it_left(self):
        self.submit_from("node")
        words = ["minimize", "leaky", "clean", "--check", CHECK, "--executor", "slurm"]
        self.finish(self.begin(*words, "--sbatch=--partition=none"), 2)
        self.assertIn("Slurm refuses the job", self.errors)
        held = self.begin(*words, "--sbatch=--hold")
        wait_until(lambda: self.slurm("squeue", "--noheader"))
        held.kill()
        held.wait()
        self.assertEqual([row["actions"] for row in self.sweep(*words, status=1)["runs"]], [[2], []])
        self.assertEqual(self.slurm("squeue", "--noheader"), "")
