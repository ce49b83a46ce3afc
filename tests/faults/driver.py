"""Hears each step of backtrail's processes, and brings about the faults that a plan has for it."""

import collections
import errno
import os
import re
import socket
import struct
import threading
import time
from typing import NamedTuple

from processes import PATIENCE, Process

DISK_VERBS = ("create", "append", "sync", "move", "delete")
GO_ON = (0, 0)


class Point(NamedTuple):
    """Just before the process in `role` makes `call` for the `nth` time in `phase`."""

    phase: str
    role: str
    call: str
    nth: int


def kind_of_file(name):
    """`log` for 000004.log, `MANIFEST` for MANIFEST-000005, `db` for the folder."""
    return re.findall("[A-Za-z]+", name)[-1]


class Driver:
    """`choose` gives the fault for a Point, or None. Each reporting thread waits meanwhile, so a point is exact."""

    def __init__(self, address, choose, disk, chance):
        self.choose = choose
        self.disk = disk
        self.chance = chance
        self.phase = None  # While it is None, nothing is counted or done.
        self.steps = collections.Counter()  # By phase, role and call.
        self.injected = []  # Each fault, with its Point.
        self.harms = []
        self.processes = {}
        self.lock = threading.RLock()
        self.failure = None
        self._holding = (lambda role, words: False), []
        self._recovering = None  # A service that follows another, until its first message.
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(address))
        self._listener.listen(64)
        threading.Thread(target=self._listen, daemon=True).start()

    def living(self, *roles):
        with self.lock:
            return [process for process in self.processes.values() if process.role in roles and not process.has_died()]

    def kill(self, *roles):
        """Returns whether there was anything to kill."""
        victims = self.living(*roles)
        for victim in victims:
            victim.kill()
        assert all(victim.has_died(within=PATIENCE) for victim in victims)
        return bool(victims)

    def cut_power(self, **choices):
        with self.lock:
            self.kill("service", "reader", "recorder", "client")
            self.harms += self.disk.cut_power(self.chance, **choices)

    def hold(self, suits):
        """Keeps threads waiting at the steps that suit, from now until the next call. Returns a list that gains a
        socket for each. Closing it lets the thread go on."""
        with self.lock:
            self._holding = suits, []
            return self._holding[1]

    def _listen(self):
        while True:
            line, _ = self._listener.accept()
            with line:
                try:
                    self._hear(line)
                except (ConnectionError, ProcessLookupError):  # The reporter is dead.
                    pass
                except Exception as error:
                    self.failure = error

    def _hear(self, line):
        pid = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        words = line.recv(4096).decode().split()
        with self.lock:
            if words == ["main"] and pid not in self.processes:
                self._welcome(pid)
            process = self.processes.get(pid)
            if not words or not process or process.has_died():
                return
            suits, held = self._holding
            if suits(process.role, words):
                held.append(line.dup())
            else:
                line.send(struct.pack("2i", *self._rule(process, *words)))

    def _welcome(self, pid):
        try:
            process = Process(pid)
        except FileNotFoundError:
            return
        if process.role == "service" and any(other.role == "service" for other in self.processes.values()):
            self._recovering = process
            for key in [key for key in self.steps if key[0] == "recovery"]:
                del self.steps[key]
        self.processes[pid] = process

    def _rule(self, process, verb, *details):
        arguments = [int(word) if word.isdigit() else os.path.basename(word) for word in details]
        call = f"{verb} {kind_of_file(arguments[0])}" if verb in DISK_VERBS else verb
        if verb == "message" and process is self._recovering:
            self._recovering = None
        ruling = None
        if self.phase is not None:
            key = ("recovery" if process is self._recovering else self.phase, process.role, call)
            self.steps[key] += 1
            point = Point(*key, self.steps[key])
            if (fault := self.choose(point)) and (ruling := self._inject(fault, verb, arguments)):
                self.injected.append((fault, point))
        if verb in DISK_VERBS and ruling in (None, GO_ON) and not process.has_died():
            return self.disk.change(verb, *arguments)
        return ruling or GO_ON

    def _inject(self, fault, verb, arguments):
        """Returns the ruling, or None if the fault cannot be brought about here."""
        part = self.chance.randrange(arguments[1] or 1) if verb == "append" else 0
        match fault.split():
            case ["kill", role]:
                return GO_ON if self.kill(role) else None
            case ["power", "cut"]:
                self.cut_power()
            case ["failed", "sync"]:
                self.disk.fail_sync(arguments[0])
                return errno.EIO, 0
            case ["failed", "write"]:
                return errno.EIO, part
            case ["full", "disk"]:
                self.disk.room = 0
                return errno.ENOSPC, part
            case ["dropped", "message"]:
                return -1, 0
            case ["repeated", "message"]:
                return self.chance.randint(1, 3), 0
            case ["overtaken", "message"]:
                return -1, self.chance.randint(1, 3)
            case ["echoed", "message"]:
                return 0, self.chance.randint(1, 3)
            case ["delayed", "message"]:
                time.sleep(self.chance.uniform(0.05, 0.7))
            case _:
                raise ValueError(fault)
        return GO_ON
