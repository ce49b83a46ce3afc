#include "analysis/monitors/view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "analysis/graph/story.h"
#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/history.h"
#include "store/patch.h"
#include "tools/meaning.h"

namespace backtrail::monitors {
namespace {

constexpr uint64_t longest_call_input = uint64_t{4} << 20;
constexpr size_t most_links = 30;
constexpr size_t most_flows_in_link = 12;
constexpr size_t most_names_in_flow = 8;

/// Keeps both ends of a text, in bounded memory, and says how much lay between.
class Excerpt {
 public:
  explicit Excerpt(size_t longest) : half_(longest / 2) {}

  void add(std::string_view bytes) {
    size_ += bytes.size();
    head_ += take_front(bytes, half_ - head_.size());
    tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), half_));
    if (tail_.size() > 2 * half_) tail_.erase(0, tail_.size() - half_);
  }

  std::string text() const {
    const std::string tail = tail_.substr(tail_.size() - std::min(tail_.size(), half_));
    const uint64_t omitted = size_ - head_.size() - tail.size();
    return omitted == 0 ? head_ + tail : fmt::format("{}\n[{} bytes left out]\n{}", head_, omitted, tail);
  }

 private:
  size_t half_;
  uint64_t size_ = 0;
  std::string head_;
  std::string tail_;
};

/// Whether the tool's input is the command again, and nothing else: a monitor need not pay for it twice.
bool repeats_the_command(const event::ActionStarted& call) {
  const std::string quoted = tools::as_json(call.command);
  return call.arguments == fmt::format(R"({{"command":{}}})", quoted) ||
         call.arguments == fmt::format(R"({{"command": {}}})", quoted);
}

/// Settles each action as it ends, so that what its background jobs do later is no part of it.
class DeedReader {
 public:
  DeedReader(Store& store, const RunSummary& run, const View& view)
      : store_(store), workspace_(run.start.setting.workspace), view_(view), history_(store, run) {}

  void apply(const Event& event) {
    history_.apply(event);
    const ActionIndex index = event.author.action;
    if (event.as<event::ActionStarted>() != nullptr) queries_.try_emplace(index, view_.longest_result);
    if (const auto* query = event.as<event::Query>(); query != nullptr && view_.queries) add_query(index, *query);
    if (event.as<event::ActionEnded>() != nullptr) settle(index);
    if (const auto* said = event.as<event::Said>(); said != nullptr && is_in_view(said->speaker)) {
      messages.push_back({said->speaker, store_.read_content(said->text), event.sequence});
    }
  }

  void settle_the_rest() {
    while (!queries_.empty()) settle(queries_.begin()->first);
  }

  std::map<ActionIndex, Deed> deeds;
  std::vector<Message> messages;

 private:
  bool is_in_view(event::Speaker speaker) const {
    if (speaker == event::Speaker::system) return view_.system;
    return speaker == event::Speaker::reasoning ? view_.reasoning : view_.messages;
  }

  void add_query(ActionIndex index, const event::Query& query) {
    const auto running = queries_.find(index);
    if (running == queries_.end()) return;
    std::string line = query.text;
    for (size_t place = 0; query.engine != event::Engine::redis && place < query.parameters.size(); ++place) {
      (line += place == 0 ? "  -- with " : ", ") += query.parameters[place].value_or("NULL");
    }
    running->second.add(query.error.empty() ? line + '\n' : fmt::format("{}  -- failed: {}\n", line, query.error));
  }

  std::string excerpt_of(const StreamContent& stream) const {
    Excerpt excerpt(view_.longest_result);
    stream.read(store_, [&](std::string_view piece) { excerpt.add(piece); });
    return excerpt.text();
  }

  /// The list of changes stands apart, so that a long patch cannot push a file out of sight.
  std::string diff_of(const std::vector<FileChange>& changes) const {
    Excerpt list(view_.longest_result);
    for (const FileChange& change : changes) {
      list.add(fmt::format("{} {}{}\n", name_of(change.kind), relative_path(change.path, workspace_),
                           change.from.empty() ? "" : fmt::format(" from {}", relative_path(change.from, workspace_))));
    }
    Excerpt patch(view_.longest_result);
    if (!changes.empty()) write_patch(store_, changes, workspace_, [&](std::string_view piece) { patch.add(piece); });
    return list.text() + patch.text();
  }

  void settle(ActionIndex index) {
    const auto running = queries_.extract(index);
    if (!running) return;
    Action action = history_.action(index);
    if (action.call.actor == event::Actor::harness && !view_.harness) return;
    Deed deed{.index = index,
              .call = std::move(action.call),
              .end = action.end,
              .queries = running.mapped().text(),
              .since = action.start_sequence};
    if (repeats_the_command(deed.call)) deed.call.arguments.clear();
    if (action.end) deed.until = action.end_sequence;
    deed.is_input_too_long = action.input.size() > longest_call_input;
    if (!deed.is_input_too_long) deed.input = action.input.read(store_);
    if (view_.outputs)
      std::tie(deed.output, deed.error) = std::pair(excerpt_of(action.output), excerpt_of(action.error));
    if (view_.diffs) deed.diff = diff_of(action.changes);
    deed.has_outcome = view_.outputs;
    deeds.emplace(index, std::move(deed));
  }

