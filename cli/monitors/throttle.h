// Keeps all who ask one monitor within its rates and the budget of tokens.
#pragma once

#include <condition_variable>
#include <mutex>
#include <random>

#include "analysis/monitors/definition.h"
#include "cli/monitors/asker.h"

namespace backtrail {

/// For any number of threads.
class Throttle {
 public:
  Throttle(const monitors::Pace& pace, uint64_t max_tokens) : pace_(pace), tokens_left_(max_tokens) {}

  /// Waits until a request that may take that many tokens can be sent, and sets them aside. Returns false if they will
  /// never be there, or after `close`.
  bool admit(uint64_t tokens);
  /// The request that was admitted for `reserved` has ended.
  void settle(uint64_t reserved, uint64_t spent);
  /// Waits before another try, after that many. A rate limit holds every thread back, since they share it. Returns
  /// false if the server asks for too long a wait, or after `close`.
  bool back_off(const Response& response, uint32_t tries);
  /// Ends every wait.
  void close();

 private:
  bool sleep_until(std::unique_lock<std::mutex>& lock, const Nanoseconds& time);

  const monitors::Pace pace_;
  std::mutex mutex_;  ///< Guards all below.
  std::condition_variable changed_;
  uint64_t tokens_left_;
  uint64_t reserved_ = 0;
  Nanoseconds next_turn_ = 0;
  bool is_closed_ = false;
  std::minstd_rand jitter_{std::random_device()()};
};

}  // namespace backtrail
