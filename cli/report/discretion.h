// What the write-up of an incident keeps to itself, so that it can be passed on without its source's bytes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "analysis/graph/graph.h"
#include "cli/report/account.h"

namespace backtrail::reporting {

/// The source reached every action of its chain, and may be in any of their texts in a form that nothing recognises.
/// So a text is withheld unless it is known to have come from elsewhere.
class Discretion {
 public:
  Discretion(const Graph& graph, const std::string& source, const std::vector<ActionIndex>& chain);

  /// Whether the source reached the command's own text or input, or its bytes are seen there.
  bool withholds_command(ActionIndex action) const { return commands_.contains(action); }
  /// Without the text of its body, the words of an error, and a statement or URL that the command does not spell out.
  Entry censored(ActionIndex action, Topic topic, Entry entry) const;

 private:
  bool is_spelt_out(ActionIndex action, std::string_view text) const;

  const Graph& graph_;
  std::set<ActionIndex> commands_;
};

}  // namespace backtrail::reporting