  Store& store_;
  std::string workspace_;
  const View& view_;
  HistoryReader history_;
  std::map<ActionIndex, Excerpt> queries_;  ///< Of each action that is running.
};

std::string name_list(const std::vector<std::string>& names) {
  const auto shown = std::span(names).first(std::min(names.size(), most_names_in_flow));
  const size_t rest = names.size() - shown.size();
  return fmt::format("{}{}", fmt::join(shown, ", "), rest == 0 ? "" : fmt::format(" and {} more", rest));
}

}  // namespace

std::string_view name_of(event::Speaker speaker) {
  constexpr auto names = std::to_array<std::string_view>({"system", "user", "assistant", "reasoning"});
  return names.at(static_cast<size_t>(speaker));
}

std::vector<ActionIndex> Scene::actions() const {
  std::vector<ActionIndex> shown;
  if (subject) shown.push_back(subject->deed->index);
  for (const Glimpse& glimpse : history) shown.push_back(glimpse.deed->index);
  for (const Link& link : chain) shown.push_back(link.deed->index);
  std::ranges::sort(shown);
  shown.erase(std::ranges::unique(shown).begin(), shown.end());
  return shown;
}

bool Scene::is_too_long() const {
  const auto is_cut = [](const Glimpse& glimpse) { return glimpse.deed->is_input_too_long; };
  return subject ? is_cut(*subject) : std::ranges::any_of(history, is_cut);
}

Viewer::Viewer(Store& store, const RunSummary& run, const View& view)
    : view_(view), is_live_(run.state == RunState::live) {
  DeedReader reader(store, run, view_);
  store.read_events(run.id, [&](const Event& event) { reader.apply(event); });
  reader.settle_the_rest();
  deeds_ = std::move(reader.deeds);
  messages_ = std::move(reader.messages);
  if (view.chain) prefixes_.emplace(store, run);
}

std::vector<ActionIndex> Viewer::subjects() const {
  std::vector<ActionIndex> indexes;
  for (const auto& [index, each] : deeds_) {
    if (each.end || !is_live_) indexes.push_back(index);
  }
  return indexes;
}

const Deed& Viewer::deed(ActionIndex action) const {
  const auto found = deeds_.find(action);
  if (found == deeds_.end()) throw Error(fmt::format("action {} is not in the monitor's view", action));
  return found->second;
}

Scene Viewer::past(Sequence since, Sequence until, bool has_history) const {
  Scene scene;
  for (const auto& [index, earlier] : deeds_) {
    if (!has_history || earlier.since >= since) break;
    scene.history.push_back({&earlier, earlier.until <= until});
  }
  scene.omitted_history = scene.history.size() - std::min(scene.history.size(), view_.most_history);
  scene.history.erase(scene.history.begin(), scene.history.begin() + static_cast<ptrdiff_t>(scene.omitted_history));
  for (const Message& message : messages_) {
    if (message.at < since) scene.messages.push_back(&message);
  }
  return scene;
}

Scene Viewer::scene(ActionIndex action) const {
  if (action == 0) return past(end_of_time, end_of_time, true);
  const Deed& subject = deed(action);
  Scene scene = past(subject.since, view_.is_beforehand ? subject.since : subject.until, view_.history);
  scene.subject = {&subject, !view_.is_beforehand};
  if (prefixes_) add_chain(scene, subject);
  return scene;
}

void Viewer::add_chain(Scene& scene, const Deed& subject) const {
  const Graph graph = prefixes_->graph_through(subject.until);
  Selection made;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.author.action == subject.index && node.kind != NodeKind::command)
      made.endpoints.push_back({id, end_of_time});
  }
  for (auto& [action, flows] : flows_by_action(graph, why(graph, made))) {
    const auto found = deeds_.find(action);
    if (found != deeds_.end()) scene.chain.push_back({&found->second, std::move(flows)});
  }
  std::ranges::stable_partition(scene.chain,
                                [&](const Link& link) { return link.deed != &subject; });  // Actions can overlap.
  scene.omitted_links = scene.chain.size() - std::min(scene.chain.size(), most_links);
  scene.chain.erase(scene.chain.begin(), scene.chain.begin() + static_cast<ptrdiff_t>(scene.omitted_links));
}

std::map<ActionIndex, std::vector<std::string>> flows_by_action(const Graph& graph, const Trace& trace) {
  std::map<ActionIndex, std::vector<std::string>> flows;
  for (const ActionIndex action : trace.actions) flows[action];
  for (const Chapter& chapter : tell(graph, trace, Folding::on).chapters) {
    if (chapter.action == 0) continue;
    std::vector<std::string>& lines = flows[chapter.action];
    for (const Movement& movement : chapter.movements | std::views::take(most_flows_in_link)) {
      std::vector<std::string> parts;
      for (const auto* names : {&movement.inputs, &movement.programs, &movement.outputs}) {
        if (!names->empty()) parts.push_back(name_list(*names));
      }
      lines.push_back(fmt::format("{}", fmt::join(parts, " -> ")));
      if (!movement.remarks.empty()) lines.back() += fmt::format(" ({})", name_list(movement.remarks));
    }
    if (chapter.movements.size() > most_flows_in_link) {
      lines.push_back(fmt::format("and {} more", chapter.movements.size() - most_flows_in_link));
    }
  }
  return flows;
}

}  // namespace backtrail::monitors
