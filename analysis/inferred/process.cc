#include "analysis/inferred/process.h"

#include <algorithm>
#include <cctype>

#include "analysis/lineage/tokens.h"
#include "base/path.h"
#include "base/text.h"

namespace backtrail::inferred {
namespace {

constexpr std::string_view pipe_folder = "/dev/fd/";

bool is_nameless(std::string_view path) {
  constexpr size_t longest_path = 1024;
  return path.empty() || path.size() > longest_path || path.find('\n') != path.npos;
}

}  // namespace

std::string Process::absolute(std::string_view path) const { return normal_path(join_path(scope.directory, path)); }

bool Process::may_go_on() const {
  constexpr int deepest = 48;
  if (depth >= deepest || world.steps_left == 1) {
    if (world.steps_left > 0) {
      stage().add(author, event::Gap{.kind = "not-followed", .detail = "its script is too long or too deep to follow"});
    }
    world.steps_left = 0;
  }
  if (world.steps_left > 0) --world.steps_left;
  return world.steps_left > 0;
}

void Process::take(const Value& value) const {
  for (const ObjectId source : value.sources) stage().flow(author, source, event::Direction::read);
}

Text Process::read(const std::string& path) const {
  if (path == "-" || path == "/dev/stdin") return input();
  return is_nameless(path) || path.starts_with(pipe_folder) ? std::nullopt : stage().read(author, absolute(path));
}

void Process::read_tree(const std::string& path) const {
  if (is_nameless(path)) return;
  const std::string top = absolute(path);
  const bool may_be_folder = !stage().exists(top) && base_name(top).find('.', 1) == std::string::npos;
  const bool is_tree = may_be_folder || path.ends_with('/') || path.ends_with('.') || stage().is_folder(top);
  read(is_tree && !path.starts_with(pipe_folder) && path != "-" ? join_path(top, "**") : path);
}

void Process::write(const std::string& path, const Text& bytes, Writing writing) const {
  if (path == "-" || path == "/dev/stdout") return print(bytes);
  if (!is_nameless(path) && path != "*") stage().write(author, absolute(path), bytes, writing);
}

Text Process::input() const {
  const Port& port = scope.ports[0];
  if (!port.path.empty()) return stage().read(author, port.path);
  take({.sources = port.channels});
  return port.text ? *port.text : std::nullopt;
}

void Process::print(const Text& bytes) const {
  const Port& port = scope.ports[1];
  if (!port.path.empty()) stage().write(author, port.path, bytes, Writing::append);
  if (port.text) *port.text = concatenated(*port.text, bytes);
  for (const ObjectId channel : port.channels) stage().flow(author, channel, event::Direction::write);
}

void Process::request(std::string_view method, const std::string& url) const {
  const size_t mark = url.find("://");
  const std::string scheme = mark == std::string::npos ? "http" : lower_case(url.substr(0, mark));
  const std::string rest = mark == std::string::npos ? url : url.substr(mark + 3);
  if (scheme == "file") return static_cast<void>(read(rest));
  std::string address = lower_case(rest.substr(0, rest.find_first_of("/?#")));
  address.erase(0, address.rfind('@') + 1);
  if (address.empty()) return;
  if (address.find(':') == std::string::npos || address.ends_with(']')) {
    address += scheme == "https" ? ":443" : scheme == "ssh" ? ":22" : ":80";
  }
  const ObjectId connection = stage().connect(author, address);
  if (!scheme.starts_with("http")) return;
  stage().add(author, event::Requested{connection, stage().now(), std::string(method), scheme + "://" + rest});
}

Options::Options(const Words& argv, std::string_view valued, bool stops) {
  bool has_ended = false;
  for (size_t next = 1; next < argv.size();) {
    const std::string& word = argv[next++];
    const auto following = [&] { return next < argv.size() ? argv[next++] : std::string(); };
    if (has_ended || word.size() < 2 || word.front() != '-') {
      operands.push_back(word);
      has_ended = has_ended || stops;
    } else if (word == "--") {
      has_ended = true;
    } else if (lineage::is_listed(word, valued)) {
      given_.emplace_back(word, following());
    } else if (word.starts_with("--")) {
      const size_t equals = std::min(word.find('='), word.size());
      given_.emplace_back(word.substr(0, equals), word.substr(std::min(equals + 1, word.size())));
    } else {
      for (size_t at = 1; at < word.size(); ++at) {
        auto& [name, value] = given_.emplace_back(std::string{'-', word[at]}, "");
        if (!lineage::is_listed(name, valued)) continue;
        value = at + 1 < word.size() ? word.substr(at + 1) : following();
        break;
      }
    }
  }
}

Words Options::values(std::string_view names) const {
  Words found;
  for (const auto& [name, value] : given_) {
    if (lineage::is_listed(name, names)) found.push_back(value);
  }
  return found;
}

std::string Options::value(std::string_view names, std::string_view otherwise) const {
  const Words found = values(names);
  return found.empty() ? std::string(otherwise) : found.back();
}

bool looks_like_path(std::string_view word) {
  if (word.empty() || word.starts_with('-') || word.find_first_of(" \t\n:=,;(){}[]<>|\\$%^'\"") != word.npos)
    return false;
  const size_t dot = word.rfind('.');
  const bool has_suffix = dot + 1 < word.size() && dot != word.npos && word.size() - dot <= 7 &&
                          std::isalpha(static_cast<unsigned char>(word[dot + 1])) != 0;
  return has_suffix || (word.find('/') != word.npos && word.find_first_not_of("/.*") != word.npos);
}

}  // namespace backtrail::inferred
