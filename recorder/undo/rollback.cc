#include "recorder/undo/rollback.h"

#include <sys/file.h>

#include <algorithm>

#include "base/error.h"
#include "recorder/session/protocol.h"
#include "recorder/undo/past.h"
#include "recorder/undo/put_back.h"
#include "store/file_state.h"
#include "store/layout.h"
#include "store/notes.h"
#include "store/workspace_state.h"

namespace backtrail::undo {
namespace {

void add_omissions(Fields& fields, const std::string& name, const std::vector<Omission>& omissions) {
  for (const auto& [path, reason] : omissions) fields.add(name, path).add(name + "_reason", reason);
}

std::vector<Omission> omissions_in(const Fields& fields, const std::string& name) {
  std::vector<Omission> omissions;
  const std::vector<std::string> reasons = fields.all(name + "_reason");
  for (std::string& path : fields.all(name)) omissions.push_back({std::move(path), reasons.at(omissions.size())});
  return omissions;
}

/// The run may be a stranger's, or its folder's name may have passed to another.
Fd open_recorded_folder(const RunSummary& run, const FileTree& tree) {
  const std::string& path = run.start.setting.workspace;
  Fd folder = try_open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  const std::optional<FileState> state = folder ? stat_file(folder.get(), "") : std::nullopt;
  const FileTree::File* recorded = tree.find(tree.at(path));
  if (state && recorded != nullptr && state->inode == recorded->state.inode && state->born == recorded->state.born) {
    return folder;
  }
  throw Error(fmt::format("{} is not the folder that run {} worked in", path, run.id),
              "name that folder with --workspace DIR, or have `backtrail checkout` write the state to a new one");
}

/// Returns whether the last of the rollbacks that the run's own log does not account for is unfinished.
bool allow_for_earlier_ones(Store& store, const RunSummary& run, Past& past) {
  std::set<ActionIndex> states;
  bool is_unfinished = past.unfinished.has_value();
  if (is_unfinished) states.insert(*past.unfinished);
  for (const Event& event : noted_rollbacks(store, run.id)) {
    states.insert(event.as<event::RolledBack>()->to);
    is_unfinished = !event.as<event::RolledBack>()->is_complete;
  }
  for (const ActionIndex state : states) past.journal.allow_for(read_past(store, run, state).journal);
  return is_unfinished;
}

}  // namespace

Request decode_request(const std::string& payload) {
  const Fields fields(payload);
  if (fields.text("to").empty() || fields.number("to") < 0 || fields.number("to") > UINT32_MAX) {
    throw Error("the rollback names no state");
  }
  return {static_cast<ActionIndex>(fields.number("to")), fields.number("keep_edits") != 0};
}

std::string encode_outcome(const Outcome& outcome) {
  const event::RolledBack& rollback = outcome.rollback;
  Fields fields;
  fields.add("cause", name_of(rollback.cause)).add("complete", rollback.is_complete ? 1 : 0);
  for (const ActionIndex action : rollback.actions) fields.add("action", action);
  fields.add_all("path", rollback.paths).add_all("lasting", rollback.lasting);
  add_omissions(fields, "conflict", outcome.conflicts);
  add_omissions(fields, "loss", outcome.losses);
  return fields.payload();
}

Outcome roll_back_live(const std::string& store, const std::string& run, const Request& request) {
  const Fd socket = recorder::connect_to_session(session_directory(store, run));
  if (!socket) throw Error(fmt::format("run {} is starting or stopping", run), "try again in a moment");
  send_frame(socket.get(), recorder::message::roll_back,
             Fields().add("to", request.to).add("keep_edits", request.keeps_edits ? 1 : 0).payload());
  const std::optional<Frame> reply = receive_frame(socket.get());
  if (reply && reply->kind == recorder::message::failure) recorder::throw_failure(reply->payload);
  if (!reply || reply->kind != recorder::message::undone) {
    throw Error(fmt::format("the recorder of run {} ended before the rollback did", run), "run it again to finish it");
  }
  const Fields fields(reply->payload);
  Outcome outcome{{.to = request.to,
                   .is_complete = fields.number("complete") != 0,
                   .paths = fields.all("path"),
                   .lasting = fields.all("lasting")},
                  omissions_in(fields, "conflict"),
                  omissions_in(fields, "loss")};
  for (const std::string& action : fields.all("action")) outcome.rollback.actions.push_back(std::stoul(action));
  return outcome;
}

Outcome roll_back_stopped(Store& store, const RunSummary& run, const Request& request, const std::string& folder) {
  require_snapshot(run);
  if (run.start.kind == RunKind::replayed) {
    throw Error(
        fmt::format("run {} is a replay, whose workspace ended with it", run.id),
        fmt::format("`backtrail checkout {} DIR --at {}` writes that state to a new folder", run.id, request.to));
  }
  Past past = read_past(store, run, request.to);
  Fd root = folder.empty() ? open_recorded_folder(run, past.tree) : open_file(folder, O_RDONLY | O_DIRECTORY);
  if (::flock(root.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("another rollback is at work in that folder", "wait for it to end");
  }
  const Attempt attempt = allow_for_earlier_ones(store, run, past) ? Attempt::resumed : Attempt::first;

  const RunSetting& setting = run.start.setting;
  Workspace workspace(std::move(root), setting.workspace, run.id);
  Contents contents(store, setting);
  const Survey survey = take_survey(workspace, past.journal, past.tree, contents, attempt);
  Outcome outcome{{.to = request.to,
                   .actions = past.actions,
                   .paths = survey.changed,
                   .lasting = past.lasting.describe(past.journal, survey, setting)},
                  survey.conflicts,
                  survey.losses};
  if (!survey.conflicts.empty() && !request.keeps_edits) return outcome;

  const auto note = [&] { write_note(store, rollback_topic, note_start(run.id, ""), {{.body = outcome.rollback}}); };
  note();
  if (const std::vector<std::string> failures = put_back(workspace, survey, contents); !failures.empty()) {
    throw Error("the rollback is unfinished: " + failures.front(), "remove the cause, and run it again to finish it");
  }
  outcome.rollback.is_complete = true;
  note();
  return outcome;
}

std::vector<Event> noted_rollbacks(Store& store, const std::string& run) {
  std::vector<Event> events;
  read_notes(store, note_prefix(rollback_topic, run), [&](const std::string& /*note*/, Event&& event) {
    if (event.as<event::RolledBack>() != nullptr) events.push_back(std::move(event));
  });
  std::ranges::stable_sort(events, {}, &Event::time);
  return events;
}

}  // namespace backtrail::undo
