#include "recorder/container/landlock.h"

#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"

namespace backtrail::recorder {
namespace {

// These are newer than Debian 12's headers.
constexpr uint64_t truncate_right = uint64_t{1} << 14;    // From version 3.
constexpr uint64_t connect_tcp_right = uint64_t{1} << 1;  // From version 4.
struct HandledRights {
  uint64_t files = 0;
  uint64_t network = 0;
};

constexpr uint64_t creation_rights = LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR |
                                     LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
                                     LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK |
                                     LANDLOCK_ACCESS_FS_MAKE_SYM;
constexpr uint64_t rights_of_a_file = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_right;

long landlock_version() { return ::syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION); }

void grant(const Fd& ruleset, std::string tree, uint64_t rights) {
  Fd place = try_open_at(AT_FDCWD, tree, O_PATH);
  while (!place) {
    tree = std::string(parent_path(tree));
    if (tree.size() <= 1) return;
    place = try_open_at(AT_FDCWD, tree, O_PATH);
  }
  const landlock_path_beneath_attr rule{is_directory(tree) ? rights : rights & rights_of_a_file, place.get()};
  if (rule.allowed_access == 0) return;
  must([&] { return ::syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0); },
       "grant rights to {}", tree);
}

}  // namespace

bool has_landlock() { return landlock_version() >= 2; }

void confine(const Confinement& confinement) {
  if ((!confinement.limits_files() && confinement.connects) || !has_landlock()) return;
  const long version = landlock_version();
  // Any ruleset about files forbids moving one to another folder, unless it grants that.
  const Confinement::Trees moves =
      confinement.limits_files() ? Confinement::Trees(std::in_place, 1, "/") : std::nullopt;
  const auto classes = std::to_array<std::pair<const Confinement::Trees*, uint64_t>>(
      {{&confinement.read, LANDLOCK_ACCESS_FS_READ_FILE},
       {&confinement.write, LANDLOCK_ACCESS_FS_WRITE_FILE | (version >= 3 ? truncate_right : 0)},
       {&confinement.create, creation_rights},
       {&confinement.remove, LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE},
       {&moves, LANDLOCK_ACCESS_FS_REFER}});
  HandledRights handled{.network = !confinement.connects && version >= 4 ? connect_tcp_right : 0};
  for (const auto& [trees, rights] : classes) handled.files |= *trees ? rights : 0;
  if (handled.files == 0 && handled.network == 0) return;

  const Fd ruleset(static_cast<int>(
      must([&] { return ::syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0); }, "make a ruleset")));
  for (const auto& [trees, rights] : classes) {
    for (const std::string& tree : trees->value_or(std::vector<std::string>())) grant(ruleset, tree, rights);
  }
  const auto enter = [&] { return ::syscall(SYS_landlock_restrict_self, ruleset.get(), 0); };
  if (enter() == 0) return;
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);  // The price without CAP_SYS_ADMIN, as for the filter.
  must(enter, "enter a Landlock domain");
}

}  // namespace backtrail::recorder
