"""Which faults a round gets, and where. A seed decides, among the steps that a rehearsal has counted."""

import random
from dataclasses import dataclass, field

from driver import DISK_VERBS, Point

FAMILIES = ("kills", "disk", "messages")
MESSAGE_FAULTS = [f"{fate} message" for fate in ("dropped", "repeated", "delayed", "overtaken", "echoed")]
# Each with the steps that it can meet. Most is at stake just before a sync, so most power cuts come there.
DISK_FAULTS = [*[("power cut", ["sync"])] * 3, ("power cut", [*DISK_VERBS, "message"]), ("failed sync", ["sync"]),
               ("full disk", ["append", "create"]), ("failed write", ["append", "create", "move", "delete"]),
               ("kill service", DISK_VERBS)]
ROLES = ("client", "recorder", "service")


@dataclass(frozen=True)
class Setting:
    family: str
    is_script: bool = False  # One `record --script`, instead of `start`, `exec` and `stop`.
    is_contained: bool = True
    is_heavy: bool = False  # It writes enough for RocksDB to change logs and flush in the background.


@dataclass
class Plan:
    seed: str
    setting: Setting
    faults: dict = field(default_factory=dict)  # By Point.
    has_bystander: bool = False  # Another run shares the service meanwhile.
    message_fault_rate: float = 0

    def choose(self, point):
        if self.message_fault_rate and point.call == "message":
            chance = random.Random(f"{self.seed} {point}")
            return chance.choice(MESSAGE_FAULTS) if chance.random() < self.message_fault_rate else None
        return self.faults.pop(point, None)


def name_rounds(seed, count):
    """A round's name is its seed."""
    cycle = ("kills", "disk", "messages", "kills", "kills", "disk", "kills", "kills", "disk", "kills")
    return [f"{cycle[number % len(cycle)]}-{seed}-{number}" for number in range(count)]


def rehearsal(setting):
    """Its one fault shows the steps of a recovery."""
    call = "sync log" if setting.family == "disk" else "message"
    point = Point("record", "service", call, 8) if setting.is_script else Point("action 4", "service", call, 1)
    return Plan("rehearsal", setting, {point: "kill service"})


def draw_setting(seed, family, has_containers):
    chance = random.Random(f"{seed} setting")
    return Setting(family, is_script=chance.random() < 0.15,
                   is_contained=has_containers and (family != "kills" or chance.random() < 0.7),
                   is_heavy=family == "disk" and chance.random() < 0.3)


def draw_point(chance, steps, suits):
    """A phase, then a call, then one of its turns: so a single fsync is as likely as all of a hundred ptraces."""
    keys = sorted(key for key in steps if suits(*key))
    phase = chance.choice(sorted({key[0] for key in keys}))
    key = chance.choice([key for key in keys if key[0] == phase])
    return Point(*key, 1 + int(chance.random() * steps[key]))


def draw_kill(chance, steps):
    """A process is killed at a step of its own, or at another's, as when the service is about to acknowledge."""
    victim = chance.choice(ROLES)
    watched = ROLES if chance.random() < 0.3 else [victim]
    return draw_point(chance, steps, lambda phase, role, call: role in watched and
                      (phase != "idle" or victim == "service")), f"kill {victim}"


def draw_disk_fault(chance, steps):
    fault, verbs = chance.choice(DISK_FAULTS)
    return draw_point(chance, steps, lambda phase, role, call: call.split()[0] in verbs), fault


def draw_plan(seed, setting, steps, is_quick):
    chance = random.Random(f"{seed} plan")
    plan = Plan(seed, setting, has_bystander=setting.family != "kills" and chance.random() < 0.4)
    if setting.family == "kills":
        plan.faults = dict(draw_kill(chance, steps) for _ in range(7))
    elif setting.family == "disk":
        plan.faults = dict(draw_disk_fault(chance, steps) for _ in range(6))
    else:
        plan.message_fault_rate = 0.06 if is_quick else 0.2
    return plan
