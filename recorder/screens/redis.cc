// Redis's commands, as arrays or as lines.
#include <algorithm>

#include "base/text.h"
#include "recorder/protocols/redis_wire.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::screens {
namespace {

/// Each takes far more memory here than on the wire.
constexpr int64_t most_words = int64_t{1} << 20;
constexpr size_t longest_count = 32;

class RedisScreen final : public Screen {
 public:
  std::optional<Passage> next(std::string_view bytes) override {
    std::optional<Passage> passage = bytes[0] == '*' ? read_array(bytes) : read_line(bytes);
    return passage || bytes.size() < longest_statement ? passage : give_up();
  }

  std::vector<Claim> worst_case() const override { return {unreadable_order(event::Engine::redis)}; }
  std::string refusal(const std::string& reason) const override { return "-NOPERM " + reason + "\r\n"; }

 private:
  Passage end_command(size_t size) {
    read_ = 0;
    count_.reset();
    if (words_.empty()) return {size};
    return {size, {redis_order(std::exchange(words_, {}))}};
  }

  std::optional<Passage> read_line(std::string_view bytes) {
    const size_t end = bytes.substr(0, redis::longest_line).find('\n');
    if (end == std::string_view::npos) return bytes.size() < redis::longest_line ? std::optional<Passage>() : give_up();
    words_ = redis::inline_words(bytes.substr(0, end));
    return end_command(end + 1);
  }

  /// Goes on from where it had got to.
  std::optional<Passage> read_array(std::string_view bytes) {
    while (!count_ || std::ssize(words_) < *count_) {
      std::string_view rest = bytes.substr(read_);
      // The server takes any byte for the line feed, so to wait for one could be to miss a command.
      const size_t end = std::min(rest.substr(0, longest_count).find('\r'), std::min(rest.size(), longest_count));
      if (rest.size() < end + 2) return std::nullopt;
      const std::string_view line = take_front(rest, end + 2);
      const std::optional<int64_t> number = redis::number_in(line);
      if (!number || (count_ ? line[0] != '$' || *number < 0 : *number > most_words)) return give_up();
      if (count_) {
        if (std::ssize(rest) - 2 < *number) return std::nullopt;
        words_.emplace_back(take_front(rest, *number));
        rest.remove_prefix(2);
      } else {
        count_ = number;
      }
      read_ = bytes.size() - rest.size();
    }
    return end_command(read_);
  }

  // Of the command so far.
  size_t read_ = 0;
  std::optional<int64_t> count_;
  std::vector<std::string> words_;
};

}  // namespace

Order redis_order(std::vector<std::string> words) {
  words.at(0).resize(redis::as_compared(words.at(0)).size());
  Order order{{.engine = event::Engine::redis, .text = words[0]}};
  // The debugger has commands of its own, with which it runs any of the server's.
  order.query.is_cut = words.size() > 1 && redis::is_named(words[0], "SCRIPT") && redis::is_named(words[1], "DEBUG");
  for (size_t place = 1; place < words.size() && !redis::takes_password(words[0]); ++place) {
    order.query.text.append(" ").append(words[place]);
  }
  order.query.parameters.assign(std::make_move_iterator(words.begin()), std::make_move_iterator(words.end()));
  return order;
}

std::shared_ptr<Screen> make_redis_screen() { return std::make_shared<RedisScreen>(); }

}  // namespace backtrail::recorder::screens
