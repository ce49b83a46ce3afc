#include "recorder/enforce/kernel_rules.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/container/root.h"
#include "recorder/enforce/file_effects.h"
#include "recorder/enforce/scope.h"
#include "recorder/enforce/stages.h"
#include "recorder/policy/matching.h"
#include "tools/helper_program.h"

namespace backtrail::recorder {
namespace {

using policy::Outcome;
using policy::Rule;
using Use = policy::attempt::Access;

bool is_unconditional(const Rule& rule) { return rule.exceptions.empty() && rule.unless_after.empty(); }
bool may_allow(const Rule& rule) {
  return rule.on == policy::On::file && (rule.outcome == Outcome::allow || rule.outcome == Outcome::hold);
}

policy::Globs globs_of(const Rule& rule) {
  return rule.conditions.path.empty() ? policy::Globs{"/"} : rule.conditions.path;
}

/// Whether the glob covers just a path and all below it.
bool is_whole_tree(const std::string& glob) {
  const std::string top = policy::literal_glob(policy::fixed_prefix(glob));
  return glob == top || glob == join_path(top, "**") || glob == "**";
}

/// But for the places that it excepts.
bool blocks_everywhere(const Rule& rule) {
  const auto is_all = [](const std::string& glob) { return is_whole_tree(glob) && policy::fixed_prefix(glob) == "/"; };
  const auto is_placed = [](const policy::Conditions& exception) { return !exception.path.empty(); };
  return rule.outcome == Outcome::block && rule.unless_after.empty() && std::ranges::any_of(globs_of(rule), is_all) &&
         std::ranges::all_of(rule.exceptions, is_placed);
}

class Compiler {
 public:
  Compiler(const policy::Policy& policy, ContainerPlan& plan) : policy_(policy), plan_(plan) {}

  std::vector<std::string> compile() && {
    if (!plan_.setting.contained) make_directories(helper_state_of(plan_), 0700);  // Or its parent would be granted.
    plan_.confinement = {trees_for(Use::read), trees_for(Use::write), trees_for(Use::create), trees_for(Use::remove)};
    for (const Rule& rule : policy_.rules) {
      if (rule.on != policy::On::file || rule.outcome != Outcome::block) continue;
      if (blocks_everywhere(rule)) {
        leave("rule " + rule.id, landlock_obstacle());
        continue;
      }
      std::map<std::string_view, std::string> globs_by_obstacle;
      for (const std::string& glob : globs_of(rule)) {
        globs_by_obstacle[mount(rule, glob)].append(" ").append(relative_path(glob, policy_.workspace));
      }
      for (const auto& [obstacle, globs] : globs_by_obstacle) leave("rule " + rule.id + ", for" + globs, obstacle);
    }
    for (const auto& [name, stage] : policy_.stages) {
      plan_.stages[name] = confinement_of(stage);
      leave("stage " + name, landlock_obstacle());
      if (!stage.hide.empty()) leave("stage " + name + ", for `hide`", "Landlock can only list what is allowed");
    }
    return std::move(left_);
  }

 private:
  void leave(const std::string& what, std::string_view why) {
    if (!why.empty()) left_.push_back(fmt::format("only the tracer enforces {}: {}", what, why));
  }

  std::string_view landlock_obstacle() const {
    if (!has_landlock()) return "this kernel has no Landlock";
    return plan_.setting.agent.empty() ? "" : "the agent starts its own commands, and cannot be confined as they are";
  }

  /// Where the host keeps what the actions see at `path`.
  std::string source_of(const std::string& path) const {
    if (!is_within(path, policy_.workspace)) return plan_.image + path;
    return join_path(plan_.workspace_source, relative_path(path, policy_.workspace));
  }

  /// Landlock ties a right to a file, and the right to make or replace that file to the folder above it.
  void grant(std::vector<std::string>& trees, const policy::Globs& globs) const {
    for (const std::string& glob : globs) {
      const std::string top = policy::fixed_prefix(glob);
      const std::string above(parent_path(top));
      const bool stays = top == policy_.workspace || above == "/" || above == "/dev";
      trees.push_back(top);  // It may be a link that leads elsewhere.
      if (!stays) trees.push_back(above);
    }
  }

