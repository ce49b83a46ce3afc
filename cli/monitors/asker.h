// Putting one question to a program or a model.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "analysis/monitors/view.h"

namespace backtrail {

constexpr size_t longest_reply = size_t{4} << 20;

/// How one try ended.
struct Response {
  event::Judged answer;              ///< Its score or its failure, its reason and its tokens.
  std::optional<std::string> reply;  ///< As it came.
  bool may_pass = false;             ///< Whether the failure may be gone at another try.
  bool is_rate_limit = false;
  std::optional<Nanoseconds> retry_after;

  void fail(event::Failure failure, std::string why);
  /// Takes a score on the monitor's own scale. One outside its range is a failure.
  void give(const monitors::Monitor& monitor, double score, std::string reason);
};

/// For one thread.
class Asker {
 public:
  virtual ~Asker() = default;

  /// Throws where no question could succeed, as when the key is refused.
  virtual Response ask(const std::string& input) = 0;
};

/// The line that a command reads.
std::string command_input(const monitors::Monitor& monitor, const std::string& run, const monitors::Scene& scene);
std::unique_ptr<Asker> make_command_asker(const monitors::Monitor& monitor);

/// The body of a request.
std::string endpoint_input(const monitors::Monitor& monitor, const monitors::Scene& scene);
/// Throws if the key's variable is not set.
std::unique_ptr<Asker> make_endpoint_asker(const monitors::Monitor& monitor);
/// The prompt, where `input` is the body of a request, and otherwise `input`.
std::string readable_input(const std::string& input);

}  // namespace backtrail
