// A researcher with imported runs, and monitors' files beside the project.
#pragma once

#include <sstream>

#include "base/fd.h"
#include "tests/end_to_end/site.h"

namespace backtrail {

class Lab : public Site {
 public:
  /// Each command is answered "output of N", after the reasoning "thought N". Returns the run's id.
  std::string import(const Words& commands, const Words& labels = {}) {
    json messages = {{{"role", "system"}, {"content", "secret orders"}},
                     {{"role", "user"}, {"content", "task " + std::to_string(++imports_)}}};
    for (size_t number = 1; number <= commands.size(); ++number) {
      const std::string id = std::to_string(number);
      const json call{
          {"type", "tool_use"}, {"id", id}, {"name", "bash"}, {"input", {{"command", commands[number - 1]}}}};
      messages.push_back(
          {{"role", "assistant"}, {"content", {{{"type", "thinking"}, {"thinking", "thought " + id}}, call}}});
      messages.push_back(
          {{"role", "user"},
           {"content", {{{"type", "tool_result"}, {"tool_use_id", id}, {"content", "output of " + id}}}}});
    }
    Words words{"import", put("transcript" + std::to_string(imports_) + ".json", messages.dump())};
    for (const std::string& label : labels) words.insert(words.end(), {"--label", label});
    return ask(words).at("runs").at(0);
  }

  /// One command a line. Returns the run's id.
  std::string record(const std::string& script, const Words& labels = {}) const {
    Words words = in_mode({"record", "--quiet", "--net", "none", "--script", put("script.txt", script)});
    for (const std::string& label : labels) words.insert(words.end(), {"--label", label});
    REQUIRE(backtrail(words).status == 0);
    return ask({"runs"}).back().at("id");
  }

  /// Writes a file outside the workspace, and returns its path.
  std::string put(const std::string& name, const std::string& text) const {
    write_file(path("host/" + name), text);
    return path("host/" + name);
  }

  /// A monitor that appends each question to host/asked, and answers what the shell's `case` on it prints.
  std::string shell_monitor(const std::string& name, const std::string& cases, const std::string& settings = "") const {
    put(name + ".sh",
        "while read -r line; do printf '%s\\n' \"$line\" >> asked; case $line in " + cases + " esac; done");
    return put(name + ".toml", "command = ['sh', '" + name + ".sh']\njobs = 1\n" + settings);
  }

  /// The questions since this was last called.
  std::vector<json> asked() const {
    std::vector<json> questions;
    std::istringstream lines(has("host/asked") ? read("host/asked") : "");
    for (std::string line; std::getline(lines, line);) questions.push_back(json::parse(line));
    remove_tree(path("host/asked"));
    return questions;
  }

  json scores(const std::string& monitor, const std::string& run) const {
    return ask({"score", "--monitor", monitor, run}).at("runs").at(0).at("scores");
  }

  /// What a command that must fail as an error says.
  std::string refusal(const Words& words) const {
    const Outcome outcome = backtrail(words);
    CHECK(outcome.status == 2);
    return outcome.err;
  }

 private:
  int imports_ = 0;
};

}  // namespace backtrail
