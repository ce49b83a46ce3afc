// What is recorded of real programs, and that they behave as they would unrecorded.
#include <fmt/core.h>

#include "base/text.h"
#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

std::string python(const std::string& program) {
  return shell_join({"python3", "-c", "import mmap, os, signal, socket, sys, threading\n" + program});
}

/// Its steps are actions, in a folder of its own. They carry `secret` to `leak`, and `public` alone to `clean`.
struct Route {
  std::string name;
  Words steps;
};

/// A server, whose socket is `s`, keeps one message in `leak`. A later action sends it `data`.
Route over_socket(const std::string& name, const std::string& listen, const std::string& accept,
                  const std::string& send) {
  const std::string server = listen + "\nopen('ready', 'w').close()\n" + accept +
                             "\nwith open('leak', 'wb') as file: file.write(s.recv(99))\nos.mkdir('done')";
  return {name,
          {python(server) + " & " + await_file("ready"),
           python("data = open('secret', 'rb').read()\n" + send) + "; " + await_file("done"), "cat public > clean"}};
}

std::vector<Route> routes() {
  const std::string publish_port = "\nwith open('port', 'w') as file: file.write(str(s.getsockname()[1]))";
  const std::string address = "('127.0.0.1', int(open('port').read()))";
  return {
      {"copy", {"cp secret middle; cp public clean", "cat < middle > leak"}},
      {"too-early", {"cp public middle; cp middle clean", "cat secret >> middle", "cp middle leak"}},
      {"overwritten", {"cp secret middle; cp middle leak", "cat public > middle", "cp middle clean"}},
      {"rename", {"mkdir a; cp secret a/one; cp public a/two", "mv a b", "mv b/one leak; mv b/two clean"}},
      {"hard-link", {"touch middle; ln middle other", "cat secret >> middle", "cp other leak; cp public clean"}},
      {"symlink", {"ln -s secret link", "cp link leak", "ln -sf public link; cp link clean"}},
      {"outside", {"cp secret ~/aside", "cp ~/aside leak; cp public clean"}},
      {"pipelines", {"cat secret | rev | base64 > leak; cat public | rev | base64 > clean"}},
      {"side-by-side", {"cat secret | rev > leak & cat public | rev > clean; wait"}},
      {"argument", {"cp public clean; /bin/echo \"$(cat secret)\" > leak"}},
      {"command-line",
       {"sh -c 'mkdir ready; sleep 600; :' \"$(cat secret)\" & echo $! > pid; " + await_file("ready"),
        "cat /proc/$(cat pid)/cmdline /proc/$(cat pid)/environ > leak; cp public clean"}},
      {"deleted", {"cp secret middle; cp public clean; exec 3< middle; rm middle; cat <&3 > leak"}},
      {"fifo",
       {"mkfifo fifo; { cat fifo > leak; mkdir done; } &", "cat secret > fifo; " + await_file("done"),
        "cat fifo > clean & cat public > fifo; wait"}},
      {"background",
       {"{ " + await_file("go") + "; cp middle leak; mkdir done; } &", "cp secret middle; cp public clean",
        "mkdir go; " + await_file("done")}},
      {"tail",
       {"touch log leak; tail -f log > leak &", "cat secret >> log; until [ -s leak ]; do sleep 0.02; done",
        "cp public clean"}},
      {"thread", {python(R"(
data = []
reader = threading.Thread(target=lambda: data.append(open('secret').read()))
with open('clean', 'w') as file: file.write(open('public').read())
reader.start(); reader.join()
with open('leak', 'w') as file: file.write(data[0]))")}},
      {"mapped-file", {"cp public clean; truncate -s 7 leak", python(R"(
with open('leak', 'r+b') as file: memory = mmap.mmap(file.fileno(), 7)
memory[:] = open('secret', 'rb').read())")}},
      {"shared-memory", {"cp public clean", python(R"(
memory = mmap.mmap(-1, 7)
if os.fork() == 0:
    memory[:] = open('secret', 'rb').read()
    os._exit(0)
os.wait()
with open('leak', 'wb') as file: file.write(memory))")}},
      over_socket("unix", "s = socket.create_server('socket', family=socket.AF_UNIX)", "s = s.accept()[0]",
                  "s = socket.socket(socket.AF_UNIX); s.connect('socket'); s.send(data)"),
      over_socket("tcp", "s = socket.create_server(('127.0.0.1', 0))" + publish_port, "s = s.accept()[0]",
                  "socket.create_connection(" + address + ").send(data)"),
      over_socket("udp", "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('127.0.0.1', 0))" + publish_port, "",
                  "socket.socket(type=socket.SOCK_DGRAM).sendto(data, " + address + ")"),
      {"passed-descriptor", {"cp public clean", python(R"(
ours, theirs = socket.socketpair()
if os.fork() == 0:
    os.write(socket.recv_fds(theirs, 1, 1)[1][0], open('secret', 'rb').read())
    os._exit(0)
socket.send_fds(ours, [b'x'], [os.open('leak', os.O_WRONLY | os.O_CREAT, 0o644)])
os.wait())")}},
  };
}

TEST_CASE("data is followed along every route, and its neighbours stay clean") {
  IN_EACH(every_mode());
  Site site(mode);
  std::string names;
  for (const Route& route : routes()) names += ' ' + route.name;
  site.shell("for name in" + names + "; do mkdir $name; echo secret > $name/secret; echo public > $name/public; done");
  site.start();
  for (const Route& route : routes()) {
    for (const std::string& step : route.steps) site.act(fmt::format("cd {}\n{}", route.name, step));
  }
  site.stop();
  for (const Route& route : routes()) {
    INFO(route.name);
    CHECK(site.flow(route.name + "/secret", route.name + "/leak") == "possible");
    CHECK(site.flow(route.name + "/secret", route.name + "/clean") == "none");
  }
  CHECK(site.gaps().empty());
  site.check_checkout();
}

TEST_CASE("each action is given its own changes") {
  IN_EACH(every_mode());
  const std::vector<std::pair<std::string, WordSet>> steps{
      {"echo one > a; mkdir d", {"created a", "created d"}},
      {"cat a; ls d; : >> a", {}},
      {"echo two >> a", {"modified a"}},
      {"mv a d/b", {"renamed d/b"}},
      {"ln d/b hard; ln -s d/b soft", {"created hard", "created soft"}},
      {"chmod 700 soft", {"attributes d/b", "attributes hard"}},
      {"truncate -s 2 hard", {"modified d/b", "modified hard"}},
      {"sed -i s/o/0/ hard", {"modified hard"}},
      {"touch -d 2001-01-01 hard", {"touched hard"}},
      {"echo x > brief; rm brief; mkdir d; rm missing; true", {}},
      {"echo x > $'odd\\n name'; chmod 400 odd*", {"created odd\n name"}},
      {"rm -r d", {"deleted d", "deleted d/b"}},
  };
  Site site(mode);
  site.start();
  for (const auto& [script, changes] : steps) site.act(script);
  site.stop();
  const json log = site.log();
  for (size_t index = 0; index < steps.size(); ++index) {
    INFO(steps[index].first);
    CHECK(summary_of(log[index]["changes"]) == steps[index].second);
  }
  site.check_checkout();
}

TEST_CASE("processes are recorded with their arguments, parents and statuses") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("mkdir sub; echo text > sub/input");
  site.start();
  site.act("cd sub; sh -c 'cat input; exit 7' 'two words' ''; true");
  const json action = site.show(1);
  std::vector<json> started, executed, statuses;
  for (const json& event : site.ask({"events", site.run()})) {
    if (event["type"] == "process_started") started.push_back(event["parent"]);
    if (event["type"] == "executed") executed.push_back(event);
    if (event["type"] == "process_exited") statuses.push_back(event["exit_code"]);
  }
  REQUIRE(executed.size() == 3);
  CHECK(executed[1]["argv"] == json{"sh", "-c", "cat input; exit 7", "two words", ""});
  CHECK(executed[2]["program"] == real_path("/bin/cat"));
  CHECK(executed[2]["directory"] == site.path("project/sub"));
  CHECK(json(started) == json{0, 1, 2});
  CHECK(json(statuses) == json{0, 7, 0});
  CHECK_THAT(action["reads"].dump(), mentions("sub/input"));
}

TEST_CASE("content is kept from before and after, inside the workspace and out") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell(
      "for top in . ../host; do for name in appended emptied removed replaced; do echo old-$name > $top/$name; done; "
      "done");
  site.start();
  site.act(R"(for top in "$PWD" ../host; do cd "$top"
                echo new >> appended; : > emptied; rm removed; echo fresh > next; mv next replaced
              done)");
  site.stop();
  for (const Words& words : {Words{"diff", site.run(), "1"}, Words{"diff", site.run(), "1", "--system"}}) {
    const Outcome patch = site.backtrail(words);
    CHECK(patch.status == 0);
    CHECK_THAT(patch.out, mentions("\n old-appended\n+new\n") && mentions("\n-old-emptied\n") &&
                              mentions("\n-old-removed\n") && mentions("\n-old-replaced\n+fresh\n"));
  }
}

TEST_CASE("edits from outside belong to no action") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("echo old | tee modified deleted renamed");
  site.start();
  site.act("cat modified");
  site.shell("echo new > modified; rm deleted; mv renamed moved; mkdir new; echo new > new/file");
  CHECK(site.act("cat modified new/file | tee seen") == "new\nnew\n");
  site.shell("echo late > modified");
  site.stop();

  const json log = site.log();
  CHECK(log[0]["changes"].empty());
  CHECK(summary_of(log[1]["changes"]) == WordSet{"created seen"});
  CHECK(summary_of(log[1]["outside_before"]["changes"]) ==
        WordSet{"modified modified", "deleted deleted", "renamed moved", "created new", "created new/file"});
  CHECK(summary_of(log[1]["outside_after"]["changes"]) == WordSet{"modified modified"});
  site.check_checkout();
  for (const auto& [state, text] : {std::pair{"1", "old\n"}, std::pair{"2", "new\n"}}) {
    site.backtrail({"checkout", site.run(), site.path(state), "--at", state});
    CHECK(site.read(std::string(state) + "/modified") == text);
  }
}

TEST_CASE("ordinary work leaves no gap, and is never taken for an outside edit") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell(R"(echo 'int main() { return 0; }' > main.cc; echo 'answer = 42' > module.py
                printf 'main: main.o\n\tg++ -o $@ $<\n' > Makefile
                git config --global user.name Test; git config --global user.email test@example.com)");
  site.start();
  for (const char* script : {
           "git init -q && git add . && git commit -qm first",
           "make -j2 && ./main",
           "python3 -c 'import module, multiprocessing as m; assert m.Pool(2).map(abs, [-module.answer]) == [42]'",
           "sqlite3 data.db 'pragma journal_mode=wal; create table t(x); insert into t values (1)'",
           "git checkout -qb topic && echo more >> module.py && git commit -qam second",
           "git checkout -q - && git gc -q",
           "tar czf all.tgz *.* && mkdir out && tar xf all.tgz -C out && cp -a out again && install -m 644 main.cc out",
           "find . -name '*.py' | sort | xargs grep -c answer | tee counts; diff <(ls out) <(ls again); cat <<< text",
       }) {
    site.act(script);
  }
  site.stop();
  CHECK(site.gaps().empty());
  const json log = site.log();
  for (const json& action : log) CHECK(summary_of(action["outside_before"]["changes"]).empty());
  CHECK(summary_of(log.back()["outside_after"]["changes"]).empty());
  site.check_checkout();
}

TEST_CASE("signals interrupt only the calls that really wait") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("mkfifo fifo");
  site.start();
  // Through ctypes, because Python itself would hide an EINTR by trying again.
  CHECK(site.act(python(R"(
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
calls = lambda: [libc.mkdir(b'd', 0o755), libc.close(libc.open(b'd', 0)), libc.rmdir(b'd')]
print(sum(calls().count(-1) for _ in range(1000)), 'failed')
print(libc.open(b'fifo', 0), errno.errorcode[ctypes.get_errno()])
signal.setitimer(signal.ITIMER_REAL, 0))")) == "0 failed\n-1 EINTR\n");
  CHECK(site.attempt("kill -TERM $$").status == 143);
  CHECK(site.act("sleep 600 & kill -STOP $!; until grep -q 'State:.[Tt]' /proc/$!/status; do sleep 0.02; done;"
                 "kill -TERM $!; kill -CONT $!; wait $!; echo $?") == "143\n");
}

TEST_CASE("a call that could wait is interrupted only when it does, and its signal is kept whole") {
  Site site;
  site.shell(R"(cc -x c -o calls - <<'END'
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
static volatile int forged;
static void handle(int number, siginfo_t* info, void* context) { forged += info->si_code != SI_KERNEL; }
int main() {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = handle, .sa_flags = SA_SIGINFO}, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
  int ends[2], failed = 0;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1};
  for (int round = 0; round < 30; ++round) {
    for (int i = 0; i < 50; ++i) failed += sendmsg(ends[0], &message, 0) != 1;
    for (int i = 0; i < 50; ++i) failed += recvmsg(ends[1], &message, 0) != 1;
    for (int i = 0; i < 50; ++i) failed += wait(0) < 0 && errno == EINTR;
  }
  int interrupted = recvmsg(ends[1], &message, 0) < 0 && errno == EINTR;
  printf("%d failed, %d interrupted, %d forged", failed, interrupted, forged);
}
END)");
  site.start();
  CHECK(site.act("./calls") == "0 failed, 1 interrupted, 0 forged");
}

TEST_CASE("an ignored signal cuts no transfer short") {
  Site site;
  site.start();
  // The peer sends SIGCHLD before each piece that it takes or gives, so some come in the middle of the call.
  CHECK(site.act(python(R"(
data = os.urandom(1_000_000)
def with_peer(peer, call):
    if os.fork() == 0: os._exit(not peer(lambda: os.kill(os.getppid(), signal.SIGCHLD)))
    print(call(), os.wait()[1])
def reader(fd):
    def take(nudge, got=b''):
        while len(got) < len(data): got += os.read(fd, 50_000); nudge()
        return got == data
    return take
ours, theirs = socket.socketpair()
out, into = os.pipe()
with_peer(reader(out), lambda: os.write(into, data))
with_peer(reader(out), lambda: os.writev(into, [data[:9], data[9:-9], data[-9:]]))
with_peer(reader(theirs.fileno()), lambda: ours.send(data))
with_peer(reader(theirs.fileno()), lambda: ours.sendmsg([data[:500_000], data[500_000:]]))
with_peer(lambda nudge: [(theirs.sendall(data[:50_000]), nudge()) for _ in range(20)],
          lambda: len(ours.recv(len(data), socket.MSG_WAITALL))))")) ==
        "1000000 0\n1000000 0\n1000000 0\n1000000 0\n1000000 0\n");
}

TEST_CASE("a program that shares a core with the recorder keeps its own cores") {
  IN_EACH(every_mode());
  Site site(mode);
  site.start();
  const std::string program = python(R"(
import time
def stop_often():
    for _ in range(10): os.mkdir('folder'); os.rmdir('folder')
def shown(status): return [line for line in status if line.startswith('Cpus_allowed')]
def own_cores(): return shown(open('/proc/thread-self/status'))
cores, listed = os.sched_getaffinity(0), own_cores()
for _ in range(20):
    stop_often()
    assert os.sched_getaffinity(0) == cores
    stop_often()
    if os.fork() == 0: os._exit(own_cores() != listed)
    assert os.wait()[1] == 0
    stop_often()
    seen = []
    thread = threading.Thread(target=lambda: seen.extend(own_cores()))
    thread.start(); thread.join()
    assert seen == listed
stop_often()
while own_cores() != listed: time.sleep(0.01)
for core in cores:
    os.sched_setaffinity(0, cores)
    stop_often()
    os.sched_setaffinity(0, {core})
    stop_often()
    assert os.sched_getaffinity(0) == {core}
print('kept')
)");
  CHECK(site.act(program) == "kept\n");
}

TEST_CASE("a write lease is not broken") {
  Site site;
  site.start();
  CHECK(site.act(python(R"(
import fcntl
file = os.open('leased', os.O_RDWR | os.O_CREAT, 0o644)
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
os.write(file, b'text')
os.rename('leased', 'moved')
print(fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_WRLCK))")) == "True\n");
  site.stop();
  site.check_checkout();
}

TEST_CASE("debuggers work, and leave a gap") {
  IN_EACH(every_mode());
  Site site(mode);
  site.shell("echo text > in");
  site.start();
  CHECK_THAT(site.act("strace -f -e trace=openat cp in traced 2>&1"), mentions("\"traced\", O_WRONLY"));
  CHECK_THAT(site.act("gdb -q -batch -ex run --args cp in debugged"), mentions("exited normally"));
  site.stop();
  const json log = site.log();
  CHECK(summary_of(log[0]["changes"]).contains("created traced"));
  CHECK(summary_of(log[1]["changes"]).contains("created debugged"));
  for (const json& action : log) CHECK_THAT(action["gaps"].dump(), mentions("\"debugger\""));
  CHECK(site.flow("in", "traced") == "possible");
  site.check_checkout();
}

}  // namespace
}  // namespace backtrail
