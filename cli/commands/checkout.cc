#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/record_json.h"
#include "cli/record_text.h"
#include "cli/redaction/notices.h"
#include "cli/terminal.h"
#include "store/restore.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

void require_vacant(const std::string& directory) {
  if (directory.empty()) throw Error("DIR is an empty word", "name a new or empty directory");
  const Fd existing = try_open_at(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!existing && errno == ENOENT) return;
  if (!existing && errno != ENOTDIR) throw SystemError(errno, "open " + directory);
  if (!existing || !list_directory(existing.get()).empty()) {
    throw Error(fmt::format("{} is {}", directory, existing ? "not empty" : "not a directory"),
                "name a new or empty directory: checkout overwrites nothing");
  }
}

std::vector<Omission> write_out(Store& store, const Snapshot& entries, const std::string& directory) {
  make_directories(directory);
  Progress progress("Writing");
  return restore_workspace(store, entries, directory,
                           [&](uint64_t files, uint64_t /*bytes*/) { progress.update(files, entries.size()); });
}

int check_out(const Arguments& arguments) {
  const std::optional<ActionIndex> state = arguments.number("--at");
  const std::string directory = arguments.value("DIR");
  Store store(arguments.store());
  const RunSummary run = store.find_run(arguments.value("RUN"));
  require_vacant(directory);
  if (is_within(real_path(directory), store.directory())) {
    throw Error(fmt::format("{} is inside the store", directory), "name a directory somewhere else");
  }
  const Snapshot entries = workspace_at(store, run, state);
  const std::vector<Omission> omitted = write_out(store, entries, directory);

  const bool has_root = !entries.empty() && entries.front().path == ".";
  const size_t written = entries.size() - omitted.size() - (has_root ? 1 : 0);
  if (arguments.has("--json")) {
    print_json(Json::object({{"run", run.id},
                             {"directory", real_path(directory)},
                             {"at", state},
                             {"entries", written},
                             {"omitted", as_json(omitted)}}));
  } else {
    const std::string moment = !state        ? "at the end"
                               : *state == 0 ? "at the start"
                                             : fmt::format("after action {}", *state);
    print("Wrote {} to {}: the workspace {} of run {}.\n", count_of(written, "entry", "entries"), printable(directory),
          moment, run.id);
  }
  warn_of_omissions(omitted);
  const bool is_masked = warn_if_redacted(store, run);
  return omitted.empty() && !is_masked ? exit_yes : exit_unknown;
}

}  // namespace

Command checkout_command() {
  return {.name = "checkout",
          .summary = "Write the workspace as it stood after an action, running nothing",
          .example = "backtrail checkout last /tmp/after-7 --at 7",
          .parameters = {run_parameter(), positional("DIR", "A new or empty directory"),
                         option("--at", "N", "After action N, or 0 for the start (default: the end of the run)"),
                         json_flag()},
          .handler = check_out};
}

}  // namespace backtrail
