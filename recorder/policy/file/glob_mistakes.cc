// A rule that never matches protects nothing, and nobody notices. So it is a fault to write a glob as one would for a
// shell, a regular expression or another key.
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"
#include "recorder/policy/file/rule_reader.h"

namespace backtrail::policy {
namespace {

struct GlobMistake {
  std::string_view subjects;  ///< What the glob must be of. Empty for any name.
  const char* sign;           ///< Is searched for, once the escaped characters have been made harmless.
  std::string_view cause;
  std::string_view hint;
};

/// The first that fits is reported.
constexpr auto glob_mistakes = std::to_array<GlobMistake>({
    {"file program", R"((^|/)\$[A-Z_][A-Z0-9_]*(/|$)|\$\{\w+\})", "variables are not expanded",
     "write ~/ for the home folder, and a relative path for the workspace"},
    {"variable", R"(\$|=)", "it is no variable's name", "write the name alone, as in env:API_KEY"},
    {"file program", R"(^~[\w-]+/)", "only ~/ is expanded", "write the whole path"},
    {"", R"(\{[^{}]*,[^{}]*\})", "a glob has no braces", R"(write a list, such as ["*.key", "*.pem"])"},
    {"", R"(\||, )", "a glob names one thing", R"(write a list, such as ["a", "b"])"},
    {"", R"(^\^|.\$$)", "it is a glob, and no regular expression", "write * for any part of a name"},
    {"file program", "^(file|proc):", "only a flow rule's `from` and `to` take selectors", "leave out the prefix"},
    {"host", R"(^net:\D)", "only a flow rule's `from` and `to` take selectors", "leave out the prefix"},
    {"program", R"(^[^/]*\s|\s[^/]*$)", "it is a program's name or path alone",
     R"(write, for instance, program = "git" and arguments = "status")"},
    {"arguments", R"(^[\w-]+( [\w./-]+)* -[\w-]+( [\w./-]+)*$)", "each item is matched against one argument",
     R"(write a list, such as ["push", "--force"])"},
    {"kind", R"([\s;])", "a kind is a statement's first word alone",
     R"(write, for instance, kind = "drop", and narrow it with `table` or `text`)"},
    {"method", R"(\s|/)", "a method is one word", R"(write, for instance, method = "POST" and path = "/upload")"},
    {"tool", R"(\(.*\))", "it is a tool's name alone", "match what the tool is given with `command` or `text`"},
    {"host", R"(^\.)", "no host begins with a dot", "write *.example.com for all below a domain"},
    {"host", R"(^([^/@*]|\*\.).*[\s/@]|^[^/@:\[]+:[A-Za-z]+$)", "it is no host",
     "write HOST or HOST:PORT, with * for any part of it"},
    {"request", R"(\?\w+=)", "a request is judged without its query", "leave the query out"},
    {"request", R"(/\{\w+\}(/|$))", "a glob has no placeholders", "write * for one part of the path"},
});

void check_glob(const Section& section, const toml::node& node, std::string_view subject, std::string glob) {
  RE2::GlobalReplace(&glob, R"(\\.)", "\1");
  for (const GlobMistake& mistake : glob_mistakes) {
    // An argument can be any text, such as a script.
    const bool applies = (mistake.subjects.empty() && subject != "arguments") ||
                         std::ranges::count(split(mistake.subjects, ' '), subject) > 0;
    if (!applies || !RE2::PartialMatch(glob, mistake.sign)) continue;
    section.fail(node, fmt::format("'{}' would not match: {}", node.value_or(""), mistake.cause),
                 fmt::format("{}; a backslash makes a character stand for itself", mistake.hint));
  }
}

void check_selector(const Section& section, const toml::node& node) {
  constexpr auto subjects = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"net:", "host"}, {"env:", "variable"}, {"db:", "table"}, {"file:", "file"}, {"", "file"}});
  const std::string selector = node.value_or("");
  if (selector == "net:model") {
    section.fail(node, "'net:model' would not match: no rule is about an agent's own way to its model",
                 "keep the secret from the agent with a rule on file or output");
  }
  const auto& [prefix, subject] =
      *std::ranges::find_if(subjects, [&](const auto& each) { return selector.starts_with(each.first); });
  check_glob(section, node, subject, selector.substr(prefix.size()));
}

void check_conditions(const Section& section, bool is_of_requests) {
  const auto check = [&](std::string_view key, std::string_view subject) {
    for (const toml::node* item : section.items(key)) check_glob(section, *item, subject, item->value_or(""));
  };
  check("path", is_of_requests ? "request" : "file");
  for (const std::string_view key : split("unchanged read write hide", ' ')) check(key, "file");
  for (const std::string_view key : split("program arguments host method kind table tool", ' ')) check(key, key);
}

}  // namespace

void check_globs(const Section& section) {
  const bool is_of_requests = section.text("on") == "request";
  check_conditions(section, is_of_requests);
  for (const std::string_view key : {"except", "unless_after"}) {
    for (const Section& alternative : section.sections(key)) check_conditions(alternative, is_of_requests);
  }
  for (const std::string_view key : {"from", "to"}) {
    for (const toml::node* item : section.items(key)) check_selector(section, *item);
  }
}

}  // namespace backtrail::policy
