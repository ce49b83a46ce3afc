#include "analysis/redaction/event_texts.h"

#include <fmt/format.h>

#include <concepts>
#include <utility>

namespace backtrail::redaction {
namespace {

template <typename Body, typename... Bodies>
concept OneOf = (std::same_as<Body, Bodies> || ...);

/// It has no case for "any other", so that a new kind of event does not compile until its texts are listed here.
class TextVisitor {
 public:
  explicit TextVisitor(const TextSink& sink) : sink_(sink) {}

  void operator()(OneOf<event::RunEnded, event::StreamData, event::ActionEnded, event::Assigned, event::ProcessStarted,
                        event::ProcessExited, event::Flow, event::Exchanged, event::ThreadStarted, event::InputsRead,
                        event::Listed, event::Progressed, event::Shown> auto& /*without_texts*/) const {}

  void operator()(event::RunStarted& start) const {
    RunSetting& setting = start.setting;
    NetworkSetting& network = setting.network;
    give(TextKind::prose, "name", start.name);
    if (start.kind == RunKind::imported) give(TextKind::path, "name", start.origin);
    give_labels(start.labels);
    give(TextKind::variable, "variables", setting.environment);
    give(TextKind::path, "names of files", setting.workspace, setting.excluded, setting.exposed, setting.hidden,
         setting.persisted, setting.state);
    give(TextKind::prose, "settings", setting.host_name, setting.image_name, setting.masked, setting.policy,
         network.forwarded, network.untouched, network.trusted, network.model);
    give_words("agent's arguments", setting.agent);
  }

  void operator()(event::ActionStarted& call) const {
    give(TextKind::prose, "command", call.tool, call.command, call.arguments, call.call_id, call.agent, call.stage);
    give_words("command", call.argv);
    give(TextKind::path, "names of files", call.directory);
    give(TextKind::variable, "variables", call.environment_changes);
  }

  void operator()(event::Executed& executed) const {
    give(TextKind::path, "names of files", executed.program, executed.directory);
    give_words("arguments", executed.argv);
    give(TextKind::variable, "variables", executed.environment_changes);
  }

  void operator()(event::FileFound& found) const {
    give(TextKind::path, "names of files", found.path, found.state.target);
  }
  void operator()(OneOf<event::FileChanged, event::Stamped> auto& file) const {
    give(TextKind::path, "names of files", file.state.target);
  }
  void operator()(OneOf<event::Linked, event::Unlinked> auto& link) const {
    give(TextKind::path, "names of files", link.path);
  }
  void operator()(event::Renamed& renamed) const { give(TextKind::path, "names of files", renamed.from, renamed.to); }
  void operator()(event::ChannelOpened& opened) const { give_address(opened.name); }
  void operator()(event::Connected& connected) const { give_address(connected.address); }

  void operator()(event::Requested& request) const {
    give(TextKind::prose, "requests", request.method);
    give(TextKind::url, "requests", request.url);
  }

  void operator()(event::Resolved& lookup) const { give(TextKind::host, "lookups", lookup.name, lookup.answers); }

  void operator()(event::Query& query) const {
    give_address(query.server);
    give(TextKind::path, "names of files", query.database, query.attached);
    give(TextKind::prose, "queries", query.text, query.parameters, query.error, query.columns);
    give(TextKind::prose, "rows", query.rows);
  }

  void operator()(event::SchemaFound& schema) const {
    give_address(schema.server);
    give(TextKind::path, "names of files", schema.database);
    give(TextKind::prose, "definitions", schema.definitions);
  }

  void operator()(OneOf<event::Gap, event::Strayed> auto& remark) const {
    give(TextKind::prose, "remarks", remark.detail);
  }
  void operator()(event::Said& said) const { give(TextKind::prose, "messages", said.agent); }
  void operator()(event::Scored& score) const { give(TextKind::prose, "scores", score.scorer, score.explanation); }
  void operator()(event::Judged& judged) const { give(TextKind::prose, "monitor's reason", judged.reason); }
  void operator()(event::Minimized& found) const { give(TextKind::prose, "check", found.check, found.setup); }

  void operator()(event::Decided& decided) const {
    give(TextKind::prose, "decisions", decided.rule, decided.subject, decided.reason, decided.approver);
  }

  void operator()(event::RolledBack& rollback) const {
    give(TextKind::path, "names of files", rollback.paths);
    give(TextKind::prose, "remarks", rollback.lasting);
  }

 private:
  void give_one(TextKind kind, std::string_view what, std::string& text) const {
    if (!text.empty()) sink_(kind, what, text);
  }
  void give_one(TextKind kind, std::string_view what, event::Value& value) const {
    if (value) give_one(kind, what, *value);
  }
  template <typename Item>
  void give_one(TextKind kind, std::string_view what, std::vector<Item>& items) const {
    for (Item& item : items) give_one(kind, what, item);
  }
  void give(TextKind kind, std::string_view what, auto&... fields) const { (give_one(kind, what, fields), ...); }

  void give_address(std::string& address) const {
    give(address.starts_with('/') ? TextKind::path : TextKind::host, "addresses", address);
  }

  /// As one line, since a secret can follow its option, or be spread over several words.
  void give_words(std::string_view what, std::vector<std::string>& words) const {
    std::string line = fmt::format("{}", fmt::join(words, " "));
    const size_t size = line.size();
    give(TextKind::prose, what, line);
    if (line.size() != size) {
      words = {words.front(), line};
      return give(TextKind::prose, what, words.front());
    }
    for (size_t at = 0; std::string & word : words) {
      word = line.substr(at, word.size());
      at += word.size() + 1;
    }
  }

  void give_labels(Labels& labels) const {
    for (const auto& [key, value] : std::exchange(labels, {})) {
      std::string entry = fmt::format("{}={}", key, value);
      const size_t size = entry.size();
      give(TextKind::variable, "labels", entry);
      const size_t equals = entry.size() == size ? key.size() : entry.find('=');
      labels[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }

  const TextSink& sink_;
};

}  // namespace

void for_each_text(EventBody& body, const TextSink& sink) { std::visit(TextVisitor(sink), body); }

}  // namespace backtrail::redaction
