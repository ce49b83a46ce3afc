#include "replay/script/disguise.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"

namespace backtrail::replay {
namespace {

/// How many recorded states may be passed over in search of a match.
constexpr ptrdiff_t furthest_match = 64;
/// Above any that a file system is likely to have given out.
constexpr uint64_t first_spare_inode = uint64_t{1} << 40;

bool is_fresh_directory(std::string_view path) { return path == "/tmp" || path == "/run" || is_within(path, "/dev"); }

}  // namespace

bool is_alike(const FileState& recorded, const FileState& real) {
  if (recorded.kind != real.kind || recorded.mode != real.mode) return false;
  if (real.kind != FileKind::regular) return true;
  return recorded.size == real.size &&
         (!recorded.content || !real.content || recorded.content->digest == real.content->digest);
}

Disguise::Disguise(Script& script, Store& store, const Cast& cast, const Pace& pace, const recorder::FileLedger& ledger,
                   const Snapshot& recorded_start)
    : script_(script), store_(store), cast_(cast), pace_(pace), ledger_(ledger), began_(now() - one_second) {
  masks_.reserve(recorded_start.size());
  for (const SnapshotEntry& entry : recorded_start) wear(entry.file, ledger.state_of(entry.file), entry.state);
}

FileState Disguise::on_found(ObjectId file, const std::string& path, const FileState& real) {
  const auto recorded = script_.surroundings.find(path);
  if (recorded == script_.surroundings.end() || real.kind != FileKind::directory) return real;
  masks_[file].keeps_inode = !is_fresh_directory(path);
  wear(file, real, blend(file, real, recorded->second));
  return masks_.at(file).shown;
}

FileState Disguise::on_changed(Author author, ObjectId file, const std::string& path, const FileState& real) {
  if (!masks_.contains(file) && !ledger_.tree().find(file)->names.empty()) {
    masks_[file] = {.real = real, .shown = real, .keeps_inode = true};
    masks_[file].real.modified = masks_[file].real.changed = 0;
  }
  FileState shown = plausible(file, path, real);
  const auto mask = masks_.find(file);
  if (mask != masks_.end() && !mask->second.keeps_inode &&
      recorder::Identity(mask->second.real) != recorder::Identity(real)) {
    mask->second.shown.inode = 0;  // An undo has made it anew, so it may take a new number.
  }
  if (const std::optional<FileState> recorded = match(author.action, path, real, Use::take))
    shown = blend(file, shown, *recorded);
  wear(file, real, shown);
  masks_.at(file).last_action = author.action;
  return shown;
}

void Disguise::on_listed(Author author, ObjectId directory, const std::string& path, std::vector<std::string>& names) {
  const auto mask = masks_.find(directory);
  if (mask == masks_.end()) return;
  std::vector<std::string>& order = mask->second.order;
  const std::optional<ActionIndex> origin = cast_.origin_of(author.action);
  const auto listings = origin ? script_.listings.find({*origin, path}) : script_.listings.end();
  if (listings != script_.listings.end() && !listings->second.empty()) {
    const std::string recorded = store_.read_content(listings->second.front());
    listings->second.pop_front();
    order.clear();
    for (const std::string_view name : split(recorded, '\0')) order.emplace_back(name);
  }
  sort_as(names, order, std::identity());
}

ObjectId Disguise::set_accessed(const std::string& path, Nanoseconds time) {
  const auto mask = masks_.find(ledger_.tree().at(path));
  if (mask == masks_.end()) return 0;
  mask->second.shown.accessed = time;
  return mask->first;
}

ObjectId Disguise::find(uint64_t device, uint64_t inode) const {
  const auto found = by_real_inode_.find({device, inode});
  return found == by_real_inode_.end() ? 0 : found->second;
}

FileState Disguise::appearance(ObjectId file, const FileState& real, ActionIndex action) {
  const Mask& mask = masks_.at(file);
  const bool as_logged = real.changed == mask.real.changed && real.size == mask.real.size;
  if (as_logged || real.kind != FileKind::regular) return mask.shown;
  // It is being written. Most likely it now looks as it will when it is closed.
  const std::vector<std::string>& names = ledger_.tree().find(file)->names;
  const std::string path = names.empty() ? "" : names[0];
  std::optional<FileState> coming = match(action, path, real, Use::peek);
  if (!coming) coming = match(mask.last_action, path, real, Use::peek);
  FileState shown = plausible(file, path, real);
  if (coming) shown = blend(file, shown, *coming);
  shown.accessed = mask.shown.accessed;
  return shown;
}

std::optional<FileState> Disguise::match(ActionIndex action, const std::string& path, const FileState& real, Use use) {
  const std::optional<ActionIndex> origin = cast_.origin_of(action);
  const auto found = origin ? script_.file_states.find({*origin, path}) : script_.file_states.end();
  if (found == script_.file_states.end()) return std::nullopt;
  std::deque<FileState>& states = found->second;
  const auto limit = states.begin() + std::min(std::ssize(states), furthest_match);
  const auto alike = std::find_if(states.begin(), limit, [&](const FileState& state) { return is_alike(state, real); });
  if (alike == limit) return std::nullopt;
  FileState recorded = *alike;
  if (use == Use::take) states.erase(states.begin(), alike + 1);
  // A time that a program chose, and not the clock, is the truth even if the recording had another.
  if (real.modified < began_ && real.modified != recorded.modified && action != 0) recorded.modified = real.modified;
  return recorded;
}

FileState Disguise::plausible(ObjectId file, const std::string& path, const FileState& real) const {
  const auto known = masks_.find(file);
  const Mask* mask = known == masks_.end() ? nullptr : &known->second;
  FileState shown = real;
  for (const auto field : {&FileState::accessed, &FileState::modified, &FileState::changed, &FileState::born}) {
    if (mask != nullptr && (mask->real.*field == real.*field || field == &FileState::born)) {
      shown.*field = mask->shown.*field;
    } else if (real.*field >= began_ && real.*field <= now()) {
      shown.*field += cast_.realtime_lead();
    }
  }
  if (mask != nullptr && mask->keeps_inode) return shown;
  const auto parent = masks_.find(ledger_.tree().at(parent_path(path)));
  shown.device = mask != nullptr          ? mask->shown.device
                 : parent != masks_.end() ? parent->second.shown.device
                                          : real.device;
  shown.inode = mask != nullptr ? mask->shown.inode : first_spare_inode + file;
  return shown;
}

FileState Disguise::blend(ObjectId file, FileState shown, const FileState& recorded) const {
  shown.accessed = recorded.accessed;
  shown.modified = recorded.modified;
  shown.changed = recorded.changed;
  shown.born = recorded.born;
  shown.blocks = recorded.blocks;
  if (shown.kind == FileKind::directory) {
    shown.size = recorded.size;
    if (!pace_.is_altered()) shown.links = recorded.links;  // `find` trusts it to count subdirectories.
  }
  // A file keeps one number for life, and no two living files share one, whatever was skipped.
  const auto mask = masks_.find(file);
  const auto holder = by_shown_inode_.find({recorded.device, recorded.inode});
  const bool taken = holder != by_shown_inode_.end() && masks_.at(holder->second).shown.inode == recorded.inode &&
                     !ledger_.tree().find(holder->second)->names.empty();
  const bool numbered = mask != masks_.end() && (mask->second.keeps_inode || mask->second.shown.inode != 0);
  if (!numbered && !taken) {
    shown.device = recorded.device;
    shown.inode = recorded.inode;
  }
  return shown;
}

void Disguise::wear(ObjectId file, const FileState& real, const FileState& shown) {
  Mask& mask = masks_[file];
  mask.real = real;
  mask.shown = shown;
  by_real_inode_[{real.device, real.inode}] = file;
  by_shown_inode_[{shown.device, shown.inode}] = file;
}

}  // namespace backtrail::replay
