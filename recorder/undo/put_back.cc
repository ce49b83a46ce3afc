#include "recorder/undo/put_back.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <ranges>

#include "base/error.h"
#include "base/path.h"

namespace backtrail::undo {
namespace {

class Restorer {
 public:
  Restorer(Workspace& workspace, const Survey& survey, Contents& contents)
      : workspace_(workspace), survey_(survey), contents_(contents), holders_(survey.survivors) {}

  std::vector<std::string> run() && {
    route();
    for (const Departure& departure : departures_ | std::views::reverse) attempt([&] { depart(departure); });
    // Folders first, since a file's other name may be in one that is still parked.
    for (const bool folders : {true, false}) {
      for (const auto& entry : survey_.wanted) {
        if ((entry.second.state.kind == FileKind::directory) != folders) continue;
        attempt([&] { arrive(entry.first, entry.second); });
      }
    }
    if (has_parking_) attempt([&] { remove(workspace_.parking(), FileKind::directory); });
    // Deepest first, since a folder's mode may bar the way to what it holds.
    for (const auto& entry : survey_.wanted | std::views::reverse) {
      const bool is_left_alone = survey_.kept.contains(entry.first) && entry.second.state.kind != FileKind::directory;
      if (!is_left_alone) attempt([&] { workspace_.give_attributes(entry.first, entry.second.state); });
    }
    return std::move(failures_);
  }

 private:
  struct Departure {
    std::string path;
    const Version* version = nullptr;
    bool is_parked = false;
  };

  /// A file that will be at a wanted path without having to be made.
  struct Arrival {
    const Version* version = nullptr;
    bool is_parked = false;
  };

  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      failures_.emplace_back(error.what());
    }
  }

  /// Decides what stays in its folder, wherever that goes, what is parked, and what is removed.
  void route() {
    std::multimap<ObjectId, std::string> homes;
    for (const auto& [path, version] : survey_.wanted) {
      if (!survey_.kept.contains(path)) homes.emplace(version.file, path);
    }
    const auto park = [&](Departure& departure) {
      const auto home = homes.lower_bound(departure.version->file);
      if (home == homes.end() || home->first != departure.version->file || holders_.contains(home->first)) return;
      departure.is_parked = true;
      arrivals_[home->second] = {departure.version, true};
      holders_[home->first] = home->second;
    };
    std::map<std::string, std::string, std::less<>> destinations;  // Of folders. Empty for one that is removed.
    for (const auto& [path, version] : survey_.found) {
      const auto folder = destinations.find(parent_path(path));
      std::string destination = folder == destinations.end() ? path : join_path(folder->second, base_name(path));
      if (folder != destinations.end() && folder->second.empty()) destination.clear();
      const auto wanted = survey_.wanted.find(destination);
      const bool is_folder = version.state.kind == FileKind::directory;
      if (path == workspace_.parking() && is_folder) {
        has_parking_ = true;
        destination.clear();
      } else if (wanted != survey_.wanted.end() && wanted->second.file == version.file) {
        arrivals_[destination] = {&version};
        if (!survey_.kept.contains(path)) holders_.try_emplace(version.file, destination);
      } else {
        Departure& departure = departures_.emplace_back(Departure{path, &version});
        if (is_folder) park(departure);
        destination = departure.is_parked ? holders_.at(version.file) : "";
      }
      if (is_folder) destinations[path] = std::move(destination);
    }
    // Only now is it known which files keep one of their names anyway.
    for (Departure& departure : departures_) park(departure);
  }

  std::string parked_path(const Version& version) const {
    return join_path(workspace_.parking(), std::to_string(version.state.inode));
  }

  void depart(const Departure& departure) {
    if (!departure.is_parked) return remove(departure.path, departure.version->state.kind);
    if (!has_parking_) make_folder(workspace_.parking());
    has_parking_ = true;
    move(departure.path, parked_path(*departure.version), departure.version->state.kind);
  }

  void arrive(const std::string& path, const Version& version) {
    if (survey_.kept.contains(path)) return;
    const auto arrival = arrivals_.find(path);
    const FileState& state = version.state;
    if (arrival != arrivals_.end()) return settle(path, version, arrival->second);
    if (state.kind == FileKind::directory) return make_folder(path);
    const auto [holder, is_first] = holders_.try_emplace(version.file, path);
    const DirectoryEntry entry = workspace_.entry_to_change(path);
    if (!is_first) return make_hard_link(workspace_.entry_to_change(holder->second), entry);
    if (state.kind != FileKind::regular) return make_special_file(entry, state);
    const Fd file = try_open_at(entry.parent.get(), entry.name, O_WRONLY | O_CREAT | O_EXCL);
    if (!file) throw SystemError(errno, "create " + path);
    write(file, path, state);
  }

  void settle(const std::string& path, const Version& version, const Arrival& arrival) {
    const FileState& present = arrival.version->state;
    if (arrival.is_parked) move(parked_path(*arrival.version), path, present.kind);
    if (same_content(present, version.state) || !rewritten_.insert(version.file).second) return;
    write(workspace_.open(path, present, O_WRONLY | O_TRUNC), path, version.state);
  }

  void write(const Fd& file, const std::string& path, const FileState& state) {
    fill_file(file, path, state, [&](const ByteSink& sink) { contents_.read(state, sink); });
  }

  void make_folder(const std::string& path) {
    const DirectoryEntry entry = workspace_.entry_to_change(path);
    must([&] { return ::mkdirat(entry.parent.get(), entry.name.c_str(), S_IRWXU); }, "make the folder {}", path);
  }

  void remove(const std::string& path, FileKind kind) {
    const DirectoryEntry entry = workspace_.entry_to_change(path);
    const int flags = kind == FileKind::directory ? AT_REMOVEDIR : 0;
    must([&] { return ::unlinkat(entry.parent.get(), entry.name.c_str(), flags); }, "remove {}", path);
  }

  void move(const std::string& from, const std::string& to, FileKind kind) {
    if (from == to) return;
    if (kind == FileKind::directory) workspace_.prepare_to_move(from);
    const DirectoryEntry source = workspace_.entry_to_change(from);
    const DirectoryEntry target = workspace_.entry_to_change(to);
    if (workspace_.look(to)) throw SystemError(EEXIST, fmt::format("move {} to {}", from, to));
    must([&] { return ::renameat(source.parent.get(), source.name.c_str(), target.parent.get(), target.name.c_str()); },
         "move {} to {}", from, to);
  }

  Workspace& workspace_;
  const Survey& survey_;
  Contents& contents_;
  std::vector<Departure> departures_;        ///< Folders before what they hold.
  std::map<std::string, Arrival> arrivals_;  ///< By wanted path.
  std::map<ObjectId, std::string> holders_;  ///< The name to which a file's others are linked.
  std::set<ObjectId> rewritten_;
  bool has_parking_ = false;
  std::vector<std::string> failures_;
};

}  // namespace

std::vector<std::string> put_back(Workspace& workspace, const Survey& survey, Contents& contents) {
  return Restorer(workspace, survey, contents).run();
}

}  // namespace backtrail::undo
