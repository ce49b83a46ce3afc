#include "cli/monitors/throttle.h"

#include <algorithm>
#include <chrono>

namespace backtrail {
namespace {

constexpr Nanoseconds first_delay = one_second / 2;
constexpr Nanoseconds longest_delay = 30 * one_second;
constexpr Nanoseconds longest_asked_delay = 300 * one_second;

Nanoseconds time_for(double amount, double per_minute) {
  return per_minute == 0 ? 0 : static_cast<Nanoseconds>(std::min(amount / per_minute, 1e6) * 60 * one_second);
}

}  // namespace

/// `time` may move meanwhile.
bool Throttle::sleep_until(std::unique_lock<std::mutex>& lock, const Nanoseconds& time) {
  while (!is_closed_ && now(CLOCK_MONOTONIC) < time)
    changed_.wait_for(lock, std::chrono::nanoseconds(time - now(CLOCK_MONOTONIC)));
  return !is_closed_;
}

bool Throttle::admit(uint64_t tokens) {
  std::unique_lock lock(mutex_);
  // Requests that are under way seldom take all that was set aside for them.
  changed_.wait(lock, [&] { return is_closed_ || reserved_ == 0 || reserved_ + tokens <= tokens_left_; });
  if (reserved_ + tokens > tokens_left_) return false;
  reserved_ += tokens;
  if (!sleep_until(lock, next_turn_)) return false;
  next_turn_ = now(CLOCK_MONOTONIC) + std::max(time_for(1, pace_.requests_per_minute),
                                               time_for(static_cast<double>(tokens), pace_.tokens_per_minute));
  return true;
}

void Throttle::settle(uint64_t reserved, uint64_t spent) {
  const std::lock_guard lock(mutex_);
  reserved_ -= reserved;
  tokens_left_ -= std::min(tokens_left_, spent);
  changed_.notify_all();
}

bool Throttle::back_off(const Response& response, uint32_t tries) {
  if (response.retry_after > longest_asked_delay) return false;
  std::unique_lock lock(mutex_);
  const Nanoseconds doubled = std::min(first_delay << std::min(tries - 1, 16U), longest_delay);
  const Nanoseconds jittered = std::uniform_int_distribution<Nanoseconds>(doubled - doubled / 4, doubled)(jitter_);
  const Nanoseconds time = now(CLOCK_MONOTONIC) + response.retry_after.value_or(jittered);
  if (response.is_rate_limit) next_turn_ = std::max(next_turn_, time);
  return sleep_until(lock, time);
}

void Throttle::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

}  // namespace backtrail
