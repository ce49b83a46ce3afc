#include "cli/redaction/run_copier.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "analysis/content/holdings.h"
#include "analysis/redaction/pieced_text.h"
#include "base/overloaded.h"
#include "base/path.h"
#include "cli/terminal.h"
#include "recorder/gateway/tls.h"
#include "store/bundle/redaction.h"
#include "store/bundle/secrets.h"
#include "store/format/codec.h"
#include "store/run_writer.h"

namespace backtrail::redaction {
namespace {

constexpr const char* too_large = "it is too large to search";

/// Whether anyone could have the same file, so that its hash tells nothing.
bool is_public_file(std::string_view path) {
  constexpr std::array folders{"/usr", "/lib", "/lib64", "/bin", "/sbin"};
  return std::ranges::any_of(folders, [&](const char* folder) { return is_within(path, folder); }) &&
         !is_within(path, "/usr/local") && !is_secret_file(path);
}

class RunCopier {
 public:
  RunCopier(Copying& copying, const std::string& id, std::vector<Event> events)
      : copying_(copying), secrets_(copying.secrets), writer_(copying.destination, id), events_(std::move(events)) {}

  void copy() {
    for (Event& event : events_) copy_event(event);
    for (PiecedText text : PiecedText::all_in(events_)) copy_pieces(text);
    for (const auto& [action, file, outcome] : changed_files_) note(action, file_place(file), outcome);
    replace_randomness();

    const Event last = events_.back();
    const bool is_sealed = last.as<event::RunEnded>() != nullptr;
    if (is_sealed) events_.pop_back();
    for (Event& event : events_) writer_.append(event.author, std::move(event.body), event.time);
    write_gaps(last.time);
    if (is_sealed) writer_.append(last.author, last.body, last.time);
    writer_.sync();
  }

 private:
  struct ChangedFile {
    ActionIndex action = 0;
    ObjectId file = 0;
    Outcome outcome;
  };

  void copy_event(Event& event) {
    action_ = event.author.action;
    for_each_text(event.body,
                  [&](TextKind kind, std::string_view what, std::string& text) { mask_text(kind, what, text); });
    std::visit(Overloaded{
                   [&](event::RunStarted& start) { copy_start(start); },
                   [&](event::FileFound& found) {
                     name(found.file, found.path);
                     copy_file(found.file, found.state);
                   },
                   [&](event::FileChanged& changed) { copy_file(changed.file, changed.state); },
                   [&](event::Stamped& stamped) { stamped.state.content.reset(); },
                   [&](event::Linked& linked) { name(linked.file, linked.path); },
                   [&](event::Renamed& renamed) {
                     if (files_.contains(renamed.from)) name(files_[renamed.from], renamed.to);
                   },
                   [&](event::Listed& listed) { copy_listing(listed); },
                   [&](event::InputsRead& inputs) { mask_kernel_file(inputs); },
                   [&](event::Gap& gap) {
                     if (gap.kind == "encrypted") secretive_.insert(action_);
                   },
                   [&](event::Minimized& found) {
                     rename(found.replay);
                     for (event::Minimized::Needed& needed : found.needed) rename(needed.replay);
                   },
                   [](auto&) {},
               },
               event.body);
  }

  void rename(std::string& run) const {
    if (const auto copy = copying_.ids.find(run); copy != copying_.ids.end()) run = copy->second;
  }

  /// With the key of its fingerprints, a password could be guessed from one.
  void copy_start(event::RunStarted& start) {
    rename(start.origin);
    is_note_ = start.kind == RunKind::note;
    has_agent_ = !start.setting.agent.empty();
    workspace_ = start.setting.workspace;
    NetworkSetting& network = start.setting.network;
    if (!network.fingerprint_key.empty()) network.fingerprint_key = secrets_.blinded(network.fingerprint_key).raw();
    if (!network.authority.empty()) {
      std::string& authority = copying_.authorities[network.authority];
      if (authority.empty()) authority = recorder::make_authority();
      network.authority = authority;
    }
    if (!start.snapshot) return;
    Snapshot snapshot = load_snapshot(*start.snapshot, copying_.source);
    for (SnapshotEntry& entry : snapshot) {
      mask_text(TextKind::path, "names of files", entry.path);
      mask_text(TextKind::path, "names of files", entry.state.target);
      name(entry.file, join_path(workspace_, entry.path));
      copy_file(entry.file, entry.state);
    }
    start.snapshot = save_snapshot(snapshot, writer_);
  }

  // ---- Texts ----

  void mask_text(TextKind kind, std::string_view what, std::string& text) {
    constexpr size_t most_remembered = 100'000;
    if (copying_.texts.size() >= most_remembered) copying_.texts.clear();
    const auto [known, is_new] = copying_.texts.try_emplace({kind, text}, text, Outcome());
    auto& [masked, outcome] = known->second;
    if (is_new) outcome = mask_or_withhold(secrets_, kind, masked);
    if (outcome.is_clean()) return;
    text = masked;
    hides_flows_ |= !outcome.obstacle.empty();
    note(action_, place_of(what, action_), outcome);
  }

  void copy_listing(event::Listed& listed) {
    std::string names = copying_.source.read_content(listed.names);
    mask_text(TextKind::listing, "names of files", names);
    listed.names = writer_.put(names);
  }

  /// A key may have been read from /proc/sys/kernel/random/uuid.
  void mask_kernel_file(event::InputsRead& inputs) {
    if (inputs.kind != event::InputKind::kernel_file || inputs.values.empty()) return;
    std::string bytes(reinterpret_cast<const char*>(inputs.values.data()), inputs.values.size() * sizeof(int64_t));
    for (const Occurrence& found : secrets_.find(bytes, PlainWords::ignored)) {
      std::memcpy(reinterpret_cast<char*>(inputs.values.data()) + found.place.begin, found.mask.data(),
                  found.mask.size());
      note(action_, place_of("kernel's files", action_), {.is_masked = true});
    }
  }

