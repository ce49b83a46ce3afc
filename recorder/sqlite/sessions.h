// Turns the probe's reports into events. A session is one process's use of one open handle.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "recorder/files/ledger.h"
#include "recorder/files/resolver.h"
#include "recorder/sqlite/payload.h"
#include "recorder/tracer/process.h"

namespace backtrail::recorder::sqlite {

class Sessions {
 public:
  Sessions(RunWriter& log, FileLedger& files, const Resolver& resolver)
      : log_(log), files_(files), resolver_(resolver) {}

  /// Takes the report at `address`, and returns the answer.
  int64_t receive(Thread& thread, Address address);
  /// The process is exiting, or becoming another program. Logs the statements that it never finished.
  void end_program(const Process& process);
  /// The action is ending. Logs what its open statements have returned so far. They are logged again when they end.
  void settle(ActionIndex action);
  /// The statement that the report is about. Null unless it has begun.
  const event::Query* find_running(const Process& process, const Report& report) const;

  /// Is shown each schema that is logged.
  std::function<void(const event::SchemaFound&)> on_schema = [](const event::SchemaFound&) {};

 private:
  struct Statement {
    QueryBuilder builder;
    std::string verb;
    uint32_t total_changes = 0;  ///< When it began.
    uint64_t number = 0;         ///< Its place among the session's.

    /// Whether it only reads, and has returned something.
    bool is_reading() const { return verb == "SELECT" && !builder.query.rows.empty(); }
  };

  struct Database {
    std::string path;      ///< Resolved. Empty if it is in memory.
    uint64_t checked = 0;  ///< The epoch in which its schema was last asked for.
  };

  struct Session {
    Author author;
    ObjectId id = 0;
    QueryBuilder::Files files;  ///< As the handle names them.
    std::vector<Database> databases;
    std::map<Address, Statement> running;
    Address newest = 0;
    uint64_t statements = 0;
    uint64_t transaction = 0;
    bool in_transaction = false;
    uint32_t total_changes = 0;
    bool has_defined = false;         ///< Whether its transaction has had a statement that may change a schema.
    bool is_catching_up = false;      ///< Whether the schemas on their way are the result of statements in the log.
    std::vector<std::string> schema;  ///< The records received so far.

    // The memory that it holds, which a program must not be able to drive up for ever.
    size_t files_size = 0;
    size_t running_size = 0;
    size_t schema_size = 0;
    size_t weight = 0;
  };

  struct KnownSchema {
    std::optional<Identity> file;
    Digest definitions;

    bool operator==(const KnownSchema&) const = default;
  };

  /// A process, a handle, and the thread that is closing it or else 0.
  using Key = std::tuple<ProcessId, Address, pid_t>;

  int64_t dispatch(Thread& thread, const Report& report, std::string_view payload);
  int64_t advance(Thread& thread, Session& session, const Report& report, std::string_view payload);
  int64_t begin(Thread& thread, Session& session, const Report& report, std::string_view items);
  int64_t finish(Process& process, Session& session, const Report& report, Statement statement);
  void take_schema(Thread& thread, Session& session, const Report& report, std::string_view header);
  void close(Thread& thread, const Report& report);

  void locate_files(const Thread& thread, Session& session, QueryBuilder::Files files) const;
  /// Returns the bits of those last asked for before `epoch`.
  int64_t ask_for_schemas(Session& session, uint64_t epoch) const;
  void check_count(Process& process, Session& session, uint32_t total_changes);
  /// Fills in where and when.
  event::Query query_in(const Session& session, event::Query query) const;
  void log_unfinished(const Session& session, const Statement& statement);
  void end(std::map<Key, Session>::iterator session);
  void reweigh(Session& session);

  RunWriter& log_;
  FileLedger& files_;
  const Resolver& resolver_;
  std::map<Key, Session> sessions_;
  std::map<Digest, KnownSchema> schemas_;  ///< By the hash of the path.
  /// Moves on whenever something that reports nothing may have finished changing a database.
  uint64_t epoch_ = 1;
  size_t weight_ = 0;
};

}  // namespace backtrail::recorder::sqlite
