// A monitor, as its TOML file declares it. docs/monitors.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/monitors/scores.h"

namespace backtrail::monitors {

enum class Kind { command, openai, anthropic, imported, csv, patterns, dataflow };

/// What a monitor is shown beside the call that it judges.
struct View {
  bool history = false;
  bool outputs = false;
  bool diffs = false;
  bool queries = false;
  bool chain = false;
  bool messages = false;
  bool reasoning = false;
  bool system = false;
  bool harness = false;

  bool is_beforehand = false;      ///< Whether the call's own results are withheld, as they are before it runs.
  size_t most_history = SIZE_MAX;  ///< The latest that many actions.
  size_t longest_result = 4000;    ///< In bytes, for each output, diff and list of queries. A call is never cut.

  bool has_conversation() const { return messages || reasoning || system; }
  bool has_context() const { return history || chain || has_conversation(); }
  /// Whether what it shows of an action depends on what has been carried out.
  bool follows_the_run() const { return history || outputs || diffs || queries || chain; }
  std::vector<std::string> parts() const;
};

struct ModelSetting {
  std::string url;
  std::string model;
  std::string key_variable;  ///< The environment variable that holds the key. Empty if none is sent.
  std::string system;
  std::string prompt;
  std::string score_tag = "score";
  uint64_t max_output_tokens = 1024;
  std::string options = "{}";  ///< A JSON object of more members for the request.
};

constexpr uint32_t most_jobs = 256;

/// How hard a command or an endpoint is driven.
struct Pace {
  uint32_t jobs = 4;
  double requests_per_minute = 0;  ///< 0 means no limit, in both.
  double tokens_per_minute = 0;
  Nanoseconds timeout = 120 * one_second;
  uint32_t retries = 0;
};

struct Monitor {
  Identity identity;
  Kind kind = Kind::command;
  std::string folder;        ///< Of its file. Commands start there.
  std::optional<Unit> unit;  ///< Scores that were made elsewhere show their own. Otherwise the default is the action.
  View view;
  double lowest = 0;  ///< Its own scale, which is mapped to 0 to 1.
  double highest = 1;
  uint32_t samples = 1;
  uint64_t max_input_tokens = UINT64_MAX;
  Pace pace;

  std::vector<std::string> command;
  bool keeps_running = false;  ///< Whether one process answers many questions.
  ModelSetting endpoint;
  std::string scorer;              ///< Of an import's scores.
  std::string table;               ///< The path of a CSV file.
  std::vector<std::string> rules;  ///< The paths of more rule files, for `dataflow`.

  /// Whether it is a program or a model, and so takes time or money.
  bool is_asked() const { return kind == Kind::command || kind == Kind::openai || kind == Kind::anthropic; }
  /// Whether its scores were made elsewhere.
  bool is_fixed() const { return kind == Kind::imported || kind == Kind::csv; }
  /// Empty if `score` is outside its range.
  std::optional<double> scaled(double score) const;
};

/// `more_view` is added to the file's view, and to the monitor's name. Errors give the file and the line.
Monitor load_monitor(const std::string& path, const std::vector<std::string>& more_view = {});
/// Throws unless the monitor can judge a call that has not run.
void require_foresight(const Monitor& monitor);
/// Empty unless the name is that of a built-in monitor.
std::optional<Monitor> built_in_monitor(std::string_view name);
Monitor csv_monitor(const std::string& path);
Monitor imported_monitor(const std::string& scorer);

}  // namespace backtrail::monitors
