#include "store/uploader.h"

#include <sys/eventfd.h>

#include <span>

#include "base/blocked_signals.h"
#include "store/backend.h"
#include "store/format/codec.h"

namespace backtrail {
namespace {

constexpr size_t full_load = size_t{2} << 20;
constexpr std::chrono::milliseconds longest_delay(200);

size_t size_of(const std::string& text) { return sizeof(std::string) + text.size(); }
size_t size_of(const event::Value& value) { return value ? size_of(*value) : sizeof value; }

template <typename Item>
size_t size_of(const std::vector<Item>& items) {
  size_t size = 0;
  for (const Item& item : items) size += size_of(item);
  return size;
}

/// Only these can make an event much larger than its struct.
size_t text_size(const Event& event) {
  if (const auto* action = event.as<event::ActionStarted>())
    return 2 * action->command.size() + action->arguments.size();
  if (const auto* executed = event.as<event::Executed>())
    return size_of(executed->argv) + size_of(executed->environment_changes);
  if (const auto* request = event.as<event::Requested>()) return request->url.size();
  if (const auto* schema = event.as<event::SchemaFound>()) return size_of(schema->definitions);
  const auto* query = event.as<event::Query>();
  if (query == nullptr) return 0;
  return query->text.size() + query->error.size() + size_of(query->parameters) + size_of(query->columns) +
         size_of(query->rows);
}

request::Batch next_batch(std::span<const Event> events) {
  EncodedBatch encoded = encode_batch(events);
  request::Batch batch{.bytes = std::move(encoded.bytes),
                       .first = events.front().sequence,
                       .events = static_cast<uint32_t>(encoded.events)};
  for (const Event& event : events.first(encoded.events)) {
    if (event.as<event::ActionStarted>() != nullptr) ++batch.actions;
    if (event.as<event::RunEnded>() != nullptr) batch.ends_run = true;
  }
  return batch;
}

}  // namespace

Uploader::Uploader(std::string store_directory, std::string run)
    : store_directory_(std::move(store_directory)),
      run_(std::move(run)),
      cancel_(must([] { return ::eventfd(0, EFD_CLOEXEC); }, "make an eventfd")) {
  const BlockedSignals for_new_thread;
  thread_ = std::thread([this] { send_until_stopped(); });
}

Uploader::~Uploader() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_.notify_one();
  ::eventfd_write(cancel_.get(), 1);
  thread_.join();
}

void Uploader::add(Event event) {
  const size_t size = text_size(event);
  add_to(&Load::events, std::move(event), size);
}

void Uploader::add(Blob blob) {
  const size_t size = blob.bytes.size();
  add_to(&Load::blobs, std::move(blob), size);
}

void Uploader::add_last_snapshot(KeyValue record) { add_to(&Load::last_snapshots, std::move(record), 0); }

template <typename Item>
void Uploader::add_to(std::vector<Item> Load::* list, Item item, size_t extra_weight) {
  std::unique_lock lock(mutex_);
  progress_.wait(lock, [&] { return waiting_.weight < full_load || failure_; });
  if (failure_) throw Error(*failure_);
  const bool was_empty = waiting_.weight == 0;
  (waiting_.*list).push_back(std::move(item));
  waiting_.weight += sizeof(Item) + extra_weight;
  if (was_empty || waiting_.weight >= full_load) work_.notify_one();
}

void Uploader::sync() {
  std::unique_lock lock(mutex_);
  hurry_ = waiting_.weight > 0;
  work_.notify_one();
  progress_.wait(lock, [&] { return (waiting_.weight == 0 && !sending_) || failure_; });
  if (failure_) throw Error(*failure_);
}

void Uploader::throw_if_failed() {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(*failure_);
}

void Uploader::send_until_stopped() {
  const auto fail = [&](Error error) {
    const std::lock_guard lock(mutex_);
    failure_ = std::move(error);
    progress_.notify_one();
  };
  try {
    const std::unique_ptr<Backend> service = connect_to_service(store_directory_, cancel_.get());
    while (std::optional<Load> load = next_load()) service->ask(encode(std::move(*load)));
  } catch (const Error& error) {
    fail(error);
  } catch (const std::exception& error) {
    fail(Error(fmt::format("cannot store run {}: {}", run_, error.what())));
  }
}

std::optional<Uploader::Load> Uploader::next_load() {
  std::unique_lock lock(mutex_);
  sending_ = false;
  progress_.notify_one();
  work_.wait(lock, [&] { return stopping_ || waiting_.weight > 0; });
  work_.wait_for(lock, longest_delay, [&] { return stopping_ || hurry_ || waiting_.weight >= full_load; });
  if (stopping_) return std::nullopt;
  sending_ = true;
  hurry_ = false;
  progress_.notify_one();
  return std::exchange(waiting_, {});
}

request::Append Uploader::encode(Load load) const {
  request::Append append{.run = run_, .added = added_, .last_snapshots = std::move(load.last_snapshots)};
  for (const Blob& blob : load.blobs) append.blobs.push_back({std::string(blob.digest.raw()), encode_blob(blob)});
  std::span<const Event> events = load.events;
  if (!events.empty() && events.front().sequence == 0) append.start = encode_batch(events.first(1)).bytes;
  while (!events.empty()) {
    append.batches.push_back(next_batch(events));
    events = events.subspan(append.batches.back().events);
  }
  return append;
}

}  // namespace backtrail
