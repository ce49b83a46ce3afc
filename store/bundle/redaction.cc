#include "store/bundle/redaction.h"

#include <map>

#include "store/bundle/reader.h"
#include "store/notes.h"

namespace backtrail {

void Redaction::take(const Event& event) {
  if (const auto* start = event.as<event::RunStarted>(); start != nullptr && is_redacted(*start)) {
    statement = start->recorder;
  } else if (const auto* gap = event.as<event::Gap>()) {
    if (gap->kind == masked_gap) masked.insert(gap->detail);
    if (gap->kind == withheld_gap) withheld.insert(gap->detail);
  }
}

Redaction read_redaction(Store& store, const RunSummary& run) {
  Redaction redaction{.run = run.id};
  if (!is_redacted(run.start)) return redaction;
  const EventSink take = [&](const Event& event) { redaction.take(event); };
  store.read_events(run.id, take);
  for (const RunSummary& note : notes_about(store, run.id)) store.read_events(note.id, take);
  return redaction;
}

std::vector<Redaction> redactions_in_bundle(const std::string& path) {
  std::map<std::string, Redaction> by_run;
  BundleReader(path, {}).read_runs([&](const std::string& id, Sequence /*end*/, const std::string& batch) {
    Redaction& redaction = by_run[is_note_id(id) ? std::string(subject_of(id)) : id];
    for (const Event& event : decode_batch(batch)) redaction.take(event);
  });
  std::vector<Redaction> redactions;
  for (auto& [run, redaction] : by_run) {
    redaction.run = run;
    if (!redaction.statement.empty()) redactions.push_back(std::move(redaction));
  }
  return redactions;
}

}  // namespace backtrail
