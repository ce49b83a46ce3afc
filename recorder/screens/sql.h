// What the screens for PostgreSQL and MySQL have in common.
#pragma once

#include <set>

#include "base/digest.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::screens {

/// Messages state their length, and few of them matter. A statement is judged when it is prepared, and again each time
/// after the first that it is run.
class SqlScreen : public Screen {
 public:
  std::optional<Passage> next(std::string_view bytes) final {
    if (to_come_ == 0) return next_message(bytes);
    return pass(bytes, to_come_);
  }

  std::vector<Claim> worst_case() const final { return {unreadable_order(engine_)}; }

 protected:
  explicit SqlScreen(event::Engine engine) : engine_(engine) {}

  virtual std::optional<Passage> next_message(std::string_view bytes) = 0;

  /// Lets a message of that size go as it comes.
  Passage pass(std::string_view bytes, size_t size, std::vector<Claim> claims = {}) {
    to_come_ = size - std::min(size, bytes.size());
    return {size - to_come_, std::move(claims)};
  }

  void use(std::string_view database) { database_ = database; }

  Order order(std::string_view text) const {
    return {{.engine = engine_, .database = database_, .text = std::string(text)}};
  }

  Order prepare(std::string_view text) {
    constexpr size_t most_unrun = size_t{64} << 10;  // One that is forgotten is only judged once more.
    if (unrun_.size() == most_unrun) unrun_.clear();
    unrun_.insert(sha256(text));
    return order(text);
  }

  Order run(std::string_view text) {
    Order prepared = order(text);
    prepared.is_judged = !unrun_.extract(sha256(text)).empty();
    return prepared;
  }

  /// Makes those the orders that an upload would be for, and returns them.
  const std::vector<Claim>& start(std::vector<Claim> claims) { return started_ = std::move(claims); }

  /// The client sends the rows that an order asked for, which it may have read only since.
  std::vector<Claim> upload() const {
    std::vector<Claim> claims = started_;
    for (Claim& claim : claims) {
      auto& started = std::get<Order>(claim);
      started.is_judged = !started.query.is_cut;
    }
    return claims;
  }

 private:
  event::Engine engine_;
  std::string database_;
  size_t to_come_ = 0;
  std::multiset<Digest> unrun_;  ///< The texts that have been prepared, and not run since.
  std::vector<Claim> started_;
};

}  // namespace backtrail::recorder::screens
