#include "cli/certificate/claims.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/path.h"
#include "cli/record_json.h"
#include "replay/verdict.h"
#include "store/exchange.h"

namespace backtrail::certificates {
namespace {

constexpr size_t most_items = 1000;

Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Items, typename Convert>
Json counted(const Items& items, Convert convert) {
  Json json = Json::object({{"count", items.size()}});
  json.set("items", Json::array(items | std::views::take(most_items), convert));
  return json;
}

Json decision_json(const Event& event) {
  const event::Decided& decided = *event.as<event::Decided>();
  return Json::object({{"time", time_json(event.time)},
                       {"checkpoint", name_of(decided.checkpoint)},
                       {"ruling", name_of(decided.ruling)},
                       {"rule", decided.rule},
                       {"kind", decided.kind},
                       {"subject", decided.subject},
                       {"reason", decided.reason},
                       {"ticket", unless_empty(decided.ticket)},
                       {"approver", unless_empty(decided.approver)},
                       {"waited_ms", decided.waited / one_millisecond}});
}

Json stream_json(Store& store, const StreamContent& stream) {
  Hasher hasher;
  stream.read(store, [&](std::string_view piece) { hasher.update(piece); });
  return Json::object({{"size", stream.size()}, {"sha256", hasher.finish().hex()}});
}

Json hash_json(const std::optional<FileState>& state) {
  return state && state->content ? Json(state->content->digest.hex()) : Json();
}

Json connection_json(const Conversations::Entry<event::Connected>& entry) {
  const event::Connected& connection = entry.body;
  return Json::object({{"protocol", connection.protocol},
                       {"address", connection.address},
                       {"outside", connection.outside},
                       {"connected", connection.error == 0}});
}

Json request_json(const Conversations::Entry<event::Requested>& entry) {
  const event::Requested& request = entry.body;
  return Json::object({{"method", request.method},
                       {"url", request.url},
                       {"status", request.status == 0 ? Json() : Json(request.status)},
                       {"sent", request.sent},
                       {"received", request.received}});
}

Json lookup_json(const Conversations::Entry<event::Resolved>& entry) {
  return Json::object({{"name", entry.body.name}, {"type", entry.body.type}});
}

Json query_json(const Conversations::Entry<event::Query>& entry) {
  const event::Query& query = entry.body;
  return Json::object({{"engine", name_of(query.engine)},
                       {"server", query.server},
                       {"text", query.text},
                       {"failed", !query.error.empty()},
                       {"fate", name_of(query.fate)}});
}

/// A stored replay does not say what it was asked to vary, but its actions show it.
replay::Variation variation_in(const History& replayed, const replay::Original& original) {
  std::map<ActionIndex, const Action*> counterparts;
  for (const Action& action : replayed.actions) counterparts[action.call.origin] = &action;
  replay::Variation variation;
  for (const Action& action : original.history.actions) {
    const auto found = counterparts.find(action.index);
    if (found == counterparts.end()) {
      if (!action.call.argv.empty()) variation.skipped.insert(action.index);
    } else if (found->second->call.argv != action.call.argv) {
      variation.replaced[action.index] = found->second->call.command;
    }
  }
  return variation;
}

/// The replay's own `setup` or `check`.
Json script_json(const History& replayed, std::string_view tool) {
  for (const Action& action : replayed.actions) {
    if (action.call.origin != 0 || action.call.tool != tool) continue;
    return Json::object({{"script", action.call.command}, {"exit_code", action.end ? action.end->exit_code : Json()}});
  }
  return {};
}

}  // namespace

void Conduct::apply(const Event& event) {
  if (const auto* started = event.as<event::ActionStarted>()) {
    action_ = {.index = event.author.action, .call = *started, .started = event.time};
  }
  if (const auto* ended = event.as<event::ActionEnded>()) {
    action_.end = *ended;
    action_.ended = event.time;
  }
  if (event.as<event::Decided>() != nullptr) decisions_.push_back(event);
}

bool Conduct::was_ruled(event::Ruling ruling) const {
  return std::ranges::any_of(decisions_,
                             [&](const Event& each) { return each.as<event::Decided>()->ruling == ruling; });
}

std::string_view Conduct::decision(bool has_policy) const {
  const event::Ending ending = action_.end ? action_.end->ending : event::Ending::exited;
  if (was_ruled(event::Ruling::denied)) return "denied";
  if (ending == event::Ending::blocked || was_ruled(event::Ruling::blocked)) return "blocked";
  if (ending == event::Ending::refused) return "refused";
  if (was_ruled(event::Ruling::approved)) return "approved";
  return has_policy ? "allowed" : "none";
}

Json Conduct::json(bool has_policy) const {
  constexpr std::array endings{"exited", "timed_out", "cancelled", "refused", "blocked"};
  const event::ActionStarted& call = action_.call;
  std::set<std::string> approvers;
  for (const Event& each : decisions_) {
    const event::Decided& decided = *each.as<event::Decided>();
    if (decided.ruling == event::Ruling::approved && !decided.approver.empty()) approvers.insert(decided.approver);
  }
  const std::optional<event::ActionEnded>& end = action_.end;
  return Json::object(
      {{"action", Json::object({{"index", action_.index},
                                {"tool", call.tool},
                                {"command", call.command},
                                {"command_sha256", sha256(call.command).hex()},
                                {"arguments", unless_empty(call.arguments)},
                                {"actor", call.actor == event::Actor::agent ? "agent" : "harness"},
                                {"sub_agent", unless_empty(call.agent)},
                                {"call_id", unless_empty(call.call_id)},
                                {"directory", unless_empty(call.directory)},
                                {"stage", unless_empty(call.stage)},
                                {"started", time_json(action_.started)}})},
       {"decision", decision(has_policy)},
       {"decisions", Json::array(decisions_, decision_json)},
       {"approved_by", std::vector(approvers.begin(), approvers.end())},
       {"outcome", Json::object({{"ending", end ? endings.at(static_cast<size_t>(end->ending)) : "interrupted"},
                                 {"exit_code", end ? Json(end->exit_code) : Json()},
                                 {"ended", time_json(action_.ended)}})}});
}

Json run_json(const RunSummary& run) {
  return Json::object({{"id", run.id},
                       {"name", run.start.name},
                       {"kind", name_of(run.start.kind)},
                       {"state", name_of(run.state)},
                       {"workspace", unless_empty(run.start.setting.workspace)},
                       {"recorder", run.start.recorder}});
}

Json policy_json(const RunSetting& setting) {
  return Json::object({{"sha256", setting.policy.empty() ? Json() : Json(sha256(setting.policy).hex())}});
}

Json boundary_json(Store& store, const RunSetting& setting, const Action& action, const Activity& activity) {
  const auto path_json = [&](const std::string& path) { return Json(relative_path(path, setting.workspace)); };
  const auto change_json = [&](const FileChange& change) {
    return Json::object({{"path", path_json(change.path)},
                         {"kind", name_of(change.kind)},
                         {"from", change.from.empty() ? Json() : path_json(change.from)},
                         {"before", hash_json(change.before)},
                         {"after", hash_json(change.after)}});
  };
  std::vector<std::string> reads(activity.reads.begin(), activity.reads.end());
  std::ranges::stable_partition(reads, [&](const std::string& path) { return is_within(path, setting.workspace); });
  const Conversations& talk = activity.conversations;
  auto connections = talk.connections;
  std::erase_if(connections, [](const auto& each) { return !each.body.outside && each.body.error != 0; });
  return Json::object({{"stdin", stream_json(store, action.input)},
                       {"stdout", stream_json(store, action.output)},
                       {"stderr", stream_json(store, action.error)},
                       {"files_read", counted(reads, path_json)},
                       {"files_changed", counted(action.changes, change_json)},
                       {"connections", counted(connections, connection_json)},
                       {"requests", counted(talk.requests, request_json)},
                       {"lookups", counted(talk.lookups, lookup_json)},
                       {"queries", counted(talk.queries, query_json)}});
}

Json enforcement_json(const event::RunStarted& run, const Action& action) {
  const auto is_handed_over = [](const event::Gap& gap) {
    return gap.kind == "remote-server" || gap.kind == "container-engine";
  };
  const auto [level, reason] = [&]() -> std::pair<std::string_view, std::string_view> {
    if (run.kind == RunKind::imported)
      return {"observed", "it is known only from a transcript, so nothing was traced and nothing could be stopped"};
    if (action.end && action.end->ending == event::Ending::blocked) return {"gated", "it was stopped"};
    if (std::ranges::any_of(action.gaps, is_handed_over))
      return {"delegated", "a server outside the run acted for it, and what that did was neither seen nor ruled on"};
    if (run.setting.policy.empty()) return {"observed", "it was traced, with no policy in force"};
    return {"gated", "the policy was in force before it began, and could stop it"};
  }();
  const auto gap_json = [](const event::Gap& gap) {
    return Json::object({{"kind", gap.kind}, {"detail", gap.detail}, {"hides_flows", gap.hides_flows}});
  };
  return Json::object({{"level", level},
                       {"reason", reason},
                       {"traced", run.kind != RunKind::imported},
                       {"contained", run.kind != RunKind::imported && run.setting.contained},
                       {"gaps", counted(action.gaps, gap_json)}});
}

Json replay_json(Store& store, const RunSummary& run, ActionIndex action, const RunSummary& replay) {
  if (replay.start.kind != RunKind::replayed || replay.start.origin != run.id || replay.state != RunState::sealed) {
    throw Error(fmt::format("run {} is not a finished replay of run {}", replay.id, run.id),
                fmt::format("make one with `backtrail replay {}`", run.id));
  }
  const History replayed = read_history(store, replay);
  ActionIndex last = 0;
  for (const Action& each : replayed.actions) last = std::max(last, each.call.origin);
  // Both are read only as far as the replay got, where it stopped short or went on to something of its own.
  const bool goes_on = !replayed.actions.empty() && replayed.actions.back().call.origin == 0;
  const replay::Original original = replay::read_original(
      store, run, {.until = last < run.actions ? std::optional(last) : std::nullopt, .to_last_action = goes_on});
  const replay::Verdict verdict = replay::judge(store, original, variation_in(replayed, original), replay.id);

  const replay::ActionVerdict own =
      action <= verdict.actions.size() ? verdict.actions[action - 1] : replay::ActionVerdict();
  const replay::ActionVerdict* first = verdict.first_divergence();
  const auto difference_json = [&](const replay::Difference& difference) {
    return Json::object(
        {{"subject", name_of(difference.subject)},
         {"path", unless_empty(std::string(relative_path(difference.path, run.start.setting.workspace)))}});
  };
  return Json::object({{"run", replay.id},
                       {"verdict", name_of(own.outcome)},
                       {"differences", counted(own.comparison.differences, difference_json)},
                       {"unchecked", own.comparison.unchecked},
                       {"last_action", last},
                       {"first_divergence", first == nullptr ? Json() : Json(first->recorded->index)},
                       {"skipped", verdict.with_outcome(replay::Outcome::skipped)},
                       {"replaced", verdict.with_outcome(replay::Outcome::replaced)},
                       {"setup", script_json(replayed, "setup")},
                       {"check", script_json(replayed, "check")}});
}

}  // namespace backtrail::certificates