  void copy_pieces(PiecedText& text) {
    const bool is_read = text.read(copying_.source);
    for (const PieceKind side : PiecedText::sides) {
      std::string bytes = text.joined(side);
      if (bytes.empty()) continue;
      Outcome outcome{.obstacle = too_large};
      if (is_read) outcome = text.is_traffic() ? mask_traffic(secrets_, bytes) : mask(secrets_, bytes);
      if (outcome.is_clean()) continue;
      text.replace(side, outcome.obstacle.empty() ? bytes : withheld_text);
      hides_flows_ |= !outcome.obstacle.empty() && !text.is_traffic();
      note(text.action(), place_of(text.what(), text.action()), outcome);
    }
    text.write([&](std::string_view bytes) { return writer_.put(bytes); });
  }

  // ---- Files ----

  void name(ObjectId file, const std::string& path) {
    names_[file] = path;
    files_[path] = file;
  }

  std::string file_place(ObjectId file) const {
    const auto path = names_.find(file);
    return path == names_.end() ? "a file with no name"
                                : fmt::format("file {}", relative_path(path->second, workspace_));
  }

  /// A hash would let a guess at a short secret be tested.
  Content blinded(const Content& content, std::string_view mark = {}) const {
    Content stand_in{.digest = secrets_.blinded(content.digest.raw()), .size = content.size};
    std::ranges::copy(mark, stand_in.digest.bytes.end() - mark.size());
    return stand_in;
  }

  const CopiedFile& copy_content(const Content& content) {
    const auto [entry, is_new] = copying_.files.try_emplace(content.digest);
    CopiedFile& copy = entry->second;
    if (!is_new) return copy;
    std::string bytes = content.size > largest_holding ? "" : copying_.source.read_content(content);
    copy.is_database = bytes.starts_with("SQLite format 3") || is_sqlite_log(bytes);
    copy.outcome = content.size > largest_holding ? Outcome{.obstacle = too_large} : mask(secrets_, bytes);
    copy.content = copy.outcome.obstacle.empty() ? writer_.put(bytes) : blinded(content, withheld_digest_mark);
    return copy;
  }

  void copy_file(ObjectId file, FileState& state) {
    if (!state.content || is_withheld(state.content)) return;
    Content& content = *state.content;
    if (content.stored) {
      const CopiedFile& copy = copy_content(content);
      content = copy.content;
      if (!copy.outcome.is_clean()) changed_files_.push_back({action_, file, copy.outcome});
      // Tables are traced by their rows, and an agent's own reads and writes by their bytes.
      hides_flows_ |= !content.stored && (copy.is_database || (has_agent_ && action_ != 0));
    } else if (const auto same = copying_.stored.find(content.digest); same != copying_.stored.end()) {
      content.digest = copy_content(same->second).content.digest;
    } else if (content.size > 0 && !is_public_file(names_[file])) {
      content = blinded(content);
    }
  }

  // ---- The list ----

  static std::string place_of(std::string_view what, ActionIndex action) {
    return action == 0 ? std::string(what) : fmt::format("{} of action {}", what, action);
  }

  void note(ActionIndex action, const std::string& place, const Outcome& outcome) {
    secretive_.insert(action);
    if (outcome.obstacle.empty()) {
      gaps_.emplace(action, masked_gap, place);
    } else {
      gaps_.emplace(action, withheld_gap, fmt::format("{}: {}", place, outcome.obstacle));
    }
  }

  /// A replay would make again any key that an action made, and any that it used for TLS.
  void replace_randomness() {
    std::set<ActionIndex> actions;
    for (Event& event : events_) {
      auto* inputs = std::get_if<event::InputsRead>(&event.body);
      if (inputs == nullptr || inputs->kind != event::InputKind::random || !secretive_.contains(event.author.action)) {
        continue;
      }
      for (int64_t& value : inputs->values)
        std::memcpy(&value, secrets_.blinded(std::to_string(value)).bytes.data(), sizeof value);
      if (event.author.action != 0) actions.insert(event.author.action);
    }
    if (actions.empty()) return;
    gaps_.emplace(0, masked_gap,
                  fmt::format("random bytes of {} {}", actions.size() == 1 ? "action" : "actions",
                              format_indexes({actions.begin(), actions.end()})));
  }

  void write_gaps(Nanoseconds time) {
    for (const auto& [action, kind, detail] : gaps_) {
      writer_.append({.action = action}, event::Gap{std::string(kind), detail, false}, time);
    }
    if (hides_flows_ && !is_note_) {
      writer_.append({}, event::Gap{"redacted", "something was withheld that could show a flow", true}, time);
    }
  }

  Copying& copying_;
  SecretSet& secrets_;
  RunWriter writer_;
  std::vector<Event> events_;
  std::string workspace_;
  bool is_note_ = false;
  bool has_agent_ = false;
  ActionIndex action_ = 0;                           ///< Of the event at hand.
  std::unordered_map<ObjectId, std::string> names_;  ///< The latest of each.
  std::unordered_map<std::string, ObjectId> files_;
  std::vector<ChangedFile> changed_files_;  ///< Listed at the end, since a new file is named after it is made.
  std::set<std::tuple<ActionIndex, std::string_view, std::string>> gaps_;
  std::set<ActionIndex> secretive_;
  bool hides_flows_ = false;
};

}  // namespace

void copy_run(Copying& copying, const std::string& id, std::vector<Event> events) {
  RunCopier(copying, id, std::move(events)).copy();
}

}  // namespace backtrail::redaction
