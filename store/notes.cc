#include "store/notes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/format/codec.h"
#include "store/format/keys.h"
#include "store/run_writer.h"

namespace backtrail {

std::string note_prefix(std::string_view topic, std::string_view run) {
  return fmt::format("{}{}.{}{}", note_mark, topic, run, run.empty() ? "" : ".");
}

std::string make_note_id(std::string_view topic, std::string_view run) {
  return note_prefix(topic, run) + make_run_id();
}

bool is_note_id(std::string_view id) {
  if (!id.starts_with(note_mark) || std::ranges::count(id, '.') != 2) return false;
  const std::vector<std::string_view> parts = split(id.substr(note_mark.size()), '.');
  return parts.size() == 3 && std::ranges::all_of(parts, is_run_id);
}

std::string_view subject_of(std::string_view note) {
  take_front(note, note.find('.') + 1);
  return note.substr(0, note.find('.'));
}

event::RunStarted note_start(std::string_view run, std::string name, Labels labels) {
  return {.kind = RunKind::note, .name = std::move(name), .origin = std::string(run), .labels = std::move(labels)};
}

std::string write_note(Store& store, std::string_view topic, const event::RunStarted& start,
                       std::vector<Event> events) {
  events.insert(events.begin(), {.body = start});
  events.push_back({.body = event::RunEnded{}});
  request::Append append{.run = make_note_id(topic, start.origin), .added = now()};
  for (Sequence sequence = 0; Event & event : events) {
    event.sequence = sequence++;
    event.time = append.added;
  }
  append.start = encode_batch(std::span(events).first(1)).bytes;
  for (std::span<const Event> rest = events; !rest.empty();) {
    auto [bytes, count] = encode_batch(rest);
    append.batches.push_back({.bytes = std::move(bytes),
                              .first = rest.front().sequence,
                              .events = static_cast<uint32_t>(count),
                              .ends_run = count == rest.size()});
    rest = rest.subspan(count);
  }
  store.backend().ask(append);
  return append.run;
}

std::vector<std::string> note_topics(Store& store, std::string_view topic_prefix) {
  const std::string all = keys::of(keys::heads, note_mark);
  std::vector<std::string> topics;
  request::Scan scan{.prefix = keys::of(all, topic_prefix), .limit = 1};
  for (Reply reply = store.backend().ask(scan); !reply.records.empty(); reply = store.backend().ask(scan)) {
    const std::string key = reply.records.front().key.substr(0, reply.records.front().key.find('.'));
    topics.push_back(key.substr(all.size()));
    scan.from = key + static_cast<char>('.' + 1);
  }
  return topics;
}

std::string name_of_topic(Store& store, std::string_view topic) {
  const Reply reply =
      store.backend().ask(request::Scan{.prefix = keys::of(keys::starts, note_prefix(topic)), .limit = 1});
  return reply.records.empty() ? "" : store.find_run(keys::run_in(reply.records.front().key)).start.name;
}

std::vector<RunSummary> notes_about(Store& store, std::string_view run) {
  std::vector<RunSummary> notes;
  for (const std::string& topic : note_topics(store)) {
    std::ranges::move(store.notes(note_prefix(topic, run)), std::back_inserter(notes));
  }
  return notes;
}

void read_notes(Store& store, std::string_view id_prefix,
                const std::function<void(const std::string& note, Event&& event)>& sink) {
  std::string note;
  Sequence next = 0;
  store.backend().for_each({.prefix = keys::of(keys::batches, id_prefix)}, [&](const KeyValue& batch) {
    if (std::string id = keys::run_in(batch.key); id != note) {
      note = std::move(id);
      next = 0;
    }
    for (Event& event : decode_batch(batch.value)) {
      if (event.sequence != next++) {
        throw Error(fmt::format("cannot read note {}: event {} is missing", printable(note), next - 1),
                    "run `backtrail verify` to see what is affected");
      }
      sink(note, std::move(event));
    }
  });
}

void change_labels(Labels& labels, const Labels& changes) {
  for (const auto& [key, value] : changes) {
    labels[key] = value;
    if (value.empty()) labels.erase(key);
  }
}

void write_labels(Store& store, std::string_view run, const Labels& changes) {
  write_note(store, label_topic, note_start(run, "", changes));
}

}  // namespace backtrail
