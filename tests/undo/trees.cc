#include "tests/undo/trees.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"

namespace backtrail {
namespace {

void add_to_inventory(const std::string& top, const std::string& name, std::map<ino_t, std::string>& first_names,
                      std::string& lines) {
  const std::string path = top + '/' + name;
  struct stat status{};
  must([&] { return ::lstat(path.c_str(), &status); }, "look at {}", path);
  std::string content = read_link(AT_FDCWD, path).value_or("");
  if (S_ISREG(status.st_mode)) content = sha256(read_file(path)).hex().substr(0, 16);
  lines += fmt::format("{} {:o} {}:{} {}.{:09} {} links, as {}: {}\n", name, status.st_mode, status.st_uid,
                       status.st_gid, status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_nlink,
                       first_names.try_emplace(status.st_ino, name).first->second, content);
  if (!S_ISDIR(status.st_mode)) return;
  std::vector<std::string> entries = list_directory(open_file(path, O_RDONLY | O_DIRECTORY).get());
  std::ranges::sort(entries);
  for (const std::string& entry : entries) add_to_inventory(top, fmt::format("{}/{}", name, entry), first_names, lines);
}

}  // namespace

std::string inventory_of(const std::string& folder) {
  std::map<ino_t, std::string> first_names;
  std::string lines;
  add_to_inventory(folder, ".", first_names, lines);
  return lines;
}

const char* const varied_tree = R"(
  mkdir -p d/e d/f g empty locked
  for name in a b 'c c' d/a d/e/a d/e/b d/f/a g/a locked/a; do echo "this is $name" > "$name"; done
  seq 20000 > g/b; : > d/b; ln a d/hard; ln a g/hard; ln -s a link; ln -s d/e folder-link; ln -s nowhere d/dangling
  mkfifo pipe; chmod 444 b; chmod 755 g/a; chmod 555 locked; chmod 700 d/f; touch -d 2001-02-03 a d/e g/b)";

std::string random_changes(std::mt19937& random) {
  // No link that these make leads out of the tree, and nothing opens the FIFO.
  constexpr std::array paths{"a",   "b",      "'c c'", "d",      "d/a",      "d/b",           "d/e",   "d/e/a",
                             "d/f", "d/hard", "g",     "g/a",    "g/b",      "g/hard",        "link",  "folder-link",
                             "new", "new/a",  "empty", "locked", "locked/a", "folder-link/b", "d/new", "d/dangling"};
  constexpr std::array changes{"echo {2} > {0}",
                               "echo {2} >> {0}",
                               "echo {2} 1<> {0}",
                               ": > {0}",
                               "rm -rf {0}",
                               "mv {0} {1}",
                               "mv -fT {0} {1}",
                               "mv {0} aside; mv {1} {0}; mv aside {1}",
                               "mv {0} aside; mkdir {0}; mv aside {0}/inner",
                               "ln -f {0} {1}",
                               "ln -sfn x{2} {0}",
                               "rm -rf {0}; mkdir {0}; echo {2} > {0}/a",
                               "rm -rf {0}; echo {2} > {0}",
                               "cp -a {0} {1}",
                               "chmod 5{3}{3} {0}",
                               "chmod 7{3}0 {0}",
                               "touch -hd @{2} {0}",
                               "rm pipe"};
  std::string script = "exec 2> /dev/null";
  for (auto count = 1 + random() % 4; count > 0; --count) {
    const char* change = changes.at(random() % changes.size());
    const char* first = paths.at(random() % paths.size());
    const char* second = paths.at(random() % paths.size());
    const auto number = random() % 100'000;
    script += "; " + fmt::format(fmt::runtime(change), first, second, number, number % 8);
  }
  return script;
}

}  // namespace backtrail
