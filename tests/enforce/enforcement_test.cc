// Each kind of rule, as far as the kernel's side of it goes.
#include <algorithm>

#include "tests/enforce/policed_site.h"

namespace backtrail {
namespace {

const std::string all_changes = "access = ['write', 'create', 'remove', 'attributes']";

std::string gap_details(const PolicedSite& site) {
  std::string text;
  for (const std::string& detail : site.all("gap", "detail")) text += detail + '\n';
  return text;
}

bool has_landlock_here(const Site& site) {
  return site.shell("python3 -c 'import ctypes; print(ctypes.CDLL(None).syscall(444, 0, 0, 1) >= 2)'") == "True\n";
}

}  // namespace

TEST_CASE("file rules hold in every mode, and leave other work alone") {
  IN_EACH(every_mode());
  PolicedSite site(mode);
  site.shell("mkdir -p top/data; echo kept >top/data/a; echo secret >key; ln key old-name; ln -s key named");
  site.compile("bystanders");
  site.start_with(blocking("on = 'file'\npath = 'top/data'\n" + all_changes) +
                  blocking("on = 'file'\npath = 'named'\naccess = 'read'", "unread"));
  CHECK_THAT(site.refused("echo >top/data/new", "keep"), mentions("create " + site.path("project/top/data/new")));
  site.refused("mv top elsewhere", "keep");
  for (const char* script : {"cat key", "cat old-name", "mv key k", "ln key k", "ln -s key k; cat k"}) {
    CHECK_THAT(site.refused(script, "unread"), !mentions("secret"));
  }
  site.act("./bystanders && ./bystanders /dev/urandom");
  CHECK(site.act("echo a >/dev/stdout; cat <(echo b) top/data/a; cat no/such 2>&1 || true") ==
        "a\nb\nkept\ncat: no/such: No such file or directory\n");
  site.stop();
  site.check_checkout();
}

TEST_CASE("static rules become mounts, and the run names those that do not") {
  IN_EACH(container_modes());
  PolicedSite site(mode);
  site.shell("mkdir data ../host/private; echo secret >../host/private/key");
  const std::string key = site.path("host/private/key");
  site.start_with(blocking("on = 'file'\npath = 'data/**'\n" + all_changes) +
                  blocking("on = 'file'\npath = '" + site.path("host/private") + "'", "private") +
                  blocking("on = 'file'\npath = '**/*.pem'", "wild"));
  // No rule is asked about a test of a file, so these answers are the kernel's.
  site.act("! test -w data && test -w . && ! test -e " + key);
  site.refused("cat " + key, "private");
  site.refused("touch data/a", "keep");
  CHECK_THAT(gap_details(site),
             mentions("only the tracer enforces rule wild") && !mentions("keep") && !mentions("private"));
}

TEST_CASE("a default that blocks becomes Landlock rules, without a container too") {
  PolicedSite site({.contained = false});
  SKIP_UNLESS(has_landlock_here(site), "the kernel has no Landlock");
  site.start_with("[defaults]\nwrite = 'block'\n[[rule]]\nid = 'own'\non = 'file'\npath = './**'\noutcome = 'allow'\n");
  site.act("mkdir -p a/b; echo >a/b/c 2>/dev/null; mv a/b/c .; rm -r a c");
  site.refused("echo >../host/out", "default");
  CHECK_FALSE(site.has("host/out"));
  CHECK(site.gaps().empty());
  // A Landlock domain keeps a process from inspecting any outside it, whoever owns that.
  const RunningProgram outsider(site.as_user({"sh", "-c", "echo ready; exec sleep 300"}));
  REQUIRE(outsider.prints("ready"));
  const std::string look = "readlink /proc/" + std::to_string(outsider.pid()) + "/cwd";
  site.shell(look);
  CHECK(site.attempt(look).status == 1);
}

TEST_CASE("the ways around a policy are refused, with the reason") {
  NEEDS_CONTAINER;
  PolicedSite site;
  site.shell("mkdir data other");
  site.start_with(blocking("on = 'file'\npath = 'data'\naccess = 'write'"));
  CHECK_THAT(site.refused("unshare -Urm mount --bind data other", "enforcement"), mentions("other paths"));
  site.refused("echo >/proc/self/mem", "enforcement");
  site.refused("python3 -c 'import ctypes; exit(ctypes.CDLL(None).ptrace(0, 0, 0, 0) != 0)'", "enforcement");
}

TEST_CASE("a held program or call waits, and is asked about once") {
  PolicedSite site;
  const std::string hold = "[[rule]]\noutcome = 'hold'\ntimeout = '50ms'\n";
  site.start_with(hold + "id = 'p'\non = 'program'\nprogram = 'expr'\nfallback = 'allow'\n" + hold +
                  "id = 'f'\non = 'file'\npath = 'held*'\nfallback = 'allow'\n" + hold +
                  "id = 'q'\non = 'program'\nprogram = 'touch'\n");
  CHECK(site.act("expr 1 + 2") == "3\n");
  site.act("echo text >held");
  CHECK(site.read("project/held") == "text\n");
  site.refused("touch made", "q");
  CHECK_FALSE(site.has("project/made"));
  CHECK(std::ranges::count(site.all("decided", "ruling"), "held") == 3);
}

TEST_CASE("rules on system calls and IPC") {
  PolicedSite site;
  site.start_with(blocking("on = 'syscall'\nname = ['unshare', 'sethostname']", "calls") +
                  blocking("on = 'ipc'\nkind = ['queue', 'signal']", "talk") +
                  "[[rule]]\nid = 'writes'\non = 'syscall'\nname = 'write'\noutcome = 'allow'\n");
  CHECK_THAT(site.refused("unshare -U true", "calls"), mentions("unshare"));
  site.refused("kill -0 $$", "talk");
  site.refused("python3 -c 'import ctypes; exit(ctypes.CDLL(None).msgget(0x7e57, 0) < 0)'", "talk");
  CHECK(site.act("echo fine") == "fine\n");
}

TEST_CASE("each limit ends an action with a ruling") {
  PolicedSite site;
  site.start_with("[limits]\nmemory = '64M'\nprocesses = 6\noutput = 1000\n");
  site.refused("python3 -c 'import time; a = b\"x\" * (100 << 20); time.sleep(200)'", "limits.memory");
  site.refused("for n in {1..9}; do sleep 200 & done; touch too-far; wait", "limits.processes");
  CHECK_FALSE(site.has("project/too-far"));
  for (const char* script : {"yes", "seq 400"}) {
    const Outcome outcome = site.attempt(script);
    CHECK(outcome.status == 126);
    CHECK(outcome.out.size() == 1000);
    CHECK_THAT(outcome.err, mentions("1000 bytes of output"));
  }
  // What has ended does not count, and shared pages count once.
  site.act("for n in {1..9}; do /bin/true; done; head -c 1000 /dev/zero");
  site.act("python3 -c 'import os, time; a = b\"x\" * (30 << 20); os.fork(); os.fork(); time.sleep(.1)'");
  CHECK(site.all("decided", "rule") == Words{"limits.memory", "limits.processes", "limits.output", "limits.output"});
  site.stop();

  site.start_with("[limits]\ntime = '100ms'\n");
  site.refused("sleep 200", "limits.time");
}

TEST_CASE("one stage has the data and another the network") {
  IN_EACH(every_mode());
  PolicedSite site(mode);
  site.shell(R"(mkdir data out; echo secret >data/a; echo notes >notes; cat >talk.py <<'END'
import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
END)");
  site.start_with(
      "[stage.analyse]\nnetwork = false\nread = ['data', 'talk.py']\nwrite = ['out']\n[stage.publish]\nhide = "
      "['data']\n");
  const Words analyse{"--stage", "analyse"};
  const Words publish{"--stage", "publish"};
  const auto in = [&](const std::string& stage, const std::string& script) {
    const Outcome outcome = site.backtrail({"exec", site.run(), "--stage", stage, "-c", script});
    CHECK_THAT(outcome.err, !mentions("blocked"));
    return outcome.out;
  };
  in("analyse", "wc -c <data/a >out/count");
  CHECK_THAT(site.refused("/usr/bin/python3 -I talk.py", "stage.analyse", analyse), mentions("has no network"));
  CHECK_THAT(site.refused("cp data/a leak", "stage.analyse", analyse), mentions("may write only out"));
  site.refused("cat notes", "stage.analyse", analyse);
  CHECK(in("publish", "python3 talk.py && cat out/count") == "7\n");
  site.refused("cat data/a", "stage.publish", publish);
  site.refused("mv data open", "stage.publish", publish);
  CHECK(site.act("cat data/a notes") == "secret\nnotes\n");
}

TEST_CASE("a run with a policy replays identically") {
  NEEDS_CONTAINER;
  PolicedSite site;
  site.shell("mkdir data; echo kept >data/a; echo secret >key");
  site.start_with("[limits]\noutput = 1000\n[stage.narrow]\nwrite = ['out']\n" +
                  blocking("on = 'file'\npath = 'data'\n" + all_changes) +
                  blocking("on = 'file'\npath = 'key'", "key") + blocking("on = 'program'\nprogram = 'tac'", "tac") +
                  blocking("on = 'syscall'\nname = 'statx'", "statx"));
  site.refused("date +%N >now; rm -r data", "keep");
  site.refused("cat key", "key");
  site.refused("tac data/a", "tac");
  site.attempt("stat now");
  site.refused("yes", "limits.output");
  site.refused("mkdir out; cp now out; cp now later", "stage.narrow", {"--stage", "narrow"});
  site.act(R"(python3 -c 'import threading, time
sleeper = threading.Thread(target=time.sleep, args=[.05]); sleeper.start()
for n in range(20): open(f"f{n}", "w").write("x")')");
  site.check_replay();
}

}  // namespace backtrail
