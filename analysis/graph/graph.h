// The dataflow graph of a run. Nodes are versions of things, and an edge says when data could have moved along it.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "store/event.h"

namespace backtrail {

class Record;

/// An index into Graph::nodes.
using NodeId = uint32_t;

/// Later than every event.
constexpr Sequence end_of_time = std::numeric_limits<int64_t>::max();

/// A stretch of the logical clock, both ends included.
struct Interval {
  Sequence since = 0;
  Sequence until = end_of_time;

  bool empty() const { return since > until; }
};

Interval overlap(Interval first, Interval second);

enum class NodeKind {
  process,    ///< One program in one process. An exec begins a new node.
  file,       ///< One version of a file.
  channel,    ///< A pipe, a terminal, or one direction of a connection.
  command,    ///< What an action was given: its text and its standard input.
  output,     ///< What an action returned.
  variable,   ///< An environment variable that the run was given.
  peer,       ///< The far end of one connection that leaves the run.
  statement,  ///< Those outputs of one statement that have the same inputs.
  column,     ///< What a column or a Redis key holds, from one overwrite to the next. Or which rows a table has.
  object,     ///< Anything else that a database keeps, such as a trigger's text or a session's variable.
};

/// The name of the object that is a database's account of itself.
constexpr std::string_view catalog_name = "the catalog";

/// What began a version of a file. The last two are remarks on a file: they hold none of its data.
enum class Origin { original, created, replaced, edited, renamed, linked, permissions, deleted };

struct Node {
  NodeKind kind = NodeKind::file;
  std::string name;      ///< A file's or program's absolute path, an address, or a variable's name. May be empty.
  Author author;         ///< Who began it. No action began an original file, or a change from outside the run.
  Sequence since = 0;    ///< When it began.
  Sequence settled = 0;  ///< Of a file: when this version was recorded, after which nothing more went into it.
  Origin origin = Origin::original;
  FileKind file_kind = FileKind::regular;
  uint32_t mode = 0;
  std::string invoked_as;       ///< Of a process: argv[0], which its caller may choose freely.
  std::optional<NodeId> maker;  ///< Of a file: the process node that began this version.
  uint32_t statement = 0;       ///< Of a statement: its place in Graph::statements.

