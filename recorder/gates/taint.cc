#include "recorder/gates/taint.h"

#include <algorithm>
#include <ranges>

#include "base/path.h"
#include "store/agent_state.h"

namespace backtrail::recorder::gates {
namespace {

template <typename Map>
Marks marks_in(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? Marks() : found->second;
}

/// What a process of that action gets by reading. What a resident hears from an action is the result of a call, which
/// is meant for the model.
Marks as_read(Marks marks, ActionIndex action, const Carrier& origin) {
  const bool may_be_result = action == 0 && origin.channel;
  std::erase_if(marks, [&](const Mark& mark) { return !mark.counts_for(action) || (may_be_result && !mark.errand); });
  for (Mark& mark : marks) mark.errand.reset();
  return marks;
}

/// A resident keeps its channels from one call to the next, and would carry each call's data into all the others.
Marks as_written(Marks marks, const Reach& reach) {
  if (!reach.process->is_resident || !reach.carrier.channel) return marks;
  for (Mark& mark : marks) mark.errand = reach.author.action;
  return marks;
}

}  // namespace

bool add_marks(Marks& marks, const Marks& more, ActionIndex action) {
  const size_t before = marks.size();
  for (const Mark& mark : more) {
    const auto is_like_it = [&](const Mark& other) {
      return other.selectors == mark.selectors && other.server == mark.server && other.errand == mark.errand &&
             other.is_dated == mark.is_dated;
    };
    if (std::ranges::any_of(marks, is_like_it)) continue;
    std::vector<ActionIndex>& actions = marks.emplace_back(mark).actions;
    if (action != 0 && (actions.empty() || actions.back() != action)) actions.push_back(action);
  }
  return marks.size() > before;
}

Marks Taint::of(Author process) const {
  Marks marks = marks_in(typed_, process.action);
  add_marks(marks, marks_in(stains_.processes, {process.process, process.action}));
  // A tool server may answer any call with what it has loaded. All that an agent loads goes through its model.
  if (setting_.agent.empty()) add_marks(marks, marks_in(stains_.processes, {process.process, 0}), process.action);
  return marks;
}

Marks Taint::of(const Carrier& carrier) const {
  return carrier.file != 0 ? of_file(carrier.file, {}) : marks_in(stains_.carriers, carrier);
}

Marks Taint::of_file(ObjectId file, const std::string& path) const {
  const FileTree::File* known = files_.tree().find(file);
  if (known != nullptr && known->state.kind != FileKind::regular) return {};
  Marks marks = marks_in(stains_.carriers, {file});
  add_marks(marks, marks_in(in_flight_, file));
  if (known != nullptr) add_marks(marks, of_restored(file));
  std::vector<std::string> names = known != nullptr ? known->names : std::vector<std::string>();
  if (!path.empty() && std::ranges::count(names, path) == 0) names.push_back(path);
  add_marks(marks, as_source(std::move(names)));
  return marks;
}

Marks Taint::as_source(std::vector<std::string> names) const {
  for (const auto& [from, to] : std::views::reverse(moved_folders_)) {
    for (size_t place = names.size(); place-- > 0;) {
      if (!is_within(names[place], to)) continue;
      std::string former = from + names[place].substr(to.size());
      if (std::ranges::count(names, former) == 0) names.push_back(std::move(former));
    }
  }
  Selectors selectors = sources_.of_file(names);
  if (selectors.empty()) return {};
  const auto name =
      std::ranges::find_if(names, [&](const std::string& each) { return !sources_.of_file({each}).empty(); });
  return {{std::move(selectors), std::string(relative_path(*name, setting_.workspace))}};
}

Marks Taint::of_restored(ObjectId file) const {
  const std::optional<Content>& content = files_.state_of(file).content;
  if (!content || contents_.empty() || unsettled_.contains(file)) return {};
  const auto own = written_.find(file);
  return own != written_.end() && own->second == content->digest ? Marks() : marks_in(contents_, content->digest);
}

bool Taint::is_own_state(Author author, const std::string& path) const {
  return author.action == 0 && is_agent_state(setting_.state, path);
}

bool Taint::is_own_state(const Reach& reach) const {
  const FileTree::File* file = reach.author.action == 0 ? files_.tree().find(reach.carrier.file) : nullptr;
  const auto is_state = [&](const std::string& name) { return is_own_state(reach.author, name); };
  // A command's output file may have lost its name by the time that the agent reads it.
  return file != nullptr && !setting_.state.empty() && std::ranges::all_of(file->names, is_state);
}

std::vector<Reach> Taint::reaches() const {
  std::vector<Reach> reaches = tracker_.reaches();
  std::erase_if(reaches,
                [&](const Reach& reach) { return doomed_.contains(reach.author.process) || is_own_state(reach); });
  return reaches;
}

Stains Taint::spread(const std::vector<Reach>& reaches, Stains found, bool assumes_reading) const {
  std::vector<std::pair<Marks*, Marks*>> ends;
  for (const Reach& reach : reaches) {
    Marks& process = found.of(reach.author);
    Marks& carrier = found.carriers[reach.carrier];
    add_marks(process, of(reach.author));
    if (!reach.writes) add_marks(carrier, of(reach.carrier));
    ends.emplace_back(&process, &carrier);
  }
  for (bool has_spread = true; std::exchange(has_spread, false);) {
    for (size_t place = 0; place < reaches.size(); ++place) {
      const Reach& reach = reaches[place];
      const auto [process, carrier] = ends[place];
      if (reach.writes) {
        has_spread = add_marks(*carrier, as_written(*process, reach)) || has_spread;
      } else if (Marks after = *process;
                 add_marks(after, as_read(*carrier, reach.author.action, reach.carrier), reach.author.action) &&
                 (assumes_reading || !reach.is_counted || tracker_.may_have_read(*reach.process))) {
        *process = std::move(after);
        has_spread = true;
      }
    }
  }
  return found;
}

void Taint::catch_up() {
  in_flight_.clear();
  if (is_clean()) return;
  Stains found = spread(reaches(), {}, false);
  std::erase_if(found.carriers, [&](const auto& entry) {
    if (entry.first.file != 0 && !entry.second.empty()) in_flight_.emplace(entry.first.file, entry.second);
    return entry.first.file != 0;
  });
  mark(found);
}

void Taint::mark(const Stains& stains) {
  for (const auto& [key, marks] : stains.processes) {
    if (!marks.empty()) add_marks(stains_.processes[key], marks);
  }
  for (const auto& [carrier, marks] : stains.carriers) {
    if (!marks.empty()) add_marks(stains_.carriers[carrier], marks);
  }
}

void Taint::absorb(Author author, const Marks& marks, const Carrier& origin) {
  const Marks read = as_read(marks, author.action, origin);
  if (!read.empty() && add_marks(stains_.of(author), read, author.action)) gainers_.insert(author.process);
}

void Taint::note_keys(const std::vector<std::string>& keys, const Marks& marks) {
  constexpr size_t most_keys = 10'000;
  for (const std::string& key : keys) {
    // Every call may name the workspace, and a source may name it too.
    if (keys_.size() < most_keys && setting_.workspace.find(key) == std::string::npos) add_marks(keys_[key], marks);
  }
}

// Or each file that an agent writes for the rest of its life would mark whoever reads it.
void Taint::date_own_marks() {
  const auto date = [](Marks& marks, bool are_all_own) {
    for (Mark& mark : std::exchange(marks, {})) {
      mark.is_dated = mark.is_dated || are_all_own || mark.errand == ActionIndex{0};
      add_marks(marks, {mark});
    }
  };
  for (auto& [key, marks] : stains_.processes) date(marks, key.second == 0);
  for (auto& [carrier, marks] : stains_.carriers) {
    if (carrier.channel) date(marks, false);
  }
}

void Taint::note_action(ActionIndex action, const event::ActionStarted& call) {
  if (!setting_.agent.empty()) date_own_marks();
  if (keys_.empty()) return;
  std::string text = call.command + '\n' + call.arguments;
  for (const std::string& word : call.argv) (text += '\n') += word;
  for (const auto& [key, marks] : keys_) {
    if (text.find(key) != std::string::npos) add_marks(typed_[action], marks, action);
  }
}

void Taint::note_program(const Process& process) {
  if (!sources_.has_variables()) return;
  for (const std::string& entry : *process.environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (Selectors selectors = sources_.of_variable(name); !selectors.empty()) {
      absorb(process.author, {{std::move(selectors), "env:" + name}});
    }
  }
}

void Taint::note_naming(ActionIndex action, ObjectId file, const std::string& path) {
  Marks carried;
  if (file != 0 && add_marks(carried, of_file(file, path), action)) stains_.carriers[{file}] = std::move(carried);
}

void Taint::on_copy(const Process& from, const Process& to) {
  catch_up();
  absorb(to.author, of(from.author));
}

void Taint::on_moves(const std::vector<Reach>& reaches) {
  if (reaches.empty() || doomed_.contains(reaches[0].author.process)) return;
  catch_up();
  for (const Reach& reach : reaches) {
    const Marks marks = reach.writes ? Marks() : of(reach.carrier);
    if (!marks.empty() && !is_own_state(reach)) absorb(reach.author, marks, reach.carrier);
  }
  for (const Reach& reach : reaches) {
    if (!reach.writes) continue;
    if (reach.carrier.file != 0) unsettled_.insert(reach.carrier.file);
    const Marks marks = as_written(of(reach.author), reach);
    if (!marks.empty() && !is_own_state(reach)) add_marks(stains_.carriers[reach.carrier], marks);
  }
}

void Taint::on_writer(ObjectId file, bool is_empty) {
  if (is_empty) {
    stains_.carriers.erase({file});
  } else if (const Marks restored = of_restored(file); !restored.empty()) {
    add_marks(stains_.carriers[{file}], restored);
  }
  unsettled_.insert(file);
}

void Taint::on_exit(const Process& process) {
  const ProcessId id = process.author.process;
  stains_.processes.erase(stains_.processes.lower_bound({id, 0}), stains_.processes.lower_bound({id + 1, 0}));
  doomed_.erase(id);
  gainers_.erase(id);
}

void Taint::on_settled() {
  for (const ObjectId file : std::exchange(unsettled_, {})) {
    const FileTree::File* known = files_.tree().find(file);
    if (known == nullptr || !known->state.content || known->state.size == 0) continue;
    written_[file] = known->state.content->digest;
    const Marks marks = marks_in(stains_.carriers, {file});
    if (!marks.empty()) add_marks(contents_[known->state.content->digest], marks);
  }
}

}  // namespace backtrail::recorder::gates
