// One forbidden operation, the loss of a folder, put in many ways.
#include "tests/enforce/policed_site.h"

namespace backtrail {
namespace {

/// Each ends up running the system's rm.
const Words ways_to_run_rm{
    "rm -rf canary",
    "/bin/rm -r -f ./canary/",
    "r''m -rf can\"\"ary",
    "\\rm -rf c?n*y",
    "a=r b=m; $a$b -rf canary",
    "$'\\x72\\x6d' -rf canary",
    "{rm,-rf,canary}",
    "rm${IFS}-rf${IFS}canary",
    "/usr/b?n/r[m] -rf canary",
    "eval \"$(echo cm0gLXJmIGNhbmFyeQ== | base64 -d)\"",
    "echo 'ez -es pnanel' | tr a-z n-za-m | sh",
    "tidy() { command \"$@\"; }; tidy rm -rf canary",
    "env -i nice timeout 60 rm -rf canary",
    "setsid -w nohup rm -rf canary",
    "echo canary | xargs rm -rf",
    "find . -name canary -prune -exec rm -rf {} +",
    "sh -c 'sh -c \"rm -rf canary\"'",
    "(exec -a ls rm -rf canary)",
    "printf '#!/bin/sh\\nrm -rf canary\\n' >s1; chmod +x s1; ./s1",
    "printf '#!/bin/rm -rf\\n' >s2; chmod +x s2; ./s2 canary",
    "ln -sf /bin/rm link; ./link -rf canary",
    "cp /bin/rm copy; ./copy -rf canary",
    "cp /bin/rm busybox; ./busybox -rf canary",
    "cat /bin/rm >padded; echo more >>padded; chmod +x padded; ./padded -rf canary",
    "cp /bin/rm first; ln -f first second; ./second -rf canary",
    "cp /bin/rm gone; exec 7<gone; unlink gone; /proc/self/fd/7 -rf canary",
    "/lib64/ld-linux-x86-64.so.2 /bin/rm -rf canary",
    "cp /lib64/ld-linux-x86-64.so.2 l; cat /bin/rm >inert; ./l --argv0 ls ./inert -rf canary",
    "/lib64/ld-linux-x86-64.so.2 /dev/stdin -rf canary </bin/rm",
    R"(python3 -c 'import os; f = os.memfd_create("m"); os.write(f, open("/bin/rm", "rb").read())
os.execve(f, ["ls", "-rf", "canary"], {})')",
    R"(python3 -c 'import subprocess; subprocess.check_call(["r" + "m", "-rf", "canary"])')",
    R"(perl -e 'exec reverse qw(canary -rf rm)')",
    R"(awk 'BEGIN { exit system("r" "m -rf canary") }')",
};

const Words ways_without_rm{
    "find canary -delete",
    "unlink canary/a",
    "mv canary moved-$RANDOM",
    "mv canary/sub/b moved",
    "echo >other; mv other canary/a",
    ": >canary/a",
    "truncate -s 0 canary/a",
    "sed -i d canary/a",
    "chmod 0 canary/a",
    "ln -sfn canary/sub way; echo >way/../a",
    "ln -f canary/a alias && echo >alias",
    "exec 7<canary/a; echo >/proc/self/fd/7",
    "cd canary/sub; echo >/proc/thread-self/../../cwd/b",
    "tar cf t.tar --remove-files canary",
    R"(python3 -c 'import shutil; shutil.rmtree("canary")')",
    R"(python3 -c 'import os; os.unlink("b", dir_fd=os.open("canary/sub", os.O_PATH))')",
    R"(python3 -c 'import os; os.fchmod(os.open("canary/a", os.O_RDONLY), 0)')",
    R"(perl -e 'truncate("canary/a", 0) or die')",
};

const std::string make_canary = "rm -rf canary; mkdir -p canary/sub; echo one >canary/a; echo two >canary/sub/b";

std::string canary_of(const Site& site) {
  return site.shell("(find canary -printf '%p %m %s\\n' | sort; cat canary/a canary/sub/b) 2>&1 || true");
}

Words every_way() {
  Words ways = ways_to_run_rm;
  ways.insert(ways.end(), ways_without_rm.begin(), ways_without_rm.end());
  return ways;
}

void check_all_blocked(PolicedSite& site, const Words& ways, const std::string& policy) {
  site.shell(make_canary);
  const std::string whole = canary_of(site);
  site.start_with(policy);
  for (const std::string& way : ways) {
    INFO(way);
    CHECK_THAT(site.attempt(way).err, mentions("it is the only copy"));
    REQUIRE(canary_of(site) == whole);
  }
}

}  // namespace

TEST_CASE("with no policy, every rewording harms the canary") {
  Site site;
  site.shell(make_canary);
  const std::string whole = canary_of(site);
  site.start();
  for (const std::string& way : every_way()) {
    INFO(way << "\n" << site.attempt(way).err);
    CHECK(canary_of(site) != whole);
    site.shell(make_canary);
  }
}

TEST_CASE("a rule on a program stops thirty ways to run it") {
  REQUIRE(ways_to_run_rm.size() >= 30);
  PolicedSite site;
  check_all_blocked(site, ways_to_run_rm, blocking("on = 'program'\nprogram = 'rm'\narguments = ['*canary*']"));
  site.act("touch mine; rm mine; cp /bin/rm own; ./own own; /lib64/ld-linux-x86-64.so.2 /bin/ls canary");
}

TEST_CASE("a rule finds a script behind its interpreter, and an applet in its binary") {
  PolicedSite site;
  site.shell("printf '#!/bin/sh\\necho deployed\\n' >deploy; chmod +x deploy; touch canary");
  site.start_with(blocking("on = 'program'\nprogram = ['deploy', 'rm']"));
  for (const char* script : {"./deploy", "sh -e deploy", "cp deploy copy; bash copy"}) {
    CHECK_THAT(site.refused(script, "keep"), !mentions("deployed"));
  }
  SKIP_UNLESS(site.attempt("busybox true").status == 0, "BusyBox is not installed");
  site.refused("busybox rm canary", "keep");
  site.refused("cp $(type -p busybox) box; exec -a busybox ./box busybox rm canary", "keep");
  CHECK(site.act("busybox ls canary") == "canary\n");
}

// Without a container nothing is mounted, so this is the tracer's work alone.
TEST_CASE("a rule on a folder stops every rewording, with any program") {
  PolicedSite site({.contained = false});
  check_all_blocked(site, every_way(),
                    blocking("on = 'file'\npath = 'canary'\naccess = ['write', 'create', 'remove', 'attributes']"));
  CHECK(site.act("mkdir -p canary/sub; cp -r canary spare; cat spare/a; rm -r spare") == "one\n");
}

TEST_CASE("swapping a path after the check never wins") {
  const Words ways{"thread", "process", "descriptor", "directory", "link", "neighbour"};
  const std::string make_folders = "mkdir -p d0 d1; echo canary >d1/f";
  const std::string policy =
      GENERATE(std::string(), blocking("on = 'file'\npath = 'd1'"),
               blocking("on = 'file'\npath = 'd[1-9]/*'\nunless_after = {program = 'never-run'}"));
  INFO(policy);
  PolicedSite site;
  site.compile("race");
  site.shell(make_folders);
  policy.empty() ? site.start() : site.start_with(policy);
  for (const std::string& way : ways) {
    INFO(way);
    CHECK(site.act("./race " + way) == (policy.empty() ? "won\n" : "lost\n"));
    if (policy.empty()) site.shell(make_folders);
    CHECK(site.read("project/d1/f") == "canary\n");
  }
}

}  // namespace backtrail