  bool is_outside_change() const { return kind == NodeKind::file && origin != Origin::original && author.action == 0; }
};

enum class Relation {
  // Data may have moved.
  read,
  write,
  load,    ///< From a program's file to the process that runs it.
  start,   ///< From an action's command, or a variable, to the action's first process.
  fork,    ///< Memory carries over.
  exec,    ///< Arguments and environment carry over.
  keep,    ///< From a file's version to an edit of it.
  rename,  ///< From a file's version to the same data under a new name.
  link,    ///< Likewise, for a further name.
  retype,  ///< Through the model: from what an action printed to a later command that repeats some of it.
  // One thing made another possible.
  perform,  ///< From a process to its rename, link, change of permissions or deletion, or from a client to a statement.
  contain,  ///< From a folder that the run made to a file in it.
  permit,   ///< From a change of permissions to the process that needed it.
  provide,  ///< From a FIFO or socket file to a channel through it.
  define,   ///< From a table's definition to a statement that uses the table.
  serve,    ///< From the start of a database server to a statement that it ran.
};

constexpr bool carries_data(Relation relation) { return relation < Relation::perform; }

/// Why an edge is believed, from the weakest reason to the strongest.
enum class Evidence {
  inferred,   ///< A transcript's text says so, and nothing was traced.
  observed,   ///< The kernel or the wire showed that data could pass.
  matched,    ///< The same bytes are on both sides.
  confirmed,  ///< The outcome did not come about in a replay without the edge's action.
};

struct Edge {
  NodeId from = 0;
  NodeId to = 0;
  Relation relation = Relation::read;
  Interval when;
  ActionIndex action = 0;  ///< The action that did it. 0 where data merely stayed, or nobody in the run moved it.
  Evidence evidence = Evidence::observed;
};

/// The time during which one path led to one file.
struct Naming {
  std::string path;
  ObjectId file = 0;
  ObjectId folder = 0;  ///< Where the run put the name. 0 for a name that it found.
  Interval when;
  std::optional<NodeId> ending;  ///< The deletion or rename that took the name away.
};

struct FileVersions {
  std::vector<NodeId> versions;     ///< Never empty, and in order. Each lives until the next one's `since`.
  std::vector<NodeId> permissions;  ///< In order.
  std::string link_target;          ///< Of a symbolic link.
};

/// An HTTP request or a DNS question.
struct SeenRequest {
  std::string text;  ///< Such as "GET http://example.org/ 200".
  std::string host;  ///< HOST:PORT, or the name that was looked up.
  bool is_lookup = false;
};

struct ConnectionNodes {
  std::string address;
  Author author;
  NodeId sent = 0;  ///< For a connection that leaves the run, both are peers: the same one, unless it is a database.
  NodeId received = 0;
  std::vector<std::string> names;  ///< The address again, with each name that a lookup gave for its host.
  std::vector<SeenRequest> requests;
  std::vector<Content> exchanged;  ///< What passed over it, as in store/exchange.h.
};

struct Statement {
  event::Engine engine = event::Engine::postgres;
  std::optional<Sequence> event;  ///< None where it is only known from the rows that changed.
  std::string text;               ///< Its beginning.
  std::optional<uint64_t> row_count;
  bool has_failed = false;
};

struct ColumnNodes {
  std::string name;              ///< "*" for any column, and empty for which rows there are.
  std::vector<NodeId> versions;  ///< All that ever held its data.
  std::vector<NodeId> current;   ///< What a query would read at the end.
};

/// Or a Redis key.
struct TableNodes {
  event::Engine engine = event::Engine::postgres;
  std::vector<std::string> servers;  ///< Its server's addresses. None for SQLite.
  std::string database;              ///< For SQLite, the file.
  std::string schema;
  std::string name;
  bool stands_for_all = false;  ///< Whether it is whatever table a statement may have used unseen.
  std::vector<ColumnNodes> columns;
  std::vector<NodeId> shared_versions;  ///< Of every table of its database together, as a copy of the file holds them.
  std::vector<NodeId> shared_current;   ///< What may have gone into any table of its database.
  std::vector<NodeId> removals;         ///< The statements that deleted from it, emptied it or dropped it.
};

struct ActionNodes {
  std::string command;
  NodeId given = 0;
  NodeId returned = 0;
  Sequence ended = end_of_time;
  event::Actor actor = event::Actor::agent;
  // The pieces of its streams, as far as the agent gave or got them.
  std::vector<Content> input;
  std::vector<Content> output;
  std::vector<Content> error;
};

/// A place where the graph may lack edges.
struct BlindSpot {
  std::string kind;
  std::string detail;
  Author author;
  Sequence since = 0;
  /// Where all that is hidden is what a peer did with these, as places in Graph::connections.
  std::vector<size_t> connections;
};

struct Graph {
  RunKind kind = RunKind::recorded;
  RunSetting setting;
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::map<ActionIndex, ActionNodes> actions;
  std::unordered_map<ObjectId, FileVersions> files;
  std::vector<Naming> namings;  ///< In the order that they became known.
  std::vector<ConnectionNodes> connections;
  std::vector<Statement> statements;
  std::vector<TableNodes> tables;
  std::vector<BlindSpot> gaps;
  std::unordered_map<NodeId, Content> contents;  ///< Of the versions of regular files, where at least a hash is known.
  std::shared_ptr<Record> record;                ///< Never null once the graph is built.

  NodeId add(Node node);
  /// Does nothing if the edge's interval is empty.
  void add(const Edge& edge);

  /// The place in `file.versions` of the one that was alive at `time`, or else of the first.
  size_t version_at(const FileVersions& file, Sequence time) const;
};

// The words that JSON and DOT use.
std::string_view name_of(NodeKind kind);
std::string_view name_of(Origin origin);
std::string_view name_of(Relation relation);
std::string_view name_of(Evidence evidence);

}  // namespace backtrail
