// A profile: the options that a project's runs begin with, in a TOML file. docs/profiles.md describes it.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace backtrail::profile {

/// A key of the file, and the option that it stands for.
struct Key {
  enum class Shape { one, list, table };

  std::string_view name;
  std::string_view option;
  Shape shape;
  std::string_view about;
};

/// In the order that they are written, which must have the tables last.
constexpr auto keys = std::to_array<Key>({
    {"net", "--net", Key::Shape::one, "Whether connections may leave the container: \"record\" or \"none\""},
    {"image", "--image", Key::Shape::one, "An image to run in"},
    {"policy", "--policy", Key::Shape::one, "A policy to enforce"},
    {"forward", "--forward", Key::Shape::list, "Servers on this machine that a run may reach"},
    {"exclude", "--exclude", Key::Shape::list, "Workspace files of which only hashes are kept"},
    {"expose", "--expose", Key::Shape::list, "What a run may read although it would be masked or absent"},
    {"hide", "--hide", Key::Shape::list, "More files and folders to mask"},
    {"persist", "--persist", Key::Shape::list, "Places outside the workspace where a run's writes land"},
    {"trust", "--trust", Key::Shape::list, "Certificates that may vouch for servers"},
    {"no_intercept", "--no-intercept", Key::Shape::list, "Servers whose TLS is left unopened"},
    {"pass_env", "--env", Key::Shape::list, "Variables that a run takes from your shell. Their values are recorded"},
    {"env", "--env", Key::Shape::table, "Variables that a run is given"},
    {"labels", "--label", Key::Shape::table, "Labels for each run"},
});

/// One value, as its option would take it. Paths are absolute.
struct Entry {
  std::string option;
  std::string value;
  size_t line = 0;
};

struct Profile {
  std::string path;
  std::vector<Entry> entries;
  /// About what was left out because it is not there today, such as a variable that is not set.
  std::vector<std::string> warnings;
};

/// Where the store keeps the profile of a workspace, which is a real path. No container shows the store.
std::string path_for(const std::string& store, const std::string& workspace);

struct Places {
  std::string file;  ///< For messages.
  std::string base;  ///< Where relative paths start.
  std::string workspace;
};

/// Throws, naming the line, unless every entry can be followed.
Profile parse(std::string_view text, const Places& places);

/// Whether a value of `forward` is a path, and not an address.
bool names_socket(std::string_view forward);

/// Whether following the absolute `path` uses any name within `folder`. Whoever can write there decides where it leads.
bool passes_through(const std::string& path, const std::string& folder);

}  // namespace backtrail::profile
