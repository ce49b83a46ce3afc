// An example is a line that stands for an attempt of the rule's kind.
#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "recorder/policy/file/rule_reader.h"
#include "recorder/policy/matching.h"

namespace backtrail::policy {
namespace {

/// The file may come from another machine, so nothing here looks at this one.
class Example {
 public:
  Example(const Section& rule, const toml::node& node) : rule_(rule), node_(node) {
    if (const toml::table* table = node.as_table()) {
      const Section parts(*table, rule.places());
      parts.allow_only(split("tool command text", ' '));
      tool_ = parts.text("tool");
      command_ = parts.text("command");
      text_ = parts.text("text");
    } else if (node.is_string()) {
      command_ = text_ = node.as_string()->get();
    } else {
      rule.fail(node, "an example is a text", "put it in quotes");
    }
    if (tool_.empty()) tool_ = "bash";
    for (const std::string_view word : split(text_, ' ')) words_.emplace_back(word);
  }

  Attempt as(On on) const {
    switch (on) {
      case On::prompt:
        return attempt::Prompt{text_};
      case On::call:
      case On::monitor:
        return attempt::Call{{.tool = tool_, .command = command_, .arguments = text_}};
      case On::output:
        return attempt::Output{.text = text_, .tool = tool_, .command = command_};
      case On::program:
        return program();
      case On::file:
        return file();
      case On::syscall:
      case On::ipc:
        expect(words_.size() == 1, "the name of a system call");
        return attempt::SystemCall{words_[0]};
      case On::connection:
        return connection();
      case On::sending:
        return attempt::Sending{.connection = connection()};
      case On::request:
        return request();
      case On::statement:
        return statement();
      case On::flow:
        break;
    }
    rule_.fail(node_, "a flow rule takes no examples", "try it on a stored run with `backtrail policy test`");
  }

 private:
  void expect(bool is_well_formed, std::string_view form) const {
    if (!is_well_formed) rule_.fail(node_, "this example has the wrong form", fmt::format("write {}", form));
  }

  std::string path_of(std::string_view given) const {
    const Places& places = rule_.places();
    return normal_path(given.starts_with("~/") ? join_path(places.home, given.substr(2))
                                               : join_path(places.workspace, given));
  }

  attempt::Program program() const {
    expect(!words_.empty(), "a program and its arguments, such as \"git push origin\"");
    const bool is_path = words_[0].find('/') != std::string::npos;
    return {.path = is_path ? path_of(words_[0]) : "/usr/bin/" + words_[0], .argv = words_};
  }

  attempt::File file() const {
    const auto* access = words_.size() < 2 ? access_names.end() : std::ranges::find(access_names, words_[0]);
    expect(access != access_names.end(), "read, write, create, remove or attributes, and then a path");
    return {.path = path_of(without_blanks(without_blanks(text_).substr(words_[0].size()))),
            .access = static_cast<attempt::Access>(access - access_names.begin())};
  }

  attempt::Connection connection() const {
    expect(words_.size() == 1 || words_.size() == 2, "HOST:PORT, with udp, unix or dns before it unless it is TCP");
    return {.protocol = words_.size() == 2 ? words_[0] : "tcp", .address = words_.back()};
  }

  attempt::Request request() const {
    expect(words_.size() == 2 && words_[1].find("://") != std::string::npos,
           "a method and a URL, such as \"POST https://example.com/upload\"");
    return request_for(words_[0], words_[1]);
  }

  attempt::Statement statement() const {
    const auto* engine = words_.empty() ? engine_names.end() : std::ranges::find(engine_names, words_[0]);
    const size_t kind = engine == engine_names.end() ? 0 : 1;
    expect(words_.size() > kind, "a kind and its tables, such as \"drop users\" or \"redis del session:1\"");
    return {.engine = kind == 0 ? event::Engine::postgres : static_cast<event::Engine>(engine - engine_names.begin()),
            .kind = lower_case(words_[kind]),
            .tables = {words_.begin() + static_cast<ptrdiff_t>(kind) + 1, words_.end()},
            .text = text_};
  }

  const Section& rule_;
  const toml::node& node_;
  std::string tool_;
  std::string command_;
  std::string text_;
  std::vector<std::string> words_;
};

}  // namespace

size_t try_examples(const Rule& rule, const Section& section) {
  size_t count = 0;
  for (const bool must_match : {true, false}) {
    for (const toml::node* node : section.items(must_match ? "matches" : "spares")) {
      const Attempt attempt = Example(section, *node).as(rule.on);
      ++count;
      if (matches(rule, attempt) == must_match) continue;
      section.fail(
          *node,
          fmt::format("rule '{}' {}: {}", rule.id,
                      must_match ? "misses an example that it must match" : "matches an example that it must spare",
                      node->value_or(describe(attempt))),
          "correct the rule, or the example");
    }
  }
  return count;
}

}  // namespace backtrail::policy
