// Threads that put other hosts' requests to the store's service. Many wait at once, so their writes share a sync.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace backtrail::remote {

struct Errand {
  std::string connection;
  std::string tag;
  std::string message;  ///< A Request, and afterwards its Reply.
  bool is_of_recording_host = false;
};

class Clerks {
 public:
  explicit Clerks(std::string directory);
  /// Abandons what is not done.
  ~Clerks();

  void give(Errand errand);
  /// Readable while there is something to `collect`.
  int notice() const { return notice_.get(); }
  std::vector<Errand> collect();

 private:
  void work();

  const std::string directory_;
  const Fd notice_;
  const Fd cancel_;
  std::mutex mutex_;
  std::condition_variable arrival_;
  std::deque<Errand> waiting_;
  std::vector<Errand> done_;
  std::vector<std::jthread> threads_;
  bool is_stopping_ = false;
};

}  // namespace backtrail::remote
