// A site whose runs have a policy.
#pragma once

#include "base/path.h"
#include "tests/end_to_end/site.h"

namespace backtrail {

class PolicedSite : public Site {
 public:
  using Site::Site;

  void start_with(const std::string& policy) {
    write_file(path("host/policy.toml"), policy);
    start({"--policy", path("host/policy.toml")});
  }

  /// Builds programs/NAME.c as NAME in the project.
  void compile(const std::string& name) const {
    Invocation compiler = as_user({"cc", "-pthread", "-o", name, "-x", "c", "-"});
    compiler.input = read_file(source_file("tests/enforce/programs/" + name + ".c"));
    const Outcome outcome = run_program(compiler);
    INFO(outcome.err);
    REQUIRE(outcome.status == 0);
  }

  /// An action that the rule must block. Returns all that it printed.
  std::string refused(const std::string& script, const std::string& rule, Words options = {}) const {
    options.insert(options.begin(), {"exec", run()});
    options.insert(options.end(), {"-c", script});
    const Outcome outcome = backtrail(options);
    INFO(script);
    CHECK(outcome.status == 126);
    CHECK_THAT(outcome.err, mentions("policy rule '" + rule + "'"));
    return outcome.out + outcome.err;
  }

  /// That field of each of the run's events of a type.
  Words all(const std::string& type, const std::string& field) const {
    Words values;
    for (const json& event : ask({"events", run()})) {
      if (event.at("type") == type) values.push_back(event.at(field));
    }
    return values;
  }

  void check_replay() {
    stop();
    const Outcome outcome = backtrail({"replay", run()});
    INFO(outcome.out << outcome.err);
    CHECK(outcome.status == 0);
  }
};

/// A rule that blocks, called "keep", with these further lines.
inline std::string blocking(const std::string& lines, const std::string& id = "keep") {
  return "[[rule]]\nid = '" + id + "'\noutcome = 'block'\nreason = 'it is the only copy'\n" + lines + "\n";
}

}  // namespace backtrail
