#include "recorder/protocols/mysql_session.h"

namespace backtrail::recorder::mysql {
namespace {

using event::Fate;
using Part = ResultReader::Part;

constexpr uint16_t syntax_error = 1064;
constexpr uint16_t deadlock = 1213;
constexpr size_t most_values = 0xffff;  ///< Parameters of a statement, or columns of a result.

std::vector<ValueType> read_types(FieldReader& fields, size_t count, bool has_names) {
  constexpr uint64_t unsigned_flag = 0x80;
  std::vector<ValueType> types;
  while (types.size() < std::min(count, most_values) && !fields.rest().empty()) {
    ValueType& type = types.emplace_back();
    type.code = fields.little_endian(1);
    type.is_unsigned = (fields.little_endian(1) & unsigned_flag) != 0;
    if (has_names) read_string(fields);
  }
  return types;
}

/// Reads the null bitmap, the types if they are there, and the values that were not sent ahead.
std::vector<event::Value> read_values(FieldReader& fields, size_t count, bool has_names, std::vector<ValueType>& types,
                                      std::map<size_t, std::string> sent_ahead) {
  std::vector<event::Value> values;
  if (count == 0) return values;
  const std::string_view nulls = fields.bytes((count + 7) / 8);
  if (fields.little_endian(1) != 0) types = read_types(fields, count, has_names);
  while (values.size() < std::min(count, types.size()) && !fields.ran_out()) {
    const size_t index = values.size();
    if (sent_ahead.contains(index)) {
      values.emplace_back(std::move(sent_ahead[index]));
    } else {
      values.push_back(has_bit(nulls, index) ? event::Value() : read_binary(fields, types[index]));
    }
  }
  return values;
}

/// One row of MariaDB's bulk execution, in which each value follows a byte that says whether it is there.
void read_bulk_row(FieldReader& fields, const std::vector<ValueType>& types, QueryDraft& draft) {
  for (const ValueType type : types) {
    draft.add_parameter(fields.little_endian(1) == 0 ? read_binary(fields, type) : event::Value());
  }
}

/// Its result sets are followed by an OK of its own.
bool runs_program(std::string_view text, Dialect dialect) {
  return SqlTokens(text, dialect).accept("CALL") || is_compound(text, dialect);
}

/// Whether it runs a statement that its first words do not show.
bool runs_another(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  const SqlToken verb = tokens.next();
  return verb.is("EXECUTE") || (verb.is("SET") && tokens.accept("STATEMENT")) || runs_program(text, dialect);
}

/// Whether its first words are those that it seems to have only on some servers.
bool has_doubtful_start(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  const bool is_ending = tokens.next().is_any({"ROLLBACK", "XA"});
  return has_versioned_comment(is_ending ? text : text.substr(0, tokens.next().text.data() - text.data()));
}

/// Whether it may commit the open transaction before it fails. That hangs on how far it gets.
bool may_commit_first(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  if (tokens.accept("SET")) return tokens.next().is_any({"PASSWORD", "DEFAULT"});
  if (tokens.accept("LOAD")) return tokens.accept("INDEX");
  return tokens.next().is_any({"ANALYZE", "BACKUP", "CACHE", "CHANGE", "CHECK", "COMMIT", "FLUSH", "INSTALL",
                               "OPTIMIZE", "REPAIR", "RESET", "START", "STOP", "UNINSTALL", "UNLOCK"});
}

/// Whether it commits the open transaction before it does anything else.
bool commits_first(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  if (tokens.accept("BEGIN")) return !tokens.accept("NOT");
  if (tokens.accept("START")) return tokens.accept("TRANSACTION");
  if (!tokens.next().is_any({"CREATE", "ALTER", "DROP", "TRUNCATE", "RENAME", "GRANT", "REVOKE", "LOCK"})) return false;
  if (tokens.accept("OR")) tokens.next();
  return !tokens.next().is_any({"TEMPORARY", "PREPARE"});
}

}  // namespace

std::string_view sql_in(std::string_view request, Capabilities capabilities) {
  FieldReader fields(request);
  if (fields.little_endian(1) == command::query && (capabilities & capability::query_attributes)) {
    const uint64_t count = std::min<uint64_t>(read_number(fields), most_values);
    read_number(fields);  // The number of sets of them, which is 1.
    std::vector<ValueType> types;
    read_values(fields, count, true, types, {});
  }
  return fields.rest();
}

Session::Session(Report& report, Capabilities capabilities)
    : report_(report),
      journal_(report, event::Engine::mysql, {}),
      capabilities_(capabilities),
      results_(capabilities) {}

void Session::request(std::string_view body, bool is_cut) {
  const uint8_t kind = first_byte(body);
  if (kind == command::binlog_dump || kind == command::binlog_dump_gtid) throw Error("streams changes for replication");
  if (kind == command::query || kind == command::prepare) {
    body = sql_in(body, capabilities_);
  } else {
    is_cut |= body.size() > allowance_.room_for_parameters();
    body = body.substr(std::min<size_t>(1, body.size()), allowance_.room_for_parameters());
  }
  requests_.push_back({kind, {allowance_, body}, is_cut, report_.moment()});
  if (requests_.size() == 1) begin_next();
}

void Session::answer(const WireFrame& frame) {
  if (results_.is_progress_report(frame.body)) return;
  if (requests_.empty()) {
    if (first_byte(frame.body) == marker::error) return;  // Why the server is about to hang up.
    throw Error("has an answer that fits no request");
  }
  switch (first().type) {
    case command::prepare:
      return answer_prepare(frame);
    case command::statistics:
      return pop();
    default:
      return answer_with_results(frame);
  }
}

void Session::reset() {
  journal_.end_implicitly(Fate::rolled_back);
  statements_.clear();
}

void Session::note(const Outcome& outcome) {
  is_in_transaction_ = outcome.status & status::in_transaction;
  dialect_.has_backslash_escapes = !(outcome.status & status::no_backslash_escapes);
  if (outcome.database) journal_.use_database(*outcome.database);
}

std::optional<std::string_view> Session::text_of(uint64_t id) const {
  const auto found = statements_.find(id);
  if (found == statements_.end() || found->second.text.view().size() > query_limit::text) return std::nullopt;
  return found->second.text.view();
}

void Session::finish() {
  while (!requests_.empty()) {
    if (answer_.running) journal_.log_unanswered(std::move(*answer_.running));
    while (std::optional<QueryDraft> draft = next_draft()) journal_.log_unanswered(std::move(*draft));
    // The EXECUTE that follows it names no id yet.
    if (first().type == command::prepare && !answer_.has_begun) {
      statements_.insert_or_assign(last_prepared_ = latest_statement,
                                   Statement{.text = std::move(requests_.front().body)});
    }
    pop();
  }
}

void Session::pop() {
  requests_.pop_front();
  begin_next();
}

/// Gets ready for the first request that the server will answer.
void Session::begin_next() {
  answer_ = {};
  for (; !requests_.empty(); requests_.pop_front()) {
    const uint8_t kind = first().type;
    if (kind == command::query) answer_.text = first().body.view();
    if (kind == command::fetch || kind == command::field_list) results_.expect_rows();
    if (kind != command::send_long_data && kind != command::close_statement && kind != command::quit) return;
    carry_out_silently(requests_.front());
  }
}

uint64_t Session::id_in(const Request& request) const {
  const uint64_t id = FieldReader(request.body.view()).little_endian(4);
  return id == latest_statement ? last_prepared_ : id;
}

Session::Statement* Session::statement_of(const Request& request) {
  const auto found = statements_.find(id_in(request));
  return found == statements_.end() ? nullptr : &found->second;
}

void Session::carry_out_silently(Request& request) {
  Statement* statement = statement_of(request);
  if (!statement) return;
  if (request.type == command::close_statement) {
    statements_.erase(id_in(request));
  } else if (request.type == command::send_long_data) {
    // Beyond the limit only a parameter's first chunk is held, which shows that it is absent from the EXECUTE.
    FieldReader fields(request.body.view());
    fields.bytes(4);
    std::vector<Allowance::Bytes>& chunks = statement->long_data[fields.little_endian(2)];
    const bool has_room = statement->long_data_size <= query_limit::parameters;
    statement->long_data_size += request.is_cut ? query_limit::parameters + 1 : fields.rest().size();
    if (has_room || chunks.empty()) chunks.push_back(std::move(request.body));
  }
}

// The statement that is being answered.

/// Nothing, once the first request has no more statements.
std::optional<QueryDraft> Session::next_draft() {
  const Request& request = first();
  const bool has_begun = std::exchange(answer_.has_drafted, true);
  if (request.type == command::query) {
    std::string_view text = take_statement(answer_.text, dialect_);
    if (text.empty() && has_begun) return std::nullopt;
    if (text.empty()) text = request.body.view();
    return QueryDraft(text, request.is_cut && answer_.text.empty(), request.since);
  }
  if (has_begun) return std::nullopt;
  switch (request.type) {
    case command::init_database:
      return QueryDraft("USE " + quote_name(request.body.view(), dialect_), request.is_cut, request.since);
    case command::execute:
    case command::bulk_execute:
    case command::fetch:
      return draft_of_execution();
    default:
      break;
  }
  const std::string text = sql_for(request.type, request.body.view());
  if (text.empty()) return std::nullopt;
  return QueryDraft(text, false, request.since);
}

std::optional<QueryDraft> Session::draft_of_execution() {
  const Request& request = first();
  Statement* statement = statement_of(request);
  if (!statement) return std::nullopt;  // The server does not know it either.
  QueryDraft draft(statement->text.view(), statement->is_cut, request.since);
  FieldReader fields(request.body.view());
  fields.bytes(4);
  if (request.type == command::fetch) return draft;

  draft.query.has_more = request.is_cut || statement->long_data_size > query_limit::parameters;
  std::map<size_t, std::string> sent_ahead;
  for (const auto& [index, chunks] : std::exchange(statement->long_data, {})) {
    std::string& value = sent_ahead[index];
    for (const Allowance::Bytes& chunk : chunks) value += chunk.view().substr(std::min<size_t>(6, chunk.view().size()));
  }
  statement->long_data_size = 0;
  size_t count = statement->parameter_count;
  if (request.type == command::bulk_execute) {
    return draft_of_bulk(fields, *statement, std::move(draft));
  }

  constexpr uint64_t states_count = 0x08;
  const bool has_attributes = capabilities_ & capability::query_attributes;
  const uint64_t flags = fields.little_endian(1);
  fields.bytes(4);  // The number of iterations, which is 1.
  if (has_attributes && (count > 0 || (flags & states_count))) count = std::min(read_number(fields), most_values);
  std::vector<event::Value> values =
      read_values(fields, count, has_attributes, statement->parameter_types, std::move(sent_ahead));
  values.resize(std::min(values.size(), statement->parameter_count));
  for (event::Value& value : values) draft.add_parameter(std::move(value));
  return draft;
}

/// Gives each row of parameters a query, and logs all but the last at once. One without parameters stands for the rows
/// beyond the limit.
QueryDraft Session::draft_of_bulk(FieldReader& fields, Statement& statement, QueryDraft bare) {
  constexpr uint64_t sends_types = 128;
  std::vector<ValueType>& types = statement.parameter_types;
  if (fields.little_endian(2) & sends_types) types = read_types(fields, statement.parameter_count, false);
  for (size_t rows = 0; rows < query_limit::rows && !fields.rest().empty() && !types.empty(); ++rows) {
    QueryDraft row = bare;
    read_bulk_row(fields, types, row);
    if (fields.rest().empty() && !first().is_cut) return row;
    journal_.log(std::move(row), Fate::pending);
  }
  bare.query.has_more = true;
  return bare;
}

/// Null for a command that is no statement, such as a ping.
QueryDraft* Session::running() {
  if (!answer_.running) answer_.running = next_draft();
  return answer_.running ? &*answer_.running : nullptr;
}

bool Session::is_binary() const {
  const uint8_t kind = first().type;
  return kind == command::execute || kind == command::bulk_execute || kind == command::fetch;
}

/// Null unless the first request executes a prepared statement.
Session::Statement* Session::executed() { return is_binary() ? statement_of(first()) : nullptr; }

const std::vector<Column>& Session::columns() {
  if (const Statement* statement = answer_.columns.empty() ? executed() : nullptr) {
    for (const Allowance::Bytes& column : statement->columns) {
      answer_.columns.push_back(parse_column(column.view(), capabilities_));
    }
  }
  return answer_.columns;
}

// Answers.

/// An OK with counts, then the parameters and the columns, each list perhaps with an EOF.
void Session::answer_prepare(const WireFrame& frame) {
  if (std::exchange(answer_.has_begun, true)) {
    const auto statement = statements_.find(last_prepared_);
    if (answer_.parameters_to_come > 0) {
      --answer_.parameters_to_come;
    } else if (first_byte(frame.body) != marker::end && statement != statements_.end()) {
      statement->second.columns.emplace_back(allowance_, frame.body);
    }
    if (--answer_.definitions_to_come == 0) pop();
    return;
  }

  const std::string_view text = first().body.view();
  FieldReader fields(frame.body);
  if (fields.little_endian(1) == marker::error) {
    QueryDraft draft(text, first().is_cut, first().since);
    draft.query.error = parse_outcome(frame.body, capabilities_).error;
    journal_.log(std::move(draft), is_in_transaction_ ? Fate::pending : Fate::rolled_back);
    last_prepared_ = 0;
    return pop();
  }
  last_prepared_ = fields.little_endian(4);
  const uint64_t columns = fields.little_endian(2);
  const uint64_t parameters = fields.little_endian(2);
  if (parameters > text.size() && !first().is_cut) throw Error("has a statement with more parameters than bytes");
  fields.bytes(3);  // Filler, and the number of warnings.
  statements_.insert_or_assign(last_prepared_, Statement{.text = {allowance_, text.substr(0, query_limit::text + 1)},
                                                         .is_cut = first().is_cut,
                                                         .parameter_count = parameters});
  const bool omits = (capabilities_ & capability::optional_metadata) && fields.little_endian(1) == 0;
  const auto packets = [&](uint64_t count) {
    return omits || count == 0 ? 0 : count + (capabilities_ & capability::deprecate_eof ? 0 : 1);
  };
  answer_.parameters_to_come = packets(parameters);
  answer_.definitions_to_come = packets(parameters) + packets(columns);
  if (answer_.definitions_to_come == 0) pop();
}

void Session::answer_with_results(const WireFrame& frame) {
  QueryDraft* draft = running();
  switch (results_.read(frame)) {
    case Part::nothing:
      return;
    case Part::local_file:
      // The server takes whatever comes next for the file, even what looked like a command.
      if (requests_.size() > 1) throw Error("sends a file before the server has asked for it");
      is_uploading_ = true;
      return;
    case Part::new_columns:
      if (Statement* statement = executed()) statement->columns.clear();
      [[fallthrough]];
    case Part::same_columns:
      return answer_.columns.clear();
    case Part::column:
      if (Statement* statement = executed()) {
        statement->columns.emplace_back(allowance_, frame.body);
      } else if (answer_.columns.size() < most_values) {
        answer_.columns.push_back(parse_column(frame.body, capabilities_));
      }
      return;
    case Part::row:
      if (!draft || !draft->count_row()) return;
      draft->add_row(is_binary() ? parse_binary_row(frame.body, columns()) : parse_text_row(frame.body));
      draft->query.has_more |= !frame.is_whole();
      return;
    case Part::end_of_rows:
      if (draft && draft->query.columns.empty()) {
        for (const Column& column : columns()) draft->query.columns.push_back(column.name);
      }
      return end_result(parse_outcome(frame.body, capabilities_), true);
    case Part::outcome:
      return end_result(parse_outcome(frame.body, capabilities_), false);
  }
}

void Session::upload(std::string_view bytes) {
  if (answer_.running) answer_.running->add_upload(bytes);
}

void Session::end_result(const Outcome& outcome, bool had_rows) {
  is_uploading_ = false;
  const bool has_failed = !outcome.error.empty();
  const bool has_more = !has_failed && (outcome.status & status::more_results);
  if (answer_.running) {
    event::Query& query = answer_.running->query;
    if (!has_failed && !query.row_count) query.row_count = had_rows ? 0 : outcome.changed_rows;
    // Results beyond the number of statements belong to the last, unless its text was cut.
    const bool is_last = !SqlTokens(answer_.text, dialect_).next();
    const bool is_miscounted = has_failed ? answer_.may_lag : has_more && is_last && (query.is_cut || answer_.may_lag);
    if (is_miscounted) journal_.log_miscount();
    if (has_more && (is_last || (had_rows && runs_program(query.text, dialect_)))) return;
    answer_.may_lag |= had_rows && runs_another(query.text, dialect_);
    log(*std::exchange(answer_.running, std::nullopt), outcome);
  } else if (!has_failed) {
    end_other_command();
  }
  if (has_more) return;
  log_unreached(has_failed);
  pop();
}

/// One that is no statement has succeeded.
void Session::end_other_command() {
  const uint8_t kind = first().type;
  if (!is_harmless(kind)) throw Error(fmt::format("has run a command (0x{:02x}) that is not decoded", kind));
  if (kind == command::reset_connection) reset();
  if (Statement* statement = kind == command::reset_statement ? statement_of(first()) : nullptr) {
    statement->long_data.clear();
    statement->long_data_size = 0;
  }
}

/// Logs the statements of the first request that its answer did not reach.
void Session::log_unreached(bool has_failed) {
  const bool are_skipped = has_failed && !has_doubtful_ends(first().body.view(), dialect_);
  while (std::optional<QueryDraft> draft = next_draft()) {
    if (are_skipped) {
      draft->query.error = not_run;
      journal_.log(std::move(*draft), is_in_transaction_ ? Fate::pending : Fate::rolled_back);
    } else {
      journal_.log_miscount();
      journal_.log_unanswered(std::move(*draft));
    }
  }
}

void Session::log(QueryDraft draft, const Outcome& outcome) {
  const std::string& text = draft.query.text;
  const bool was_pending = journal_.has_pending();
  const bool commits = was_pending && outcome.error_code != syntax_error && commits_first(text, dialect_);
  const bool is_opaque = runs_another(text, dialect_) || has_doubtful_start(text, dialect_);
  if (!outcome.error.empty()) {
    // An error carries no status, so what it did to the transaction has to be known. Its code proves little, since
    // SIGNAL can give any.
    if (commits) journal_.end_implicitly(Fate::committed);
    const bool may_have_ended =
        outcome.error_code == deadlock || may_commit_first(text, dialect_) || commits_first(text, dialect_);
    if (is_opaque || (journal_.has_pending() && may_have_ended)) journal_.doubt();
    if (commits || outcome.error_code == deadlock) is_in_transaction_ = false;
    draft.query.error = outcome.error;
    return journal_.log(std::move(draft), is_in_transaction_ ? Fate::pending : Fate::rolled_back);
  }

  SqlTokens tokens(text, dialect_);
  const SqlToken verb = tokens.next();
  const std::optional<std::string> used = verb.is("USE") ? std::optional(tokens.next().value()) : std::nullopt;
  Fate fate = (outcome.status & status::in_transaction) && !verb.is("COMMIT") ? Fate::pending : Fate::committed;
  // The warning is that tables without transactions have kept their changes.
  if (is_full_rollback(text, dialect_)) fate = outcome.warnings == 0 ? Fate::rolled_back : Fate::unknown;
  if (commits && fate == Fate::pending) journal_.end_implicitly(Fate::committed);
  if (is_opaque) journal_.doubt();
  journal_.log(std::move(draft), fate);
  if (used) journal_.use_database(*used);
  note(outcome);
}

}  // namespace backtrail::recorder::mysql
