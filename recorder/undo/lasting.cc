#include "recorder/undo/lasting.h"

#include <fmt/core.h>

#include "base/overloaded.h"
#include "base/path.h"
#include "store/agent_state.h"
#include "store/exchange.h"

namespace backtrail::undo {

void LastingEffects::add(std::string line) {
  if (++counts_[line] == 1) lines_.push_back(std::move(line));
}

void LastingEffects::note(const Event& event) {
  std::visit(Overloaded{
                 [&](const event::Connected& connection) {
                   if (!connection.outside || connection.error != 0) return;
                   outside_.insert(connection.sent);
                   add(fmt::format("what was sent to {} {}", connection.protocol, connection.address));
                 },
                 [&](const event::Requested& request) {
                   if (outside_.contains(request.connection))
                     add(fmt::format("the request {} {}", request.method, request.url));
                 },
                 [&](const event::Query& query) {
                   if (query.engine == event::Engine::sqlite) return;  // It is a file like any other.
                   add(fmt::format("a statement to the {} server at {}", name_of(query.engine), query.server));
                 },
                 [&](const event::Gap& gap) {
                   if (gap.hides_flows) add(fmt::format("whatever was not seen ({}): {}", gap.kind, gap.detail));
                 },
                 [](const auto&) {},
             },
             event.body);
}

std::vector<std::string> LastingEffects::describe(const Journal& journal, const Survey& survey,
                                                  const RunSetting& setting) const {
  std::vector<std::string> lines;
  lines.reserve(survey.conflicts.size() + survey.losses.size() + lines_.size());
  const auto name = [&](const std::string& path) { return relative_path(path, setting.workspace); };
  for (const auto& [path, how] : survey.conflicts)
    lines.push_back(fmt::format("{}: somebody else has {} it", name(path), how));
  for (const auto& [path, reason] : survey.losses) lines.push_back(fmt::format("{}: {}", name(path), reason));
  for (const std::string& line : lines_) {
    lines.push_back(counts_.at(line) == 1 ? line : fmt::format("{} ({} times)", line, counts_.at(line)));
  }
  std::set<std::string, std::less<>> whole;  // Folders that came or went with all that they hold.
  for (const FileChange& change : journal.changes()) {
    if (is_within(change.path, setting.workspace) || is_agent_state(setting.state, change.path)) continue;
    if (change.kind != ChangeKind::modified) whole.insert(change.path);
    if (whole.contains(parent_path(change.path))) continue;
    lines.push_back(fmt::format("{}: {} outside the workspace", change.path, name_of(change.kind)));
  }
  return lines;
}

}  // namespace backtrail::undo