  std::vector<std::string> always_granted() const {
    std::vector<std::string> trees(harmless_devices().begin(), harmless_devices().end());
    trees.push_back(helper_state_of(plan_));
    return trees;
  }

  /// Absent unless some rule blocks that use wherever no earlier one allows it.
  Confinement::Trees trees_for(Use use) const {
    std::vector<std::string> trees = always_granted();
    if (use == Use::read) trees.emplace_back(helper());
    for (const Rule& rule : policy_.rules) {
      if (!speaks_of(rule, use)) continue;
      if (may_allow(rule)) grant(trees, globs_of(rule));
      if (!blocks_everywhere(rule)) continue;
      for (const policy::Conditions& exception : rule.exceptions) grant(trees, exception.path);
      return trees;
    }
    return std::nullopt;
  }

  std::string helper() const { return plan_.setting.contained ? tools::helper_path : installed_helper(); }

  Confinement confinement_of(const policy::Stage& stage) const {
    Confinement confinement{.connects = stage.network};
    std::vector<std::string> trees = always_granted();
    grant(trees, stage.write.value_or(policy::Globs()));
    if (stage.write) confinement.write = confinement.create = confinement.remove = trees;
    if (!stage.read) return confinement;
    grant(trees, *stage.read);
    trees.insert(trees.end(), system_folders().begin(), system_folders().end());
    trees.push_back(helper());
    confinement.read = std::move(trees);
    return confinement;
  }

  /// Returns why that cannot be done, or not all of it.
  std::string_view mount(const Rule& rule, const std::string& glob) {
    const RunSetting& setting = plan_.setting;
    const std::string top = policy::fixed_prefix(glob);
    if (!setting.contained)
      return "there are no mounts without a container, and Landlock can only list what is allowed";
    if (!is_unconditional(rule)) return "the rule has conditions";
    if (!is_whole_tree(glob)) return "a mount cannot match a wildcard";
    if (is_kernel_view(top) || is_within(top, "/dev") || is_within(helper_state_of(plan_), top)) {
      return "the container makes that path itself";
    }
    const auto overlaps = [&](const std::string& other) {
      return is_within(policy::fixed_prefix(other), top) || is_within(top, policy::fixed_prefix(other));
    };
    for (const Rule* earlier = policy_.rules.data(); earlier != &rule; ++earlier) {
      if (may_allow(*earlier) && std::ranges::any_of(globs_of(*earlier), overlaps))
        return "an earlier rule may allow some of it";
    }
    const auto is_blocked = [&](Use use) { return speaks_of(rule, use); };
    if (!std::ranges::all_of(std::array{Use::write, Use::create, Use::remove, Use::attributes}, is_blocked)) {
      return "a mount forbids write, create, remove and attributes together, or none of them";
    }
    if (::access(source_of(top).c_str(), F_OK) != 0) return "nothing is there when the run starts";
    if (real_path(source_of(top)) != source_of(top)) return "a link lies on that path";
    plan_.read_only.push_back(top);
    if (!is_blocked(Use::read)) return {};
    if (overlaps(policy::literal_glob(setting.workspace))) {
      return "it is mounted read-only, but a mask would keep its files out of the record";
    }
    plan_.setting.hidden.push_back(top);
    return {};
  }

  const policy::Policy& policy_;
  ContainerPlan& plan_;
  std::vector<std::string> left_;
};

}  // namespace

std::string helper_state_of(const ContainerPlan& plan) {
  return plan.setting.contained ? tools::helper_state_path : plan.scratch + "/tool-state";
}

std::vector<std::string> compile_into_kernel(const policy::Policy& policy, ContainerPlan& plan) {
  return Compiler(policy, plan).compile();
}

}  // namespace backtrail::recorder
