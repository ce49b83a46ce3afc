// The files' part of building a graph: their versions, their names, and the edges that touch them.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/graph/graph.h"
#include "store/file_tree.h"
#include "store/snapshot.h"

namespace backtrail {

/// Changes are logged after the fact, so a version's place is known only at the end. Call `add` for every event, then
/// `arrange`, then `connect` for every flow, then `credit_makers`.
class FileHistory {
 public:
  /// `graph` must outlive this.
  FileHistory(Graph& graph, const Snapshot& snapshot);

  /// `maker` is the node of the event's process at the time of the change. Other events than those of files are
  /// ignored.
  void add(const Event& event, std::optional<NodeId> maker);
  /// Puts each file's versions in order, names them, and joins them to each other and to their folders.
  void arrange();
  /// Joins a process to the versions that a flow on a known file touched.
  void connect(NodeId process, const event::Flow& flow);
  /// Gives a version that no flow wrote, such as a folder or an emptied file, an edge from the process that made it.
  void credit_makers();

  /// The files as they stand after the events so far.
  const FileTree& tree() const { return tree_; }

 private:
  struct File {
    std::vector<size_t> namings;  ///< Places in Graph::namings.
    /// Changes of permissions, with the bits (of 0777) for the kinds of access that each gave and nobody had before.
    std::vector<std::pair<NodeId, uint32_t>> grants;
    bool is_blank = false;  ///< Just created or emptied. What the same action then writes is no new version.
    bool is_back = false;   ///< A rollback has just given it a name again.
  };

  void on(const event::FileFound& found, const Node& begun);
  void on(const event::FileChanged& changed, Node begun);
  void on(const event::Linked& linked, Node begun);
  void on(const event::Unlinked& unlinked, Node begun);
  void on(const event::Renamed& renamed, const Node& begun);
  void change_permissions(const event::FileChanged& changed, Node begun);

  void restore(const event::FileChanged& changed, const Node& begun);
  std::optional<NodeId> version_restored_by(const event::FileChanged& changed) const;

  void add_original(ObjectId file, const std::string& path, const FileState& state);
  NodeId add_version(ObjectId file, Node node);
  void note_content(NodeId version, const FileState& state);
  NodeId add_deed(Node node);
  void begin_name(const std::string& path, ObjectId file, ObjectId folder, Sequence time);
  void end_name(const std::string& path, Sequence time, std::optional<NodeId> ending);

  void name_versions(ObjectId file);
  void join_to_folder(NodeId version, const Naming& naming);
  void join_versions(const FileVersions& file);
  void connect_reader(NodeId process, const event::Flow& flow);
  void connect_writer(NodeId process, const event::Flow& flow);

  Graph& graph_;
  FileTree tree_;
  std::unordered_map<ObjectId, File> files_;
  std::unordered_map<std::string, size_t> live_names_;  ///< Places in Graph::namings.
  std::optional<event::RolledBack> rollback_;           ///< The one that is under way.
  std::vector<bool> written_;                           ///< By node.
};

}  // namespace backtrail
