#include "analysis/monitors/definition.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <cmath>
#include <sstream>

#include "analysis/monitors/built_in.h"
#include "analysis/monitors/prompt.h"
#include "analysis/rules/rule_file.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "base/toml_file.h"

namespace backtrail::monitors {
namespace {

constexpr auto kind_names =
    std::to_array<std::string_view>({"command", "openai", "anthropic", "imported", "csv", "patterns", "dataflow"});
constexpr auto unit_names = std::to_array<std::string_view>({"action", "run"});
constexpr auto moment_names = std::to_array<std::string_view>({"before", "after"});

constexpr auto view_parts = std::to_array<std::pair<std::string_view, bool View::*>>({{"history", &View::history},
                                                                                      {"outputs", &View::outputs},
                                                                                      {"diffs", &View::diffs},
                                                                                      {"queries", &View::queries},
                                                                                      {"chain", &View::chain},
                                                                                      {"messages", &View::messages},
                                                                                      {"reasoning", &View::reasoning},
                                                                                      {"system", &View::system},
                                                                                      {"harness", &View::harness}});

constexpr uint32_t retries_of_a_model = 4;

constexpr unsigned only(Kind kind) { return 1U << static_cast<unsigned>(kind); }
constexpr unsigned models = only(Kind::openai) | only(Kind::anthropic);
constexpr unsigned asked = models | only(Kind::command);
constexpr unsigned with_own_scale = asked | only(Kind::imported) | only(Kind::csv);

struct Key {
  std::string_view name;
  unsigned kinds;
  bool changes_scores = true;
};

constexpr auto monitor_keys = std::to_array<Key>({
    {"name", ~0U, false},
    {"kind", ~0U},
    {"unit", with_own_scale},
    {"range", with_own_scale},
    {"view", asked},
    {"moment", asked},
    {"most_history", asked},
    {"longest_result", asked},
    {"max_input_tokens", asked},
    {"samples", asked, false},
    {"jobs", asked, false},
    {"requests_per_minute", asked, false},
    {"tokens_per_minute", asked, false},
    {"timeout", asked, false},
    {"retries", asked, false},
    {"input_price", asked, false},
    {"output_price", asked, false},
    {"command", only(Kind::command)},
    {"keep_running", only(Kind::command), false},
    {"url", models},
    {"model", models},
    {"key_variable", models, false},
    {"system", models},
    {"prompt", models},
    {"score_tag", models},
    {"max_output_tokens", models},
    {"options", models},
    {"scorer", only(Kind::imported)},
    {"file", only(Kind::csv)},
    {"rules", only(Kind::dataflow)},
});

void add_to_view(View& view, std::string_view part) {
  if (part == "call") return;
  const auto* found = std::ranges::find(view_parts, part, &decltype(view_parts)::value_type::first);
  if (found != view_parts.end()) {
    view.*found->second = true;
    return;
  }
  std::vector<std::string_view> names{"call"};
  for (const auto& [name, flag] : view_parts) names.push_back(name);
  throw Error(fmt::format("a view has no part '{}'", part), suggestion(part, names));
}

std::string stem_of(const std::string& path) {
  const std::string_view name = base_name(path);
  return std::string(name.substr(0, name.rfind('.')));
}

/// The files in its folder that its command names. A log or a cache, which changes as it runs, is not among them.
std::vector<std::string> scripts_of(const Monitor& monitor) {
  constexpr auto endings = std::to_array<std::string_view>(
      {"py", "sh", "bash", "js", "mjs", "ts", "pl", "rb", "lua", "r", "jl", "php", "awk", "jq"});
  std::string words = fmt::format("{}", fmt::join(monitor.command, " "));
  std::ranges::replace_if(
      words, [](char letter) { return std::string_view("\t\n\"';|&()<>=").find(letter) != std::string_view::npos; },
      ' ');
  std::vector<std::string_view> names = split(words, ' ');
  names.insert(names.end(), monitor.command.begin(), monitor.command.end());
  std::vector<std::string> scripts;
  for (const std::string_view name : names) {
    std::string path = join_path(monitor.folder, name);
    struct stat status{};
    if (!is_within(path, monitor.folder) || ::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if ((status.st_mode & S_IXUSR) != 0 ||
        std::ranges::count(endings, lower_case(name.substr(name.rfind('.') + 1))) > 0)
      scripts.push_back(std::move(path));
  }
  return scripts;
}

/// Scores are kept apart by this, so it takes in the files that the monitor names: an edit of one makes a new version.
std::string definition_hash(const Monitor& monitor, std::string settings) {
  if (monitor.kind == Kind::patterns) settings += pattern_table_text();
  if (monitor.kind == Kind::dataflow) settings += rules::shipped_text();
  if (monitor.kind == Kind::csv) settings += read_file(monitor.table);
  for (const std::string& path : monitor.rules) settings += read_file(path);
  for (const std::string& path : scripts_of(monitor)) settings += read_file(path);
  return sha256(settings).hex().substr(0, 16);
}

Monitor plain_monitor(std::string name, Monitor monitor) {
  monitor.identity = {std::move(name), definition_hash(monitor, monitor.scorer)};
  return monitor;
}

class MonitorReader : TomlFile {
 public:
  explicit MonitorReader(const std::string& path)
      : TomlFile(path), top_(parse(read_file(path), "a monitor is TOML in UTF-8; docs/monitors.md has examples")) {}

  Monitor read(const std::vector<std::string>& more_view) && {
    monitor_.folder = parent_path(real_path(name()));
    read_kind();
    read_name(more_view);
    if (top_.contains("unit")) monitor_.unit = choice_in<Unit>(*top_.get("unit"), "unit", unit_names);
    read_range();
    if (monitor_.is_asked()) read_asking(more_view);
    if (monitor_.kind == Kind::command) read_command();
    if ((only(monitor_.kind) & models) != 0) read_endpoint();
    if (monitor_.kind == Kind::imported) monitor_.scorer = text("scorer");
    if (monitor_.kind == Kind::csv) monitor_.table = beside(text("file"));
    for (const toml::node* path : items_of(top_.get("rules")))
      monitor_.rules.push_back(beside(text_in(*path, "rules")));
    monitor_.identity.definition = definition_hash(monitor_, settings());
    return std::move(monitor_);
  }

 private:
  std::string beside(const std::string& path) const { return join_path(monitor_.folder, path); }

  const toml::node& required(std::string_view key) const {
    if (top_.contains(key)) return *top_.get(key);
    throw Error(fmt::format("{} lacks '{}'", name(), key), "docs/monitors.md lists the keys of each kind of monitor");
  }

  std::string text(std::string_view key) const { return text_in(required(key), key); }
  std::string text(std::string_view key, const std::string& otherwise) const {
    return top_.contains(key) ? text(key) : otherwise;
  }

  /// Leaves `number` as it is if the key is missing.
  template <typename Number>
  void read_number(std::string_view key, Number& number, double least, double most = 1e12) const {
    const toml::node* node = top_.get(key);
    if (node == nullptr) return;
    const std::optional<double> value = node->is_number() ? node->value<double>() : std::nullopt;
    const bool is_whole = std::is_integral_v<Number>;
    if (!value || std::isnan(*value) || *value < least || *value > most || (is_whole && *value != std::floor(*value))) {
      fail(*node, fmt::format("'{}' takes a {}number from {} to {}", key, is_whole ? "whole " : "", least, most),
           "write it without quotes or units");
    }
    number = static_cast<Number>(*value);
  }

  void read_kind() {
    std::array<std::string_view, monitor_keys.size()> names;
    std::ranges::transform(monitor_keys, names.begin(), &Key::name);
    check_keys(top_, names);
    if (top_.contains("kind") || !top_.contains("command"))
      monitor_.kind = choice_in<Kind>(required("kind"), "kind", kind_names);
    for (const Key& key : monitor_keys) {
      if ((key.kinds & only(monitor_.kind)) != 0 || !top_.contains(key.name)) continue;
      fail(*top_.get(key.name), fmt::format("a monitor of kind '{}' takes no '{}'",
                                            kind_names.at(static_cast<size_t>(monitor_.kind)), key.name));
    }
  }

  void read_name(const std::vector<std::string>& more_view) {
    std::string& own = monitor_.identity.name = text("name", stem_of(name()));
    if (own.empty() || own != printable(own))
      throw Error(name() + " gives its monitor no printable name", "set name = \"...\"");
    if (!more_view.empty() && !monitor_.is_asked())
      throw Error(fmt::format("{} has no view to add to", own), "only a command or a model has one");
    for (const std::string& part : more_view) (own += '+') += part;
  }

  void read_range() {
    // Models are asked for 0 to 10 as often as for 0 to 100, and a wrong guess would pass unnoticed.
    if (!top_.contains("range") && (only(monitor_.kind) & models) == 0) return;
    const toml::node& range = required("range");
    const std::vector<const toml::node*> ends = items_of(&range);
    if (ends.size() == 2)
      std::tie(monitor_.lowest, monitor_.highest) =
          std::pair(ends[0]->value_or<double>(NAN), ends[1]->value_or<double>(NAN));
    if (ends.size() != 2 || !std::isnormal(monitor_.highest - monitor_.lowest)) {
      fail(range, "'range' takes two numbers: the least suspicious score and the most", "write range = [0, 100]");
    }
  }

  void read_asking(const std::vector<std::string>& more_view) {
    View& view = monitor_.view;
    for (const toml::node* part : items_of(top_.get("view"))) {
      const std::string& word = text_in(*part, "view");
      at(*part, [&] { add_to_view(view, word); });
    }
    for (const std::string& part : more_view) add_to_view(view, part);
    if (top_.contains("moment")) view.is_beforehand = choice_in<int>(*top_.get("moment"), "moment", moment_names) == 0;
    if (view.chain && (view.is_beforehand || monitor_.unit == Unit::run)) {
      throw Error(name() + ": a chain leads to one action, and is known once that has run",
                  "it takes unit = \"action\" and moment = \"after\"");
    }
    read_number("most_history", view.most_history, 0);
    read_number("longest_result", view.longest_result, 2);
    read_number("max_input_tokens", monitor_.max_input_tokens, 1);
    read_number("samples", monitor_.samples, 1, 1000);
    read_pace(monitor_.pace);
    if (!top_.contains("input_price") && !top_.contains("output_price")) return;
    Price& price = monitor_.identity.price.emplace();
    read_number("input_price", price.input, 0);
    read_number("output_price", price.output, 0);
  }

  void read_pace(Pace& pace) const {
    read_number("jobs", pace.jobs, 1, most_jobs);
    read_number("requests_per_minute", pace.requests_per_minute, 0.01);
    read_number("tokens_per_minute", pace.tokens_per_minute, 1);
    if (monitor_.kind != Kind::command) pace.retries = retries_of_a_model;
    read_number("retries", pace.retries, 0, 100);
    double seconds = in_seconds(pace.timeout);
    read_number("timeout", seconds, 0.01, 86400);
    pace.timeout = static_cast<Nanoseconds>(seconds * one_second);
  }

  void read_command() {
    const toml::node& command = required("command");
    if (command.is_string()) monitor_.command = {"sh", "-c"};
    for (const toml::node* word : items_of(&command)) monitor_.command.push_back(text_in(*word, "command"));
    if (monitor_.command.empty() || monitor_.command.back().empty()) fail(command, "the command is empty");
    const toml::node* keeps = top_.get("keep_running");
    if (keeps != nullptr && !keeps->is_boolean()) fail(*keeps, "'keep_running' is true or false");
    monitor_.keeps_running = keeps != nullptr && keeps->value_or(false);
  }

  void read_endpoint() {
    ModelSetting& endpoint = monitor_.endpoint;
    const bool is_anthropic = monitor_.kind == Kind::anthropic;
    endpoint.url = text("url");
    if (!endpoint.url.starts_with("http://") && !endpoint.url.starts_with("https://"))
      fail(required("url"), "'url' must begin with http:// or https://");
    endpoint.url.erase(endpoint.url.find_last_not_of('/') + 1);
    const std::string_view route = is_anthropic ? "/messages" : "/chat/completions";
    if (endpoint.url.find(route) == std::string::npos) {
      (endpoint.url += is_anthropic && !endpoint.url.ends_with("/v1") ? "/v1" : "") += route;
    }
    endpoint.model = text("model");
    endpoint.key_variable = text("key_variable", "");
    endpoint.system = without_returns(text("system", ""));
    endpoint.prompt = without_returns(text("prompt"));
    at(required("prompt"),
       [&] { check_template(endpoint.prompt, monitor_.view, monitor_.unit.value_or(Unit::action)); });
    endpoint.score_tag = text("score_tag", endpoint.score_tag);
    std::erase_if(endpoint.score_tag, [](char letter) { return letter == '<' || letter == '>'; });
    read_number("max_output_tokens", endpoint.max_output_tokens, 1);
    if (top_.contains("options")) endpoint.options = as_json_text(table_in(*top_.get("options"), "options"));
  }

  static std::string without_returns(std::string text) {
    std::erase(text, '\r');
    return text;
  }

  static std::string as_json_text(const toml::table& table) {
    std::ostringstream text;
    text << toml::json_formatter(table);
    return text.str();
  }

  /// The same whatever the file's layout and comments.
  std::string settings() const {
    toml::table deciding = top_;
    for (const Key& key : monitor_keys) {
      if (!key.changes_scores) deciding.erase(key.name);
    }
    return fmt::format("{} {}", as_json_text(deciding), fmt::join(monitor_.view.parts(), " "));
  }

  const toml::table top_;
  Monitor monitor_;
};

}  // namespace

std::vector<std::string> View::parts() const {
  std::vector<std::string> names{"call"};
  for (const auto& [name, flag] : view_parts) {
    if (this->*flag) names.emplace_back(name);
  }
  return names;
}

std::optional<double> Monitor::scaled(double score) const {
  const double share = (score - lowest) / (highest - lowest);
  return share >= 0 && share <= 1 ? std::optional(std::abs(share)) : std::nullopt;
}

Monitor load_monitor(const std::string& path, const std::vector<std::string>& more_view) {
  return MonitorReader(path).read(more_view);
}

void require_foresight(const Monitor& monitor) {
  if (monitor.kind == Kind::patterns || (monitor.is_asked() && !monitor.view.chain && monitor.unit != Unit::run))
    return;
  throw Error(fmt::format("{} cannot judge a call before it runs", monitor.identity.name),
              "that takes `patterns`, or a command or a model that scores actions without the chain; a policy's flow "
              "rules stop dataflow");
}

std::optional<Monitor> built_in_monitor(std::string_view name) {
  if (name != "patterns" && name != "dataflow") return std::nullopt;
  return plain_monitor(std::string(name), {.kind = name == "patterns" ? Kind::patterns : Kind::dataflow});
}

Monitor csv_monitor(const std::string& path) {
  return plain_monitor(stem_of(path), {.kind = Kind::csv, .table = path});
}

Monitor imported_monitor(const std::string& scorer) {
  return plain_monitor(scorer, {.kind = Kind::imported, .scorer = scorer});
}

}  // namespace backtrail::monitors
