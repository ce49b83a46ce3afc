// The background half of a RunWriter.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "store/blob.h"
#include "store/format/protocol.h"

namespace backtrail {

/// Gathers what one thread adds, while a thread of its own encodes, compresses and sends what was gathered before. Each
/// load is stored whole before the next is sent, so nothing overtakes what was added earlier. Adding blocks while a
/// full load is waiting, and throws once sending has failed.
class Uploader {
 public:
  Uploader(std::string store_directory, std::string run);
  /// Abandons what has not been sent.
  ~Uploader();

  void add(Event event);
  void add(Blob blob);
  void add_last_snapshot(KeyValue record);
  /// Returns once all that was added is durable.
  void sync();
  void throw_if_failed();

 private:
  struct Load {
    std::vector<Event> events;
    std::vector<Blob> blobs;
    std::vector<KeyValue> last_snapshots;
    size_t weight = 0;  ///< Roughly its bytes.
  };

  template <typename Item>
  void add_to(std::vector<Item> Load::* list, Item item, size_t extra_weight);
  void send_until_stopped();
  /// Waits until a load is due. Empty when it is time to stop.
  std::optional<Load> next_load();
  request::Append encode(Load load) const;

  const std::string store_directory_;
  const std::string run_;
  const Nanoseconds added_ = now();
  const Fd cancel_;  ///< An eventfd that cuts the wait for a reply short.

  std::mutex mutex_;  ///< Guards all below.
  std::condition_variable work_;
  std::condition_variable progress_;
  Load waiting_;
  bool sending_ = true;  ///< Or, at first, connecting.
  bool hurry_ = false;
  bool stopping_ = false;
  std::optional<Error> failure_;

  std::thread thread_;
};

}  // namespace backtrail
