#include "cli/policy/draft.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/container/masks.h"
#include "recorder/policy/matching.h"

namespace backtrail {
namespace {

/// A glob that also serves in another copy of the project, and for another user.
std::string portable_glob(std::string_view path, const RunSetting& setting) {
  const std::string home = recorder::variable(setting, "HOME");
  if (is_within(path, setting.workspace)) return "./" + policy::literal_glob(relative_path(path, setting.workspace));
  if (home != "/" && is_within(path, home)) return "~/" + policy::literal_glob(relative_path(path, home));
  return policy::literal_glob(path);
}

/// Widens a path to cover the names that tools choose afresh each time.
std::string glob_for_change(const std::string& path, const RunSetting& setting, const std::set<std::string>& created,
                            const FileTree& end) {
  constexpr auto tool_folders = std::to_array<std::string_view>({".git", "__pycache__", ".cache", "node_modules"});
  if (!is_within(path, setting.workspace) && is_within(path, "/tmp")) return "/tmp";
  std::string_view widest = path;
  for (std::string_view above = path; above != "/" && !is_within(setting.workspace, above);
       above = parent_path(above)) {
    if (created.contains(std::string(above)) || std::ranges::count(tool_folders, base_name(above)) > 0) widest = above;
  }
  if (!created.contains(std::string(widest)) || end.at(widest) != 0) return portable_glob(widest, setting);
  constexpr size_t stem = 3;  // It came and went, as the sedXXXXXX of `sed -i` does.
  return portable_glob(join_path(parent_path(widest), base_name(widest).substr(0, stem)), setting) + '*';
}

bool lies_below_any(std::string_view glob, const std::set<std::string>& others) {
  for (std::string_view above = parent_path(glob); above.size() > 1; above = parent_path(above)) {
    if (others.contains(std::string(above))) return true;
  }
  return false;
}

/// A byte that TOML cannot hold becomes a wildcard. One that a policy's reader could take for a mistake is escaped.
std::string toml_glob(std::string_view key, std::string_view glob) {
  const std::string_view suspects = key == "path" ? "{$|^," : "{$|^, ";
  std::string text = "\"";
  while (!glob.empty()) {
    const std::string_view character = take_front(glob, std::max<size_t>(utf8_length(glob), 1));
    if (character == "\"" || character == "\\") text += '\\';
    if (suspects.find(character) != suspects.npos) text += R"(\\)";
    text += printable(character) == character || character == "\\" ? character : "*";
  }
  return text + '"';
}

std::string toml_list(std::string_view key, const std::set<std::string>& globs) {
  constexpr size_t longest_line = 100;
  std::vector<std::string> items;
  std::ranges::transform(globs, std::back_inserter(items),
                         [&](const std::string& glob) { return toml_glob(key, glob); });
  const std::string line = fmt::format("{} = [{}]\n", key, fmt::join(items, ", "));
  return line.size() <= longest_line ? line : fmt::format("{} = [\n  {},\n]\n", key, fmt::join(items, ",\n  "));
}

}  // namespace

void PolicyDraft::learn(Store& store, const RunSummary& run) {
  runs_.push_back(run.id);
  has_import_ = has_import_ || run.start.kind == RunKind::imported;
  StoredAttempts attempts(store, run);
  const RunSetting& setting = attempts.setting();
  Names touched;
  Names created;
  Names retouched;
  attempts.read([&](const Author& author, const policy::Attempt& attempt) {
    if (author.action == 0) return;
    const auto* file = std::get_if<policy::attempt::File>(&attempt);
    if (file == nullptr) return note(attempt, setting);
    if (file->access == policy::attempt::Access::read) return;
    if (file->access == policy::attempt::Access::attributes) return void(retouched.insert(file->path));
    const bool is_first_touch = touched.insert(file->path).second;
    if (is_first_touch && file->access == policy::attempt::Access::create) created.insert(file->path);
  });
  for (const std::string& path : touched) changed_.insert(glob_for_change(path, setting, created, attempts.tree()));
  for (const std::string& path : retouched) retouched_.insert(glob_for_change(path, setting, created, attempts.tree()));
}

void PolicyDraft::note(const policy::Attempt& attempt, const RunSetting& setting) {
  const auto host_glob = [](const std::string& host) {
    return host.starts_with('[') ? host : policy::literal_glob(host);
  };
  std::visit(Overloaded{
                 [&](const policy::attempt::Program& program) {
                   // A transcript tells a program's name, and not where it lay.
                   const bool is_guess = has_import_ && parent_path(program.path) == "/usr/bin";
                   programs_.insert(is_guess ? policy::literal_glob(base_name(program.path))
                                             : portable_glob(program.path, setting));
                 },
                 [&](const policy::attempt::Connection& connection) {
                   hosts_.insert(host_glob(connection.names.empty() ? connection.address : connection.names.back()));
                 },
                 [&](const policy::attempt::Request& request) {
                   methods_[host_glob(request.host)].insert(policy::literal_glob(request.method));
                 },
                 [&](const policy::attempt::Statement& statement) {
                   const std::string engine(policy::engine_names.at(static_cast<size_t>(statement.engine)));
                   Names& tables = tables_[{engine, statement.kind}];
                   if (statement.tables.empty()) tables.insert("");
                   for (const std::string& table : statement.tables)
                     tables.insert(table == "*" ? "" : policy::literal_glob(table));
                 },
                 [](const auto&) {},
             },
             attempt);
}

std::string PolicyDraft::text() const {
  std::string text = fmt::format(
      "# Drafted from {}. It allows what {} did, good or bad, so read it first.\n"
      "# Reading files is left open.{}\n\n"
      "[defaults]\nprogram = \"block\"\nwrite = \"block\"\nconnection = \"block\"\nrequest = \"block\"\nstatement = "
      "\"block\"\n",
      runs_.size() == 1 ? "run " + runs_.front() : fmt::format("{} runs", runs_.size()),
      runs_.size() == 1 ? "it" : "they",
      has_import_ ? " What an imported run did is inferred from its commands, so expect to add to it." : "");
  const auto allow = [&](std::string_view id, std::string_view on, const std::string& conditions) {
    text += fmt::format("\n[[rule]]\nid = \"{}\"\non = \"{}\"\n{}outcome = \"allow\"\n", id, on, conditions);
  };
  if (!programs_.empty()) allow("programs", "program", toml_list("program", programs_));
  Names paths = changed_;
  std::erase_if(paths, [&](const std::string& path) { return lies_below_any(path, changed_); });
  if (!paths.empty()) allow("changes", "file", toml_list("path", paths));
  // A path covers all below it, so `touch .` must not open the folder to every kind of change.
  paths = retouched_;
  std::erase_if(paths, [&](const std::string& path) {
    return changed_.contains(path) || lies_below_any(path, changed_) || lies_below_any(path, retouched_);
  });
  if (!paths.empty()) allow("attributes", "file", toml_list("path", paths) + toml_list("access", {"attributes"}));
  Names hosts = hosts_;
  std::erase_if(hosts, [&](const std::string& host) {  // A name's lookup is allowed along with any of its ports.
    const auto next = hosts_.lower_bound(host + ':');
    return next != hosts_.end() && next->starts_with(host + ':');
  });
  if (!hosts.empty()) allow("hosts", "connection", toml_list("host", hosts));
  size_t count = 0;
  for (const auto& [host, methods] : methods_)
    allow(fmt::format("requests-{}", ++count), "request", toml_list("host", {host}) + toml_list("method", methods));
  count = 0;
  for (const auto& [deed, tables] : tables_) {
    allow(fmt::format("statements-{}", ++count), "statement",
          toml_list("engine", {deed.first}) + toml_list("kind", {policy::literal_glob(deed.second)}) +
              (tables.contains("") ? "" : toml_list("table", tables)));
  }
  return text;
}

}  // namespace backtrail
