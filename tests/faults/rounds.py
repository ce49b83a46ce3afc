"""One round is a fresh store, a user's work under a plan's faults, and the checks."""

import collections
import contextlib
import multiprocessing.connection
import os
import random
import re
import shutil
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import plans
import processes
from checker import Checker
from disk import Disk
from driver import Driver
from support import HAS_CONTAINERS
from workload import User


@dataclass
class Result:
    seed: str
    setting: plans.Setting
    injected: list
    harms: list
    counts: collections.Counter
    problems: list
    complaints: set


def leave_on(*signals):
    """Has the first of these signals unwind the stack, and ignores the rest, so that the clearing up is finished."""
    def leave(number, frame):
        for each in signals:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for each in signals:
        signal.signal(each, leave)


@contextlib.contextmanager
def scratch():
    """Not under /tmp, since a container has its own."""
    with tempfile.TemporaryDirectory(prefix="backtrail-faults-", dir="/var/tmp") as top:
        os.chmod(top, 0o755)
        yield Path(top)


class Programs:
    """The shipped programs, and a copy of them that finds the faulty service beside itself."""

    def __init__(self, build, top):
        self.shipped = build
        self.faulty = top
        self.steps = build / "tests/faults/libfault-steps.so"
        self.calls = re.findall(r"^REPORTED\((\w+)\)", Path(__file__).with_name("steps.cc").read_text(), re.M)
        for name in ("backtrail", "backtrail-main", "backtrail-tool"):
            shutil.copy(build / name, top)
        shutil.copy(build / "tests/faults/faulty-store", top / "backtrail-store")


@contextlib.contextmanager
def stage(programs, plan, calls=()):
    """Gives a User. It takes over this process's children, so it needs a process of its own: see `apart`."""
    processes.adopt_orphans()
    leave_on(signal.SIGINT, signal.SIGTERM)
    with scratch() as top:
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(top / "home"), "BACKTRAIL_STORE": str(top / "store"),
                       "LD_PRELOAD": str(programs.steps), "ASAN_OPTIONS": "verify_asan_link_order=0",
                       "FAULTS_DRIVER": str(top / "driver"), "FAULTS_CALLS": f",{','.join(calls)},"}
        driver = Driver(top / "driver", plan.choose, Disk(top / "store/db"), random.Random(plan.seed))
        folder = programs.faulty if plan.setting.family == "disk" else programs.shipped
        try:
            yield User(top, folder, environment, driver, plan.setting)
        finally:
            processes.kill_descendants()
        if driver.failure:
            raise driver.failure


def rehearse(programs, setting, is_quick):
    """Counts the steps of each phase."""
    with stage(programs, plans.rehearsal(setting), programs.calls if setting.family == "kills" else ()) as user:
        user.work(False, lambda: None)
        if not is_quick:
            user.driver.phase = "idle"
            Checker(user).await_ends()
        assert not user.problems, user.problems
        return setting, dict(user.driver.steps)


def play(programs, plan):
    with stage(programs, plan, {point.call for point in plan.faults}) as user:
        driver, checker = user.driver, Checker(user)

        def free_disk():
            if driver.disk.room is not None:
                driver.phase = None
                checker.check_full_disk()
                driver.disk.room = None

        user.work(plan.has_bystander, free_disk)
        if any(point.phase == "idle" for point in plan.faults):
            driver.phase = "idle"
            checker.await_ends()
            free_disk()
        driver.phase = "check" if plan.setting.family == "messages" else None
        checker.await_ends(but_for="service")
        if plan.setting.family == "disk":  # The worst one: nothing is left but what was synced.
            driver.cut_power(naming=0, tear_of=lambda name: "lost")
        checker.check_record()
        checker.check_leftovers()
        if HAS_CONTAINERS:
            checker.check_replays()
        return Result(plan.seed, plan.setting, driver.injected, driver.harms, checker.counts, user.problems,
                      user.complaints)


def _report(pipe, function, *arguments):
    pipe.send(function(*arguments))


def apart(tasks, jobs):
    """Runs each (function, arguments...) in a new process, and yields the results as they come."""
    context = multiprocessing.get_context("fork")
    waiting, running = collections.deque(tasks), {}
    try:
        while waiting or running:
            if waiting and len(running) < jobs:
                reader, writer = context.Pipe(duplex=False)
                with writer:
                    worker = context.Process(target=_report, args=(writer, *waiting.popleft()))
                    worker.start()
                running[reader] = worker
                continue
            with multiprocessing.connection.wait(running)[0] as reader:
                result = reader.recv()  # If the task has raised, so does this, below its traceback.
            running.pop(reader).join()
            yield result
    finally:
        for worker in running.values():
            worker.terminate()
            worker.join()


def play_all(programs, seeds, jobs, is_quick=False):
    """Yields the Result of each of the rounds that `plans.name_rounds` has named.

    Quick ones wait less: they lose fewer messages, and have no faults while the service leaves."""
    settings = {seed: plans.draw_setting(seed, seed.split("-")[0], HAS_CONTAINERS) for seed in seeds}
    rehearsed = {setting for setting in settings.values() if setting.family != "messages"}
    steps = dict(apart([(rehearse, programs, setting, is_quick) for setting in rehearsed], jobs))
    yield from apart([(play, programs, plans.draw_plan(seed, setting, steps.get(setting), is_quick))
                      for seed, setting in settings.items()], jobs)
