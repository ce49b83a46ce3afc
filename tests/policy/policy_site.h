// A site whose runs are under a policy.
#pragma once

#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "tests/end_to_end/site.h"

namespace backtrail {

class PolicySite : public Site {
 public:
  explicit PolicySite(const std::string& policy, Mode mode = usual_mode()) : Site(mode) { write_file(file(), policy); }

  std::string file() const { return path("host/policy.toml"); }
  void begin() { start({"--policy", file()}); }

  /// `command` under the policy, with `rest` after the options.
  Invocation under_policy(const std::string& command, const Words& rest) const {
    Words words = in_mode({command, "--policy", file()});
    words.insert(words.end(), rest.begin(), rest.end());
    return invocation(words);
  }

  /// Waits until something is held, and returns that.
  json await_hold() const {
    const Nanoseconds deadline = now(CLOCK_MONOTONIC) + 60 * one_second;
    json held;
    while ((held = ask({"approve"}).at("held")).empty() && now(CLOCK_MONOTONIC) < deadline) ::usleep(10'000);
    REQUIRE(held.size() == 1);
    return held[0];
  }

  /// "RULING RULE" for each decision on an action of the last run.
  Words rulings(int action) const { return rulings_in(ask({"log", "last"}).at(action - 1).at("decisions")); }

  static Words rulings_in(const json& decisions) {
    Words lines;
    for (const json& one : decisions)
      lines.push_back(one.at("ruling").get<std::string>() + ' ' + one.at("rule").get<std::string>());
    return lines;
  }

  void check_replay() const {
    if (container_modes().empty()) return;
    const json replay = ask({"replay", "last"});
    INFO(replay.dump(1));
    CHECK(replay.at("identical") == true);
  }
};

}  // namespace backtrail
