#include "analysis/runs/timeline.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include "analysis/lines/lines.h"
#include "base/overloaded.h"
#include "base/path.h"
#include "store/rename_bounds.h"

namespace backtrail {
namespace {

using Kind = FileMoment::Kind;

/// A file of which not even a hash is known is taken to be unchanged.
bool are_alike(const FileMoment& one, const FileMoment& other) {
  return one.is_there == other.is_there &&
         (!one.content || !other.content || one.content->digest == other.content->digest);
}

/// When the workspace was as the run found it.
Nanoseconds start_of(const RunSummary& run, const std::vector<RunSummary>& all) {
  const RunSummary* original = &run;
  for (size_t steps = 0; steps < all.size() && original->start.kind == RunKind::replayed; ++steps) {
    const auto origin = std::ranges::find(all, original->start.origin, &RunSummary::id);
    if (origin == all.end() || origin->start.kind == RunKind::imported) break;
    original = &*origin;
  }
  return original->started;
}

}  // namespace

const FileMoment* Ancestry::maker() const {
  return steps.empty() || steps.back().moment.kind == Kind::found ? nullptr : &steps.back().moment;
}

std::vector<UnrecordedChange> Ancestry::changes() const {
  std::vector<UnrecordedChange> changes;
  for (const Step& step : steps) {
    if (step.change) changes.push_back(*step.change);
  }
  if (cut_off) changes.push_back(*cut_off);
  return changes;
}

Timeline::Timeline(Store& store, const std::optional<RunSummary>& named) : store_(store) {
  const std::vector<RunSummary> all = store.runs();
  std::multimap<Nanoseconds, const RunSummary*> ordered;
  for (const RunSummary& run : all) {
    const bool has_files = run.start.kind == RunKind::recorded && run.start.snapshot;
    if (has_files || (named && run.id == named->id)) ordered.emplace(start_of(run, all), &run);
  }
  for (const auto& [start, run] : ordered) {
    starts_.push_back(start);
    runs_.push_back(*run);
  }
}

RunIndex Timeline::index_of(const std::string& id) const {
  return std::ranges::find(runs_, id, &RunSummary::id) - runs_.begin();
}

bool Timeline::keeps(RunIndex run, const std::string& path) const {
  const RunSetting& setting = runs_[run].start.setting;
  const auto holds = [&](const std::string& folder) { return is_within(path, folder); };
  return runs_[run].start.kind == RunKind::recorded &&
         (!setting.contained || holds(setting.workspace) || std::ranges::any_of(setting.persisted, holds));
}

const Timeline::Diary& Timeline::diary(RunIndex run) {
  if (const auto known = diaries_.find(run); known != diaries_.end()) return known->second;
  const event::RunStarted& start = runs_[run].start;
  const Snapshot snapshot = start.snapshot ? load_snapshot(*start.snapshot, store_) : Snapshot();
  Diary diary;
  note_start(start.setting.workspace, snapshot, diary);
  FileTree tree(start.setting.workspace, snapshot);
  store_.read_events(runs_[run].id, [&](const Event& event) { note(run, event, tree, diary); });
  return diaries_.emplace(run, std::move(diary)).first->second;
}

void Timeline::note_start(const std::string& workspace, const Snapshot& snapshot, Diary& diary) {
  for (const SnapshotEntry& entry : snapshot) {
    if (entry.state.kind != FileKind::regular) continue;
    StartingFile file{.file = entry.file};
    file.path = path_numbers_.try_emplace(join_path(workspace, entry.path), path_numbers_.size()).first->second;
    if (const std::optional<Content>& content = entry.state.content) {
      const auto [number, is_new] = content_numbers_.try_emplace(content->digest, contents_.size());
      if (is_new) contents_.push_back(content);
      if (content->stored) contents_[number->second] = content;
      file.content = number->second;
    }
    diary.start.push_back(file);
  }
  std::ranges::sort(diary.start, {}, &StartingFile::path);
}

void Timeline::note(RunIndex run, const Event& event, FileTree& tree, Diary& diary) {
  std::vector<std::string> paths;
  const auto use = [&](ObjectId file) {
    if (event.author.action != 0) diary.used.insert(file);
  };
  std::visit(
      Overloaded{
          [&](const event::FileFound& found) {
            if (tree.at(found.path) != found.file) paths = {found.path};
          },
          [&](const event::FileChanged& changed) {
            const FileTree::File* file = tree.find(changed.file);
            if (file == nullptr) return;
            const bool is_chmod = event.author.action != 0 && file->state.mode != changed.state.mode;
            if (changed.change == event::Change::attributes && !is_chmod) return;
            paths = file->names;
            if (changed.change != event::Change::replaced) use(changed.file);
          },
          [&](const event::Linked& linked) {
            paths = {linked.path};
            use(linked.file);
          },
          [&](const event::Unlinked& unlinked) { paths = {unlinked.path}; },
          [&](const event::Renamed& renamed) {
            require_modest_rename(tree, {renamed.from, renamed.to, true});
            for (const auto& [from, to] : {std::tie(renamed.from, renamed.to), std::tie(renamed.to, renamed.from)}) {
              for (const FileTree::Entry& entry : tree.subtree(from)) {
                paths.insert(paths.end(), {entry.path, to + entry.path.substr(from.size())});
                use(entry.file);
              }
            }
          },
          [&](const event::Flow& flow) {
            if (flow.direction != event::Direction::write) diary.used.insert(flow.object);
          },
          [](const auto&) {},
      },
      event.body);
  tree.apply(event.body);

  const Kind change = event.author.action == 0 ? Kind::intruded : Kind::made;
  for (const std::string& path : paths) {
    FileMoment moment{event.as<event::FileFound>() != nullptr ? Kind::found : change, run, event.time, event.sequence};
    if (const FileTree::File* file = tree.find(tree.at(path));
        file != nullptr && file->state.kind == FileKind::regular) {
      moment.file = tree.at(path);
      moment.content = file->state.content;
      moment.is_there = true;
    }
    diary.later[path].push_back(moment);
  }
}

std::vector<FileMoment> Timeline::moments(RunIndex run, const std::string& path) {
  const Diary& known = diary(run);
  std::vector<FileMoment> moments;
  if (runs_[run].start.snapshot && is_within(path, runs_[run].start.setting.workspace)) {
    FileMoment& start = moments.emplace_back(FileMoment{.run = run, .time = starts_[run]});
    if (const auto number = path_numbers_.find(path); number != path_numbers_.end()) {
      for (const StartingFile& file : std::ranges::equal_range(known.start, number->second, {}, &StartingFile::path)) {
        start.file = file.file;
        start.content = contents_[file.content];
        start.is_there = true;
      }
    }
  }
  if (const auto later = known.later.find(path); later != known.later.end()) {
    moments.insert(moments.end(), later->second.begin(), later->second.end());
  }
  return moments;
}

std::vector<FileMoment> Timeline::moments_of(const std::string& path, const std::function<bool(RunIndex)>& is_wanted) {
  std::vector<FileMoment> all;
  for (RunIndex run = 0; run < runs_.size(); ++run) {
    if (!is_wanted(run)) continue;
    Nanoseconds clock = 0;  // One run's events keep their order even if its clock is set back.
    for (FileMoment moment : moments(run, path)) {
      moment.time = clock = std::max(clock, moment.time);
      all.push_back(moment);
    }
  }
  std::ranges::stable_sort(all, {}, &FileMoment::time);
  return all;
}

Ancestry Timeline::ancestry(const std::string& path, const FileMoment& moment) {
  std::vector<FileMoment> earlier =
      moments_of(path, [&](RunIndex run) { return starts_[run] < moment.time && keeps(run, path); });
  std::erase_if(earlier, [&](const FileMoment& each) { return each.time >= moment.time; });
  const bool sees_the_same = moment.run == no_run || keeps(moment.run, path);

  Ancestry ancestry;
  FileMoment next = moment;
  for (auto left = earlier.rbegin(); left != earlier.rend(); ++left) {
    // A run that saw a change come from outside is not its maker if another had it first.
    const FileMoment* maker = ancestry.maker();
    if (maker != nullptr && (maker->kind == Kind::made || !are_alike(*left, *maker))) break;
    if (left->run == moment.run && moment.kind == Kind::intruded) break;
    std::optional<UnrecordedChange> change;
    if (!are_alike(*left, next)) {
      // The run's own record already says that an intrusion came from outside. And a run that does not keep a path may
      // well see another file there, in its own /tmp or image.
      if (ancestry.steps.empty() && (moment.kind == Kind::intruded || !sees_the_same)) break;
      change = UnrecordedChange{path, *left, next};
      // A person who looks at another branch, and comes back, has changed nothing.
      const auto same =
          std::find_if(left, earlier.rend(), [&](const FileMoment& each) { return are_alike(each, next); });
      if (next.is_there && same != earlier.rend()) {
        left = same;
      } else if (!lives_on(*left, next)) {
        ancestry.cut_off = change;
        break;
      }
    }
    ancestry.steps.push_back({*left, change});
    next = *left;
  }
  return ancestry;
}

std::vector<FileMoment> Timeline::uses_after(const std::string& path, Nanoseconds time) {
  std::vector<FileMoment> uses = moments_of(path, [&](RunIndex run) {
    const bool may_be_later = starts_[run] > time || is_within(path, runs_[run].start.setting.workspace);
    return runs_[run].start.kind == RunKind::recorded && may_be_later;
  });
  std::erase_if(uses, [&](const FileMoment& each) {
    return each.time <= time || each.kind == Kind::made || !each.is_there || !diary(each.run).used.contains(each.file);
  });
  return uses;
}

std::optional<std::string> Timeline::read(const std::optional<Content>& content) {
  if (!content || content->size > largest_text) return std::nullopt;
  if (const auto lent = lent_.find(content->digest); lent != lent_.end()) return lent->second;
  if (!content->stored && content->size > 0) return std::nullopt;
  return store_.read_content(*content);
}

/// Where the two cannot be compared, something may.
bool Timeline::lives_on(const FileMoment& before, const FileMoment& after) {
  if (!before.is_there || !after.is_there) return false;
  const auto [known, is_new] = survivals_.try_emplace({before.content->digest, after.content->digest}, true);
  if (!is_new) return known->second;
  std::optional<std::string> old_bytes = read(before.content);
  std::optional<std::string> new_bytes = read(after.content);
  if (old_bytes && new_bytes && !looks_binary(*old_bytes) && !looks_binary(*new_bytes)) {
    known->second = LineDiff(Lines(std::move(*old_bytes)), Lines(std::move(*new_bytes))).are_related();
  }
  return known->second;
}

}  // namespace backtrail
