// The statements of a MySQL or MariaDB session, from its packets after the login.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/sql_journal.h"

namespace backtrail::recorder::mysql {

/// MariaDB's id for the statement that was prepared last.
constexpr uint64_t latest_statement = 0xffff'ffff;

/// The SQL in a COM_QUERY or COM_STMT_PREPARE, which is the rest of the packet.
std::string_view sql_in(std::string_view request, Capabilities capabilities);

/// Requests wait in a queue, because a client may send one before it knows the answer to the last.
/// `request` and `answer` throw where the session cannot be followed; only `finish` may be called after that.
class Session {
 public:
  Session(Report& report, Capabilities capabilities);

  /// `body` is the start of the payload if `is_cut`.
  void request(std::string_view body, bool is_cut);
  /// Whether the client's packets are a file, for LOAD DATA LOCAL, until an empty one.
  bool is_uploading() const { return is_uploading_; }
  void upload(std::string_view bytes);
  void end_upload() { is_uploading_ = false; }
  /// Takes the start of each payload.
  void answer(const WireFrame& frame);
  /// The server has forgotten the session's transaction and statements.
  void reset();
  /// Takes the session's state from a successful outcome.
  void note(const Outcome& outcome);
  /// Logs what was never answered.
  void finish();

  Dialect dialect() const { return dialect_; }
  /// Whether every request has had its answer.
  bool is_idle() const { return requests_.empty(); }
  /// The whole text of the statement to which the server has given that id.
  std::optional<std::string_view> text_of(uint64_t id) const;

 private:
  using Request = WaitingRequest<uint8_t>;

  struct Statement {
    Allowance::Bytes text;
    bool is_cut = false;
    size_t parameter_count = 0;
    std::vector<ValueType> parameter_types;                     ///< A client sends them only when they change.
    std::vector<Allowance::Bytes> columns;                      ///< And so does MariaDB these.
    std::map<size_t, std::vector<Allowance::Bytes>> long_data;  ///< The requests that sent a parameter ahead.
    size_t long_data_size = 0;
  };

  /// What is known of the first request's answer.
  struct Answer {
    std::string_view text;  ///< The statements that it has not reached.
    std::optional<QueryDraft> running;
    std::vector<Column> columns;
    bool has_drafted = false;
    bool may_lag = false;    ///< An EXECUTE may have run a CALL, whose results look like those of later statements.
    bool has_begun = false;  ///< This and the rest are for a PREPARE.
    uint64_t definitions_to_come = 0;  ///< Packets.
    uint64_t parameters_to_come = 0;   ///< The first of those.
  };

  const Request& first() const { return requests_.front(); }
  void pop();
  void begin_next();
  uint64_t id_in(const Request& request) const;
  Statement* statement_of(const Request& request);
  void carry_out_silently(Request& request);

  std::optional<QueryDraft> next_draft();
  std::optional<QueryDraft> draft_of_execution();
  QueryDraft draft_of_bulk(FieldReader& fields, Statement& statement, QueryDraft bare);
  QueryDraft* running();
  bool is_binary() const;
  Statement* executed();
  const std::vector<Column>& columns();

  void answer_prepare(const WireFrame& frame);
  void answer_with_results(const WireFrame& frame);
  void end_other_command();
  void end_result(const Outcome& outcome, bool had_rows);
  void log(QueryDraft draft, const Outcome& outcome);
  void log_unreached(bool has_failed);

  Report& report_;
  Journal journal_;
  Capabilities capabilities_;
  ResultReader results_;
  Dialect dialect_ = usual_dialect;
  Allowance allowance_;
  std::deque<Request> requests_;
  Answer answer_;
  std::map<uint64_t, Statement> statements_;
  uint64_t last_prepared_ = 0;
  bool is_in_transaction_ = false;
  bool is_uploading_ = false;
};

}  // namespace backtrail::recorder::mysql
