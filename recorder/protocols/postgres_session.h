// The statements of a PostgreSQL session, from its messages after the login.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "recorder/protocols/postgres_wire.h"
#include "recorder/protocols/sql_journal.h"

namespace backtrail::recorder::postgres {

/// Requests wait in a queue and take effect when the server answers them, since it may refuse or skip any.
/// `request` and `answer` throw where the session cannot be followed; only `finish` may be called after that.
class Session {
 public:
  Session(Report& report, std::string database)
      : report_(report), journal_(report, event::Engine::postgres, std::move(database)) {}

  /// `body` is the start of the message if `is_cut`.
  void request(char type, std::string_view body, bool is_cut);
  void answer(char type, std::string_view body, bool is_cut);
  /// Logs what was never answered.
  void finish();

  Dialect dialect() const { return dialect_; }

 private:
  using Request = WaitingRequest<char>;

  struct Statement {
    Allowance::Bytes text;
    bool is_cut = false;
    bool is_from_sql = false;                         ///< Made by PREPARE, so that only its name is known here.
    std::optional<Allowance::Bytes> parameter_types;  ///< Their number, and four bytes for each.
    std::optional<Allowance::Bytes> row_description;
  };

  struct Portal {
    std::shared_ptr<Statement> statement;
    Allowance::Bytes arguments;  ///< The Bind message, behind its two names.
    bool is_cut = false;
  };

  struct Names {
    std::map<std::string, std::shared_ptr<Statement>, std::less<>> statements;
    std::map<std::string, Portal, std::less<>> portals;
  };

  struct Column {
    uint32_t type = 0;
    bool is_binary = false;
  };

  bool is_next(char type) const { return !requests_.empty() && requests_.front().type == type; }
  const Request& expect(char type) const;
  void pop();

  std::shared_ptr<Statement> statement_named(std::string_view name);
  Portal& portal_named(std::string_view name);
  std::shared_ptr<Statement> statement_of(const Request& request);
  void define(const Request& request, Names& names);
  void close(const Request& request);
  void forget_prepared(std::string_view tag, std::string_view text);
  void log_replacement();

  std::string_view& unanswered_text();
  std::optional<QueryDraft> next_of_text();
  QueryDraft draft_of(const Portal& portal, Sequence since);
  QueryDraft& running();
  QueryDraft take_running();
  void describe_rows(QueryDraft& draft, std::string_view description);
  void add_row(std::string_view body, bool is_cut);
  void start_copy_in();

  bool is_commit_next();
  void complete(std::string_view tag);
  void log_closing(event::Fate fate);
  void fail(const Complaint& complaint);
  void log_failed(QueryDraft draft, std::string_view error);
  void skip_to_sync(std::shared_ptr<Statement> culprit, std::string_view error);
  void become_ready(bool is_idle);

  Report& report_;
  Journal journal_;
  Dialect dialect_;
  Allowance allowance_;
  std::deque<Request> requests_;
  Names names_;
  Names refused_;  ///< What the requests since an error would have defined.

  std::optional<std::string_view> unanswered_text_;  ///< Of the first request, once its answer has begun.
  std::optional<QueryDraft> running_;
  std::vector<Column> columns_;        ///< Of `running_`.
  std::optional<QueryDraft> closing_;  ///< Answered, but whether its transaction is committed is still open.
  std::string early_upload_;           ///< COPY data that came before the server asked for it.
  bool is_in_block_ = false;           ///< Whether BEGIN is in force.
  bool is_in_pipeline_ = false;        ///< Whether an Execute has been answered since the server was last ready.
  bool has_failed_commit_ = false;
  bool has_replaced_ = false;
  bool is_copying_in_ = false;
  bool is_skipping_ = false;
};

}  // namespace backtrail::recorder::postgres
