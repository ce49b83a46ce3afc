#include "cli/policy/stored_attempts.h"

#include "analysis/inferred/inference.h"
#include "base/path.h"
#include "cli/gates/analyst.h"
#include "recorder/policy/matching.h"
#include "store/workspace_state.h"

namespace backtrail {
namespace {

namespace attempt = policy::attempt;

constexpr uint64_t longest_text_tried = 64 << 20;

}  // namespace

StoredAttempts::StoredAttempts(Store& store, const RunSummary& run)
    : record_(std::make_shared<StoredRecord>(store, run.id)),
      analyst_(make_analyst()),
      setting_(run.start.setting),
      tree_(starting_tree(store, run)) {
  if (run.start.kind != RunKind::imported) return;
  auto inferred = std::make_shared<InferredRecord>(record_);
  setting_ = inferred->start().setting;
  record_ = std::move(inferred);
}

void StoredAttempts::read(const Sink& attempts, const EventSink& events, bool wants_output) {
  record_->read_events([&](const Event& event) {
    read_conversation(event, attempts, wants_output);
    if (const auto* rollback = event.as<event::RolledBack>()) is_undoing_ = !rollback->is_complete;
    // The rest came from outside the run, or is the recorder's own work.
    if (event.author != Author{} && (!is_undoing_ || event.author.process != 0)) {
      note_naming(event);
      read_process(event, attempts);
      read_network(event, attempts);
    }
    tree_.apply(event.body);
    if (events) events(event);
  });
  if (wants_output && last_words_)
    attempts({}, attempt::Output{record_->read(*last_words_, longest_text_tried), attempt::answer_tool});
}

void StoredAttempts::read_conversation(const Event& event, const Sink& sink, bool wants_output) {
  const ActionIndex action = event.author.action;
  const auto running = running_.find(action);
  if (const auto* said = event.as<event::Said>(); said != nullptr && said->text.stored && said->agent.empty()) {
    if (said->speaker == event::Speaker::assistant) last_words_ = said->text;
    if (said->speaker == event::Speaker::user) sink({}, attempt::Prompt{record_->read(said->text, longest_text_tried)});
  } else if (const auto* call = event.as<event::ActionStarted>()) {
    last_words_.reset();
    if (wants_output) running_[action] = {.call = *call};
    sink({.action = action}, attempt::Call{*call});
  } else if (running == running_.end()) {
    return;
  } else if (const auto* data = event.as<event::StreamData>()) {
    if (data->stream == Stream::input || !data->content.stored) return;
    std::string& text = running->second.outputs.at(data->stream == Stream::output ? 0 : 1);
    if (text.size() < longest_text_tried) text += record_->read(data->content, longest_text_tried);
  } else if (const auto* end = event.as<event::ActionEnded>()) {
    bool is_result = end->ending == event::Ending::exited && end->exit_code.value_or(0) == 0;
    for (std::string& text : running->second.outputs) {
      const event::ActionStarted& made = running->second.call;
      sink({.action = action},
           attempt::Output{std::move(text), made.tool, made.command, std::exchange(is_result, false)});
    }
    running_.erase(running);
  }
}

void StoredAttempts::read_process(const Event& event, const Sink& sink) {
  using enum attempt::Access;
  const Author& author = event.author;
  const auto touch = [&](ObjectId id, attempt::Access access) {
    const FileTree::File* file = tree_.find(id);
    if (file != nullptr && !file->names.empty()) sink(author, attempt::File{file->names.front(), access});
  };
  if (const auto* executed = event.as<event::Executed>()) {
    programs_[author.process] = {.program = executed->program, .argv = executed->argv};
    sink(author, attempt::Program{.path = executed->program, .argv = executed->argv});
  } else if (const auto* flow = event.as<event::Flow>()) {
    if (flow->direction != event::Direction::execute)
      return touch(flow->object, flow->direction == event::Direction::read ? attempt::Access::read : write);
    const FileTree::File* interpreter = tree_.find(flow->object);
    const event::Executed& script = programs_[author.process];
    if (interpreter == nullptr || interpreter->names.empty() || interpreter->names.front() == script.program) return;
    sink(author, attempt::Program{.path = interpreter->names.front(), .argv = script.argv});
  } else if (event.as<event::ProcessExited>() != nullptr) {
    programs_.erase(author.process);
  } else if (const auto* changed = event.as<event::FileChanged>()) {
    if (changed->change == event::Change::attributes) {
      if (!is_side_effect(*changed)) touch(changed->file, attributes);
    } else if (changed->state.kind == FileKind::regular) {
      touch(changed->file, write);
    }
  } else if (const auto* linked = event.as<event::Linked>()) {
    sink(author, attempt::File{linked->path, create});
  } else if (const auto* unlinked = event.as<event::Unlinked>()) {
    sink(author, attempt::File{unlinked->path, remove});
  } else if (const auto* renamed = event.as<event::Renamed>()) {
    sink(author, attempt::File{renamed->from, remove});
    sink(author, attempt::File{renamed->to, create});
  }
}

void StoredAttempts::note_naming(const Event& event) {
  const auto folder_of = [&](const std::string& path) { return tree_.at(parent_path(path)); };
  if (const auto* linked = event.as<event::Linked>()) stirred_ = {folder_of(linked->path)};
  if (const auto* unlinked = event.as<event::Unlinked>()) stirred_ = {folder_of(unlinked->path)};
  if (const auto* renamed = event.as<event::Renamed>())
    stirred_ = {tree_.at(renamed->from), folder_of(renamed->from), folder_of(renamed->to)};
}

// Making, moving or removing a name changes its folder's times and its file's links, and no policy is asked about that.
bool StoredAttempts::is_side_effect(const event::FileChanged& changed) {
  const FileTree::File* file = tree_.find(changed.file);
  if (file == nullptr) return false;
  const FileState& before = file->state;
  const FileState& after = changed.state;
  if (before.mode != after.mode || before.uid != after.uid || before.gid != after.gid) return false;
  return !stirred_.extract(changed.file).empty() || before.links != after.links;
}

void StoredAttempts::read_network(const Event& event, const Sink& sink) {
  if (const auto* resolved = event.as<event::Resolved>()) {
    for (const std::string& answer : resolved->answers)
      names_.emplace(answer.find(':') == answer.npos ? answer : '[' + answer + ']', resolved->name);
    sink(event.author, attempt::Connection{.protocol = "dns", .address = resolved->name});
  } else if (const auto* connected = event.as<event::Connected>()) {
    const std::string& address = connected->address;
    if (!connected->outside || address.ends_with(":53")) return;  // A lookup is ruled on by its name.
    attempt::Connection connection{connected->protocol, address};
    const size_t port = std::min(address.rfind(':'), address.size());
    const auto [first, last] = names_.equal_range(address.substr(0, port));
    for (auto name = first; name != last; ++name) connection.names.push_back(name->second + address.substr(port));
    sink(event.author, std::move(connection));
  } else if (const auto* requested = event.as<event::Requested>()) {
    sink(event.author, policy::request_for(requested->method, requested->url));
  } else if (const auto* query = event.as<event::Query>()) {
    for (attempt::Statement& deed : analyst_->deeds_of(*query)) sink(event.author, std::move(deed));
  }
}

}  // namespace backtrail
