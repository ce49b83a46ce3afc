#include "recorder/gates/flow_ends.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "recorder/policy/matching.h"

namespace backtrail::recorder::gates {
namespace {

/// The recorder sees paths with their links resolved, and a selector may lead through one.
policy::Globs globs_of_file(std::string_view pattern, const RunSetting& setting) {
  std::string_view folder = setting.workspace;
  for (const std::string_view variable : setting.environment) {
    if (!pattern.starts_with("~/") || !variable.starts_with("HOME=/")) continue;
    folder = variable.substr(variable.find('/'));
    pattern.remove_prefix(2);
  }
  const std::string glob = normal_path(join_path(policy::literal_glob(folder), pattern));
  policy::Globs globs{glob, policy::literal_glob(normal_path(join_path(folder, pattern)))};
  const std::string prefix = policy::fixed_prefix(glob);
  const std::string written = policy::literal_glob(prefix);
  if (prefix != "/" && glob.starts_with(written) && ::access(prefix.c_str(), F_OK) == 0) {
    globs.push_back(policy::literal_glob(real_path(prefix)) + glob.substr(written.size()));
  }
  std::ranges::sort(globs);
  globs.erase(std::ranges::unique(globs).begin(), globs.end());
  return globs;
}

bool names_cell(const std::string& pattern, const Cell& cell) {
  const auto fits = [](const std::string& glob, const std::string& name) {
    return glob == name || ::fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
  };
  const auto names_table = [&](const std::string& glob) {
    if (cell.names.empty() || glob.find('.') == std::string::npos) return !cell.names.empty() && fits(glob, cell.table);
    return std::ranges::any_of(cell.names, [&](const std::string& name) { return fits(glob, name); });
  };
  if (cell.table == "*" || names_table(pattern)) return true;
  const size_t dot = pattern.rfind('.');
  return dot != std::string::npos && names_table(pattern.substr(0, dot)) &&
         (cell.column == "*" || (!cell.column.empty() && fits(pattern.substr(dot + 1), cell.column)));
}

template <typename Ends, typename Matches>
Selectors selectors_that(const Ends& ends, Matches matches) {
  Selectors selectors;
  for (const auto& end : ends) {
    if (matches(end.globs)) selectors.push_back(end.selector);
  }
  return selectors;
}

}  // namespace

FlowEnds::FlowEnds(const policy::Policy& policy, Selectors policy::Rule::* side, const RunSetting& setting) {
  std::set<std::string> selectors;
  for (const policy::Rule& rule : policy.rules) selectors.insert((rule.*side).begin(), (rule.*side).end());
  for (const std::string& selector : selectors) {
    const std::string rest = selector.substr(selector.find(':') + 1);
    if (selector.starts_with("env:")) {
      variables_.push_back({selector, {rest}});
    } else if (selector.starts_with("db:")) {
      tables_.push_back({selector, {rest}});
    } else if (selector.starts_with("net:")) {
      peers_.push_back({selector, {rest.find('/') == std::string::npos ? lower_case(rest) : rest}});
    } else {
      files_.push_back({selector, globs_of_file(selector.starts_with("file:") ? rest : selector, setting)});
    }
  }
}

Selectors FlowEnds::of_file(const std::vector<std::string>& names) const {
  return selectors_that(files_, [&](const policy::Globs& globs) {
    return std::ranges::any_of(names,
                               [&](const std::string& name) { return !name.empty() && policy::covers(globs, name); });
  });
}

Selectors FlowEnds::of_variable(std::string_view name) const {
  return selectors_that(variables_, [&](const policy::Globs& globs) { return glob_matches(globs[0], name); });
}

Selectors FlowEnds::of_cell(const Cell& cell) const {
  return selectors_that(tables_, [&](const policy::Globs& globs) { return names_cell(globs[0], cell); });
}

// A question about a name goes to whoever answers for any domain that it lies in.
Selectors FlowEnds::of_peer(const policy::attempt::Connection& connection) const {
  return selectors_that(peers_, [&](const policy::Globs& globs) {
    return globs[0] == "*" || (connection.protocol == "dns" && connection.address.ends_with('.' + globs[0])) ||
           policy::matches({.on = policy::On::connection, .conditions = {.host = globs}}, connection);
  });
}

}  // namespace backtrail::recorder::gates
