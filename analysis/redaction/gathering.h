// Going through runs for the secrets in them.
#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "analysis/graph/graph.h"
#include "analysis/redaction/harvest.h"
#include "analysis/rules/rule_file.h"
#include "store/sqlite_rows.h"
#include "store/store.h"

namespace backtrail::redaction {

/// A secret that one run shows is masked in all of them, so all are gathered before any is masked.
class Gathering {
 public:
  /// `selectors` name more secrets. `store` and `secrets` must outlive this.
  Gathering(Store& store, SecretSet& secrets, const std::vector<std::string>& selectors);

  void take(const RunSummary& run_or_note, std::vector<Event>& events);
  /// Throws if a selector named nothing in any run, since what it was meant for would go out.
  void finish();

  /// Every content that the runs have the bytes of.
  const std::unordered_map<Digest, Content>& stored() const { return stored_; }
  /// The files of secrets that a run read, of which neither the store nor this machine has the bytes.
  const std::set<std::string>& unknown() const { return unknown_; }

 private:
  void take_graph(const Graph& graph);
  void take_databases(const Graph& graph);
  void take_database(std::string_view path, const SqliteFiles& files);
  void take_secret_nodes(const Graph& graph, const std::vector<NodeId>& nodes, HarmlessSettings harmless);
  void take_unstored(const Graph& graph, NodeId file, HarmlessSettings harmless);
  void take_file(std::string_view path, const Content& content);
  void take_texts(Event& event);

  Store& store_;
  SecretSet& secrets_;
  rules::RuleFile rules_ = rules::shipped_rules();
  std::vector<std::string> selectors_;  ///< Without those of values.
  std::set<std::string> matched_;
  std::set<std::string> fingerprint_keys_;
  std::unordered_set<Digest> harvested_;
  std::unordered_map<Digest, Content> stored_;
  std::set<std::string> unknown_;
};

}  // namespace backtrail::redaction
