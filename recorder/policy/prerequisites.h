// Required order: which of the programs that rules wait for have passed.
#pragma once

#include <map>
#include <set>

#include "recorder/policy/policy.h"
#include "store/file_tree.h"

namespace backtrail::policy {

class Prerequisites {
 public:
  /// `tree` is the run's at its start.
  Prerequisites(const Policy& policy, FileTree tree);

  /// Takes each of the run's events, in order.
  void observe(const Event& event);
  bool is_fulfilled(const Rule& rule) const;

 private:
  struct Progress {
    std::set<ProcessId> running;  ///< Those that will fulfil it by exiting with 0.
    bool is_fulfilled = false;
  };

  void note_change(std::string_view path);

  FileTree tree_;
  std::map<const Rule*, Progress> progress_;
};

}  // namespace backtrail::policy
