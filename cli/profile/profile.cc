#include "cli/profile/profile.h"

#include <toml++/toml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/toml_depth.h"
#include "cli/network_options.h"

namespace backtrail::profile {
namespace {

std::string nearest_key(std::string_view name) {
  std::array<std::string_view, keys.size()> names;
  std::ranges::transform(keys, names.begin(), &Key::name);
  return suggestion(name, names);
}

class Reader {
 public:
  explicit Reader(const Places& places) : places_(places), profile_{.path = places.file} {}

  Profile read(std::string_view text) && {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      throw Error(places_.file + " is in UTF-16", "save it as UTF-8");
    }
    if (const std::optional<size_t> line = line_of_too_deep_key(text)) {
      line_ = *line;
      throw Error(at_line(fmt::format("a key has over {} parts", most_key_parts)));
    }
    try {
      read_keys(toml::parse(text));
    } catch (const toml::parse_error& error) {
      line_ = error.source().begin.line;
      throw Error(at_line(error.description()), "a profile is TOML in UTF-8, with every value in quotes");
    } catch (const Error& error) {
      throw Error(at_line(error.what()), error.hint());
    }
    return std::move(profile_);
  }

 private:
  std::string at_line(std::string_view text) const { return fmt::format("{}:{}: {}", places_.file, line_, text); }

  void read_keys(const toml::table& top) {
    for (const auto& [name, node] : top) {
      line_ = name.source().begin.line;
      if (std::ranges::count(keys, name.str(), &Key::name) > 0) continue;
      throw Error(fmt::format("unknown key '{}'", name.str()), nearest_key(name.str()));
    }
    for (const Key& key : keys) {
      const toml::node* node = top.get(key.name);
      if (node == nullptr) continue;
      if (key.shape == Key::Shape::table) {
        read_table(key, *node);
      } else if (key.shape == Key::Shape::list && node->is_array()) {
        for (const toml::node& item : *node->as_array()) add(key, text_of(item, key.name));
      } else {
        add(key, text_of(*node, key.name));
      }
    }
  }

  void read_table(const Key& key, const toml::node& node) {
    line_ = node.source().begin.line;
    if (!node.is_table()) {
      throw Error(fmt::format("'{}' is not a table", key.name),
                  fmt::format("write [{}], and then lines of NAME = \"value\"", key.name));
    }
    for (const auto& [name, value] : *node.as_table()) {
      line_ = name.source().begin.line;
      const auto is_misplaced = [&, word = name.str()](const Key& other) {
        return other.name == word && (key.name == "env" || other.shape != Key::Shape::table);
      };
      if (std::ranges::any_of(keys, is_misplaced)) {
        throw Error(fmt::format("'{}' is under [{}]", name.str(), key.name), "move it above the first table");
      }
      check_name(name.str());
      keep(key, fmt::format("{}={}", name.str(), text_of(value, name.str())));
    }
  }

  /// A whole number, true or false has one spelling, so it may go without quotes.
  std::string text_of(const toml::node& node, std::string_view name) {
    line_ = node.source().begin.line;
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_boolean()) return node.as_boolean()->get() ? "true" : "false";
    if (!node.is_string()) throw Error(fmt::format("'{}' takes text here", name), "write the value in quotes");
    const std::string& text = node.as_string()->get();
    if (text.find('\0') != std::string::npos) throw Error(fmt::format("'{}' holds a zero byte", name), "remove it");
    return text;
  }

  static void check_name(std::string_view name) {
    if (!name.empty() && name.find_first_of(std::string_view("=\0", 2)) == std::string_view::npos) return;
    throw Error(fmt::format("'{}' cannot be a name", name),
                "give a variable its value under [env], as NAME = \"value\"");
  }

  void add(const Key& key, const std::string& value) {
    if (value.empty()) throw Error(fmt::format("'{}' has an empty value", key.name), "remove it");
    if (key.name == "net" && value != "record" && value != "none") {
      throw Error(fmt::format("'{}' is no mode of the network", value), R"(write "record" or "none")");
    }
    if (key.name == "net" || key.name == "exclude" || key.name == "no_intercept") return keep(key, value);
    if (key.name == "forward") {
      const bool is_path = names_socket(value);
      // An address has a port, so a bare word must not be taken for a socket in the current folder.
      if (!is_path && !is_digit(value.back()) && value.find(':') == std::string::npos) {
        throw Error(fmt::format("'{}' has no port", value),
                    "write, for instance, \"localhost:5432\", or a socket's path");
      }
      return keep(key, forwarded_address(is_path ? place_of(value) : value));
    }
    if (key.name == "pass_env") {
      check_name(value);
      if (std::getenv(value.c_str()) != nullptr) return keep(key, value);
      return profile_.warnings.push_back(at_line(value + " is not set, so the run goes without it"));
    }
    const std::string path = place_of(value);
    if (key.name == "policy" && is_within(path, places_.workspace)) {
      throw Error(value + " is in the workspace, where one run could change it for the next", "move it elsewhere");
    }
    if (::access(path.c_str(), F_OK) == 0) return keep(key, path);
    if (key.name != "expose" && key.name != "hide") {
      throw Error(path + " does not exist", "check its spelling, or create it first");
    }
    profile_.warnings.push_back(at_line(fmt::format("there is no {} to {}", path, key.name)));
  }

  /// A run may have left a link in the workspace, to turn a harmless entry into one for ~/.ssh.
  std::string place_of(const std::string& value) const {
    std::string path = join_path(places_.base, value);
    if (value == "~" || value.starts_with("~/")) {
      const char* home = std::getenv("HOME");
      if (home == nullptr || home[0] != '/') throw Error("HOME is not set, so ~ means nothing", "write the whole path");
      path = home + value.substr(1);
    }
    const std::string real = real_path(path);
    if (!is_within(real, places_.workspace) && passes_through(path, places_.workspace)) {
      throw Error(fmt::format("{} leads out of the workspace to {}, by a way that an agent can change", value, real),
                  "if that is the place you mean, name it directly");
    }
    return real;
  }

  void keep(const Key& key, std::string value) {
    profile_.entries.push_back({std::string(key.option), std::move(value), line_});
  }

  const Places& places_;
  Profile profile_;
  size_t line_ = 0;
};

}  // namespace

std::string path_for(const std::string& store, const std::string& workspace) {
  std::string name(base_name(workspace).substr(0, 64));
  std::ranges::replace_if(name, [](unsigned char byte) { return std::isalnum(byte) == 0 && byte != '_'; }, '-');
  return fmt::format("{}/profiles/{}-{}.toml", real_path(store), name, sha256(workspace).hex().substr(0, 16));
}

Profile parse(std::string_view text, const Places& places) { return Reader(places).read(text); }

bool names_socket(std::string_view forward) {
  return forward.find('/') != forward.npos && forward.find("://") == forward.npos;
}

bool passes_through(const std::string& path, const std::string& folder) {
  constexpr int most_links = 40;  // The kernel's limit.
  std::string here = "/";
  std::string rest = path;
  for (int links = 0; !rest.empty() && links <= most_links;) {
    const std::string name = rest.substr(0, rest.find('/'));
    rest.erase(0, name.size() + 1);
    const std::string next = name.empty() ? here : normal_path(join_path(here, name));
    if (next != folder && is_within(next, folder)) return true;
    if (const std::optional<std::string> target = read_link(AT_FDCWD, next)) {
      ++links;
      rest.insert(0, *target + '/');
      if (target->starts_with('/')) here = "/";
    } else {
      here = next;
    }
  }
  return false;
}

}  // namespace backtrail::profile
