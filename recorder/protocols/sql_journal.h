// Putting one session's Query events together, within their limits.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "recorder/protocols/decoder.h"

namespace backtrail::recorder {

/// The error of a statement that the server passed over.
constexpr std::string_view not_run = "not run, because an earlier statement failed";

/// A Query whose answer is coming in. Whatever exceeds query_limit is left out, and the event says so.
class QueryDraft {
 public:
  QueryDraft(std::string_view text, bool is_cut, Sequence since)
      : query{.since = since,
              .text = std::string(text.substr(0, query_limit::text)),
              .is_cut = is_cut || text.size() > query_limit::text} {}

  bool wants_parameter() { return wants(parameter_bytes_ < query_limit::parameters); }
  void add_parameter(event::Value value) {
    if (!wants_parameter()) return;
    fit(value, parameter_bytes_, query_limit::parameters);
    query.parameters.push_back(std::move(value));
  }

  /// Data that the client streams to the statement makes up one last parameter.
  void add_upload(std::string_view bytes) {
    if (!std::exchange(has_upload_, true)) query.parameters.emplace_back("");
    event::Value stretch = std::string(bytes.substr(0, query_limit::parameters - parameter_bytes_));
    query.has_more |= stretch->size() < bytes.size();
    parameter_bytes_ += stretch->size();
    *query.parameters.back() += *stretch;
  }

  /// Counts a row, and says whether there is room for its values.
  bool count_row() {
    query.row_count = query.row_count.value_or(0) + 1;
    return wants(query.rows.size() < query_limit::rows && result_bytes_ < query_limit::result);
  }
  void add_row(std::vector<event::Value> row) {
    for (event::Value& value : row) fit(value, result_bytes_, query_limit::result);
    query.rows.push_back(std::move(row));
  }

  event::Query query;

 private:
  bool wants(bool has_room) {
    query.has_more |= !has_room;
    return has_room;
  }

  /// An empty value counts as a byte, so that their number is bounded too.
  void fit(event::Value& value, size_t& used, size_t limit) {
    if (value && !wants(value->size() <= limit - used)) value = value->substr(0, limit - used);
    used = std::min(limit, used + std::max<size_t>(value ? value->size() : 0, 1));
  }

  size_t parameter_bytes_ = 0;
  size_t result_bytes_ = 0;
  bool has_upload_ = false;
};

/// Logs a session's statements, and numbers its transactions.
class Journal {
 public:
  Journal(Report& report, event::Engine engine, std::string database)
      : report_(report), engine_(engine), database_(std::move(database)) {}

  void use_database(std::string name) { database_ = std::move(name); }
  /// Whether the last statement left its transaction open.
  bool has_pending() const { return has_pending_; }

  /// The server may have committed part of the transaction without saying so. A rollback of it is then `unknown`.
  void doubt() { is_doubtful_ = true; }

  void log(QueryDraft draft, event::Fate fate) {
    if (is_doubtful_ && fate == event::Fate::rolled_back) fate = event::Fate::unknown;
    if (fate != event::Fate::pending) is_doubtful_ = false;
    if (!has_pending_) ++transaction_;
    has_pending_ = fate == event::Fate::pending;
    draft.query.engine = engine_;
    draft.query.database = database_;
    draft.query.transaction = transaction_;
    draft.query.fate = fate;
    report_.log(std::move(draft.query));
  }

  /// The session is over, and the statement has had no answer.
  void log_unanswered(QueryDraft draft) {
    const bool had_pending = has_pending_;
    log(std::move(draft), event::Fate::unknown);
    has_pending_ = had_pending;
  }

  /// Gives an event to the end of a transaction that no statement brought about.
  void end_implicitly(event::Fate fate, std::string error = {}) {
    if (!has_pending_) return;
    const bool is_commit = fate == event::Fate::committed || !error.empty();
    QueryDraft draft(is_commit ? "COMMIT /* implicit */" : "ROLLBACK /* implicit */", false, report_.moment());
    draft.query.error = std::move(error);
    log(std::move(draft), fate);
  }

  /// The server answered more or fewer statements than a text seemed to hold.
  void log_miscount() {
    if (std::exchange(has_miscounted_, true)) return;
    report_.log(event::Gap{.kind = "undecoded", .detail = "the statements of one SQL text could not be told apart"});
  }

 private:
  Report& report_;
  event::Engine engine_;
  std::string database_;
  uint64_t transaction_ = 0;
  bool has_pending_ = false;
  bool is_doubtful_ = false;
  bool has_miscounted_ = false;
};

/// Bounds what a session holds of unanswered requests and prepared statements.
class Allowance {
 public:
  static constexpr size_t limit = size_t{64} << 20;

  /// Bytes that count against an allowance for as long as they exist.
  class Bytes {
   public:
    /// Throws if there is no room.
    Bytes(Allowance& allowance, std::string_view bytes) : allowance_(&allowance), bytes_(bytes) {
      if (allowance.used_ + cost() > limit) throw Error("has over 64 MiB of prepared or unanswered statements");
      allowance.used_ += cost();
    }
    Bytes(Bytes&& other) noexcept
        : allowance_(std::exchange(other.allowance_, nullptr)), bytes_(std::move(other.bytes_)) {}
    Bytes& operator=(Bytes&& other) noexcept {
      std::swap(allowance_, other.allowance_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Bytes() {
      if (allowance_) allowance_->used_ -= cost();
    }

    std::string_view view() const { return bytes_; }

   private:
    size_t cost() const { return bytes_.size() + bookkeeping; }

    Allowance* allowance_;
    std::string bytes_;
  };

  /// How much to hold of a message with parameters. In a long pipeline they give way to the statements.
  size_t room_for_parameters() const { return used_ < limit / 2 ? query_limit::parameters * 2 : 1024; }

 private:
  static constexpr size_t bookkeeping = 128;

  size_t used_ = 0;
};

/// A request that the server has yet to answer.
template <typename Type>
struct WaitingRequest {
  Type type = 0;
  Allowance::Bytes body;
  bool is_cut = false;
  Sequence since = 0;
};

}  // namespace backtrail::recorder
