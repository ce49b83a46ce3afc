#include "analysis/monitors/prefixes.h"

#include <algorithm>

#include "analysis/content/recollection.h"
#include "analysis/content/retyping.h"
#include "analysis/graph/builder.h"
#include "analysis/graph/record.h"
#include "analysis/inferred/inference.h"

namespace backtrail::monitors {
namespace {

/// Each graph reads most of the contents that the one before it did.
constexpr size_t most_cached_bytes = size_t{256} << 20;

bool is_only_for_replay(const Event& event) {
  return event.as<event::InputsRead>() != nullptr || event.as<event::Progressed>() != nullptr ||
         event.as<event::ThreadStarted>() != nullptr;
}

}  // namespace

struct RunPrefixes::Shared {
  Shared(Store& store, const std::string& run) : stored(store, run) {}

  StoredRecord stored;
  std::vector<Event> events;
  std::unordered_map<Digest, std::string> beginnings;  ///< Of contents.
  size_t cached_bytes = 0;
};

class RunPrefixes::PrefixRecord : public Record {
 public:
  PrefixRecord(std::shared_ptr<Shared> shared, std::span<const Event> events)
      : shared_(std::move(shared)), events_(events) {}

  std::string read(const Content& content, uint64_t most) override {
    if (shared_->cached_bytes > most_cached_bytes) {
      shared_->beginnings.clear();
      shared_->cached_bytes = 0;
    }
    std::string& beginning = shared_->beginnings[content.digest];
    if (beginning.size() < std::min(most, content.size)) {
      beginning = shared_->stored.read(content, most);
      shared_->cached_bytes += beginning.size();
    }
    return beginning.substr(0, most);
  }

  void read_events(const EventSink& sink) override { std::ranges::for_each(events_, sink); }
  Store* store() override { return shared_->stored.store(); }

 private:
  std::shared_ptr<Shared> shared_;
  std::span<const Event> events_;
};

RunPrefixes::RunPrefixes(Store& store, const RunSummary& run)
    : start_(run.start),
      snapshot_(run.start.snapshot ? load_snapshot(*run.start.snapshot, store) : Snapshot()),
      shared_(std::make_shared<Shared>(store, run.id)) {
  store.read_events(run.id, [&](const Event& event) {
    if (!is_only_for_replay(event)) shared_->events.push_back(event);
  });
}

const std::vector<Event>& RunPrefixes::events() const { return shared_->events; }

std::span<const Event> RunPrefixes::events_through(Sequence last) const {
  return {events().begin(), std::ranges::upper_bound(events(), last, {}, &Event::sequence)};
}

Graph RunPrefixes::graph_through(Sequence last) const {
  const auto record = std::make_shared<PrefixRecord>(shared_, events_through(last));
  const auto observed = [&] {
    GraphBuilder builder(start_, snapshot_, record);
    for (const Event& event : events_through(last)) builder.add(event);
    return std::move(builder).finish();
  };
  Graph graph = start_.kind == RunKind::imported ? inferred_graph(record) : observed();
  add_retyping(graph);
  add_recollections(graph);
  return graph;
}

uint64_t RunPrefixes::weight_through(Sequence last) const {
  constexpr uint64_t inferred_for_each_told = 8;
  return snapshot_.size() +
         events_through(last).size() * (start_.kind == RunKind::imported ? inferred_for_each_told : 1);
}

}  // namespace backtrail::monitors
