#include "recorder/protocols/postgres_session.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace backtrail::recorder::postgres {
namespace {

using event::Fate;

constexpr std::string_view syntax_error = "42601";
constexpr char of_statement = 'S';  ///< How Describe and Close start, unless they mean a portal.

/// Whether each value is binary. One code stands for all.
class Formats {
 public:
  explicit Formats(FieldReader& fields) : codes_(fields.bytes(2 * fields.big_endian(2))) {}

  bool is_binary(size_t index) const {
    const size_t at = codes_.size() == 2 ? 1 : 2 * index + 1;
    return at < codes_.size() && codes_[at] != 0;
  }

 private:
  std::string_view codes_;
};

event::Value read_text(FieldReader& fields, uint32_t type, bool is_binary) {
  const std::optional<std::string_view> bytes = read_value(fields);
  if (!bytes) return std::nullopt;
  return is_binary ? binary_as_text(type, *bytes) : std::string(*bytes);
}

/// Reads the arguments of a Bind or a FunctionCall, and returns them as "$1, $2" if `needs_list`.
std::string read_arguments(FieldReader& fields, FieldReader types, bool needs_list, QueryDraft& draft) {
  const Formats formats(fields);
  const uint64_t count = fields.big_endian(2);
  types.bytes(2);
  std::string list;
  for (size_t index = 0; index < count && !fields.rest().empty(); ++index) {
    draft.add_parameter(read_text(fields, types.big_endian(4), formats.is_binary(index)));
    if (needs_list) list += fmt::format("{}${}", index == 0 ? "" : ", ", index + 1);
  }
  return list;
}

/// Clients call functions by number only for large objects, and those numbers never change.
std::string function_name(uint64_t number) {
  constexpr std::array<std::pair<uint64_t, std::string_view>, 13> names = {{{715, "lo_create"},
                                                                            {952, "lo_open"},
                                                                            {953, "lo_close"},
                                                                            {954, "loread"},
                                                                            {955, "lowrite"},
                                                                            {956, "lo_lseek"},
                                                                            {957, "lo_creat"},
                                                                            {958, "lo_tell"},
                                                                            {964, "lo_unlink"},
                                                                            {1004, "lo_truncate"},
                                                                            {3170, "lo_lseek64"},
                                                                            {3171, "lo_tell64"},
                                                                            {3172, "lo_truncate64"}}};
  const auto* found = std::ranges::find(names, number, &decltype(names)::value_type::first);
  return found != names.end() ? std::string(found->second) : fmt::format("function_{}", number);
}

QueryDraft draft_of_call(std::string_view body, Sequence since) {
  FieldReader fields(body);
  const std::string name = function_name(fields.big_endian(4));
  QueryDraft draft({}, false, since);
  draft.query.text = fmt::format("SELECT {}({})", name, read_arguments(fields, FieldReader({}), true, draft));
  draft.query.has_more |= fields.ran_out();
  return draft;
}

/// The number that ends a tag such as "INSERT 0 3".
std::optional<uint64_t> count_in(std::string_view tag) {
  const std::string_view last = tag.substr(tag.rfind(' ') + 1);
  uint64_t count = 0;
  if (std::from_chars(last.begin(), last.end(), count).ec != std::errc()) return std::nullopt;
  return count;
}

/// A procedure or a DO block can commit part of its work before it fails.
bool may_commit_inside(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  if (tokens.accept("CALL")) return true;
  if (!tokens.accept("DO")) return false;
  while (const SqlToken token = tokens.next()) {
    if (token.quote == '\'') return true;  // Escapes can spell any word.
    SqlTokens body(token.inside, dialect);
    while (const SqlToken word = body.next()) {
      if (word.is_any({"COMMIT", "CALL", "DO"})) return true;
    }
  }
  return false;
}

/// Some statements cannot be undone, and so are committed at once, even in a pipeline.
bool may_commit_at_once(std::string_view tag) {
  return tag.ends_with(" DATABASE") || tag.ends_with(" TABLESPACE") || tag.ends_with(" SUBSCRIPTION") ||
         tag.ends_with(" PREPARED") || tag == "ALTER SYSTEM" || tag == "VACUUM" || tag == "CLUSTER" || tag == "REINDEX";
}

/// Whether the statement that the server has run can be that one, which it is not if a routine has replaced it.
bool fits_tag(std::string_view text, std::string_view tag, Dialect dialect) {
  const SqlToken done = SqlTokens(tag, dialect).next();
  if (!done.is_any({"INSERT", "UPDATE", "DELETE", "MERGE"})) return true;
  const SqlToken verb = SqlTokens(text, dialect).next();
  return verb.is(done.text) || verb.is_any({"WITH", "EXECUTE", ";"});
}

bool tries_to_commit(std::string_view text, Dialect dialect) {
  SqlTokens tokens(text, dialect);
  if (tokens.accept("PREPARE")) return tokens.accept("TRANSACTION");
  return tokens.next().is_any({"COMMIT", "END"}) && !tokens.accept("PREPARED");
}

}  // namespace

void Session::request(char type, std::string_view body, bool is_cut) {
  switch (type) {
    case client::copy_data:
      if (is_copying_in_) {
        running().add_upload(body);
      } else if (!requests_.empty()) {
        early_upload_ += body.substr(0, query_limit::parameters + 1 - early_upload_.size());
      }
      return;
    case client::copy_done:
    case client::copy_fail:
      // If the server has not asked for the data yet, this marks how far it will ignore Sync.
      if (std::exchange(is_copying_in_, false) || requests_.empty()) return;
      type = client::copy_done;
      break;
    case client::sync:
      if (is_copying_in_) return;
      break;
    case client::bind:
    case client::function_call:
      is_cut |= body.size() > allowance_.room_for_parameters();
      body = body.substr(0, allowance_.room_for_parameters());
      break;
    case client::query:
    case client::parse:
    case client::describe:
    case client::execute:
    case client::close:
      break;
    default:
      return;
  }
  requests_.push_back({type, {allowance_, body}, is_cut, report_.moment()});
  if (is_skipping_) skip_to_sync(nullptr, not_run);
}

void Session::answer(char type, std::string_view body, bool is_cut) {
  FieldReader fields(body);
  switch (type) {
    case server::parse_complete:
    case server::bind_complete:
      define(expect(type == server::parse_complete ? client::parse : client::bind), names_);
      return pop();
    case server::close_complete:
      close(expect(client::close));
      return pop();
    case server::parameter_description:
      statement_of(expect(client::describe))->parameter_types.emplace(allowance_, body);
      return;
    case server::no_data:
      expect(client::describe);
      return pop();
    case server::row_description:
      if (is_next(client::query)) return describe_rows(running(), body);
      statement_of(expect(client::describe))->row_description.emplace(allowance_, body);
      return pop();
    case server::data_row:
      return add_row(body, is_cut);
    case server::copy_data:
      if (body.ends_with('\n')) body.remove_suffix(1);
      if (running().count_row()) running().add_row({std::string(body)});
      return;
    case server::copy_in:
      return start_copy_in();
    case server::copy_both:
      throw Error("streams changes for replication");
    case server::function_result:
      expect(client::function_call);
      if (running().count_row()) running().add_row({read_text(fields, 0, true)});
      return complete({});
    case server::command_complete:
      return complete(fields.terminated());
    case server::portal_suspended:
      return complete({});
    case server::empty_query:
      if (is_next(client::execute)) return pop();
      expect(client::query);
      unanswered_text_.emplace();
      return;
    case server::error:
      return fail(parse_complaint(body));
    case server::ready:
      return become_ready(body == "I");
    case server::parameter_status:
      if (fields.terminated() == "standard_conforming_strings") {
        dialect_.has_backslash_escapes = fields.terminated() == "off";
      }
      return;
    default:
      return;
  }
}

void Session::finish() {
  if (closing_) journal_.log_unanswered(*std::exchange(closing_, std::nullopt));
  for (; !requests_.empty(); pop()) {
    const Request& request = requests_.front();
    try {
      if (request.type == client::query) {
        if (running_) journal_.log_unanswered(take_running());
        while (std::optional<QueryDraft> draft = next_of_text()) journal_.log_unanswered(std::move(*draft));
      } else if (request.type == client::execute || (request.type == client::function_call && !unanswered_text_)) {
        journal_.log_unanswered(take_running());
      } else {
        define(request, names_);
      }
    } catch (const Error&) {
      journal_.log_miscount();
    }
  }
}

const Session::Request& Session::expect(char type) const {
  if (!is_next(type)) throw Error("has an answer that fits no request");
  return requests_.front();
}

void Session::pop() {
  running_.reset();
  unanswered_text_.reset();
  do {
    requests_.pop_front();
  } while (is_next(client::copy_done));
}

// Names.

std::shared_ptr<Session::Statement> Session::statement_named(std::string_view name) {
  for (const Names* names : {&refused_, &names_}) {
    if (const auto found = names->statements.find(name); found != names->statements.end()) return found->second;
  }
  return names_.statements[std::string(name)] = std::make_shared<Statement>(
             Statement{.text = {allowance_, "EXECUTE " + quote_name(name, dialect_)}, .is_from_sql = true});
}

Session::Portal& Session::portal_named(std::string_view name) {
  for (Names* names : {&refused_, &names_}) {
    if (const auto found = names->portals.find(name); found != names->portals.end()) return found->second;
  }
  // A cursor that DECLARE made is a portal too.
  auto fetch = std::make_shared<Statement>(Statement{.text = {allowance_, "FETCH FROM " + quote_name(name, dialect_)}});
  return names_.portals.emplace(name, Portal{std::move(fetch), {allowance_, {}}}).first->second;
}

/// The statement that a Parse, Bind, Describe, Execute or Close is about.
std::shared_ptr<Session::Statement> Session::statement_of(const Request& request) {
  FieldReader fields(request.body.view());
  bool names_statement = request.type == client::parse;
  if (request.type == client::describe || request.type == client::close) {
    names_statement = fields.big_endian(1) == of_statement;
  }
  return names_statement ? statement_named(read_name(fields)) : portal_named(read_name(fields)).statement;
}

/// Carries out a Parse or a Bind.
void Session::define(const Request& request, Names& names) {
  FieldReader fields(request.body.view());
  const std::string name(read_name(fields));
  if (request.type == client::parse) {
    const std::string_view text = fields.terminated();
    names.statements[name] =
        std::make_shared<Statement>(Statement{.text = {allowance_, text.substr(0, query_limit::text + 1)},
                                              .is_cut = fields.ran_out(),
                                              .parameter_types = Allowance::Bytes(allowance_, fields.rest())});
  } else if (request.type == client::bind) {
    std::shared_ptr<Statement> statement = statement_named(read_name(fields));
    if (request.is_cut && fields.ran_out()) throw Error("binds a statement by names that are too long to follow");
    names.portals.insert_or_assign(name, Portal{std::move(statement), {allowance_, fields.rest()}, request.is_cut});
  }
}

void Session::close(const Request& request) {
  FieldReader fields(request.body.view());
  if (fields.big_endian(1) == of_statement) {
    names_.statements.erase(std::string(read_name(fields)));
  } else {
    names_.portals.erase(std::string(read_name(fields)));
  }
}

/// SQL shares its names with Parse and Bind, and can take one over.
void Session::forget_prepared(std::string_view tag, std::string_view text) {
  if (tag == "DEALLOCATE ALL" || tag == "DISCARD ALL") names_.statements.clear();
  if (tag == "DO") {
    for (const std::string& name : names_prepared_in(text, dialect_)) {
      if (names_.statements.contains(name)) log_replacement();
    }
  }
  if (tag != "PREPARE" && tag != "DEALLOCATE" && tag != "DECLARE CURSOR") return;
  SqlTokens tokens(text, dialect_);
  tokens.next();
  if (tag == "DEALLOCATE") tokens.accept("PREPARE");
  const std::string name = name_as_kept(tokens.next());
  if (tag == "DECLARE CURSOR") {
    names_.portals.erase(name);
  } else {
    names_.statements.erase(name);
  }
}

void Session::log_replacement() {
  if (std::exchange(has_replaced_, true)) return;
  report_.log(event::Gap{"undecoded", "a PostgreSQL routine may have replaced a prepared statement"});
}

// The statement that is being answered.

std::string_view& Session::unanswered_text() {
  if (!unanswered_text_) unanswered_text_ = FieldReader(requests_.front().body.view()).terminated();
  return *unanswered_text_;
}

std::optional<QueryDraft> Session::next_of_text() {
  const std::string_view text = take_statement(unanswered_text(), dialect_);
  if (text.empty()) return std::nullopt;
  const Request& request = requests_.front();
  return QueryDraft(text, request.is_cut && unanswered_text().empty(), request.since);
}

QueryDraft Session::draft_of(const Portal& portal, Sequence since) {
  const Statement& statement = *portal.statement;
  QueryDraft draft(statement.text.view(), statement.is_cut, since);
  FieldReader fields(portal.arguments.view());
  const FieldReader types(statement.parameter_types ? statement.parameter_types->view() : "");
  const std::string list = read_arguments(fields, types, statement.is_from_sql, draft);
  if (!list.empty()) draft.query.text += "(" + list + ")";
  draft.query.has_more |= portal.is_cut;
  if (statement.row_description) describe_rows(draft, statement.row_description->view());
  const Formats formats(fields);
  // Without a description the types are unknown, but not the formats.
  if (columns_.empty() && formats.is_binary(0)) columns_.push_back({});
  for (size_t index = 0; index < columns_.size(); ++index) columns_[index].is_binary = formats.is_binary(index);
  return draft;
}

QueryDraft& Session::running() {
  if (running_) return *running_;
  log_closing(Fate::pending);
  columns_.clear();
  if (is_next(client::query)) {
    running_ = next_of_text();
    if (running_) return *running_;
    journal_.log_miscount();
    return running_.emplace("", true, requests_.front().since);
  }
  if (is_next(client::function_call)) {
    unanswered_text_.emplace();
    return running_.emplace(draft_of_call(requests_.front().body.view(), requests_.front().since));
  }
  const Request& request = expect(client::execute);
  FieldReader fields(request.body.view());
  return running_.emplace(draft_of(portal_named(read_name(fields)), request.since));
}

QueryDraft Session::take_running() {
  running();
  return *std::exchange(running_, std::nullopt);
}

void Session::describe_rows(QueryDraft& draft, std::string_view description) {
  FieldReader fields(description);
  columns_.clear();
  draft.query.columns.clear();
  for (uint64_t count = fields.big_endian(2); count > 0 && !fields.rest().empty(); --count) {
    draft.query.columns.emplace_back(fields.terminated());
    fields.bytes(6);  // The table and the column's place in it.
    const auto type = static_cast<uint32_t>(fields.big_endian(4));
    fields.bytes(6);  // The type's size and modifier.
    columns_.push_back({.type = type, .is_binary = fields.big_endian(2) != 0});
  }
}

void Session::add_row(std::string_view body, bool is_cut) {
  QueryDraft& draft = running();
  if (!draft.count_row()) return;
  FieldReader fields(body);
  const uint64_t count = fields.big_endian(2);
  std::vector<event::Value> row;
  while (row.size() < count && !fields.rest().empty()) {
    const Column column = columns_.empty() ? Column() : columns_[std::min(row.size(), columns_.size() - 1)];
    row.push_back(read_text(fields, column.type, column.is_binary));
  }
  draft.add_row(std::move(row));
  draft.query.has_more |= is_cut;
}

/// The server ignores Sync until the data has ended.
void Session::start_copy_in() {
  running().add_upload(std::exchange(early_upload_, {}));
  const auto first = std::next(requests_.begin());
  const auto end = std::ranges::find(first, requests_.end(), client::copy_done, &Request::type);
  is_copying_in_ = end == requests_.end();
  // Marked and not removed: `unanswered_text_` points into the first request, which must not move.
  for (auto request = first; request != end; ++request) {
    if (request->type == client::sync) request->type = client::copy_done;
  }
}

// How statements end.

/// Whether the server's next step, unless a block is open, is to commit.
bool Session::is_commit_next() {
  if (is_next(client::function_call) && unanswered_text_) return true;
  if (is_next(client::query) && unanswered_text_) {
    SqlTokens tokens(*unanswered_text_, dialect_);
    while (tokens.accept(";")) {
    }
    return !tokens.next();
  }
  const auto next = std::ranges::find_if(requests_, [](const Request& request) {
    return request.type != client::close && request.type != client::describe;
  });
  return next != requests_.end() && next->type == client::sync;
}

void Session::complete(std::string_view tag) {
  QueryDraft draft = take_running();
  is_copying_in_ = false;
  const bool is_execution = is_next(client::execute);
  if (is_execution) pop();
  if (const std::optional<uint64_t> count = count_in(tag)) draft.query.row_count = count;
  const std::string& text = draft.query.text;
  if (is_execution && !draft.query.is_cut && !fits_tag(text, tag, dialect_)) log_replacement();
  forget_prepared(tag, text);

  // The COMMIT of a failed transaction is tagged ROLLBACK, and so is ROLLBACK TO.
  const bool is_commit = tag == "COMMIT" || tag == "PREPARE TRANSACTION";
  if (is_commit || (tag == "ROLLBACK" && (tries_to_commit(text, dialect_) || is_full_rollback(text, dialect_)))) {
    is_in_block_ = is_chained(text, dialect_);
    return journal_.log(std::move(draft), is_commit ? Fate::committed : Fate::rolled_back);
  }
  is_in_block_ |= tag == "BEGIN" || tag == "START TRANSACTION";
  if (!is_in_block_ && (may_commit_at_once(tag) || may_commit_inside(text, dialect_))) journal_.doubt();
  is_in_pipeline_ |= is_execution;
  if (is_in_block_ || !is_commit_next()) return journal_.log(std::move(draft), Fate::pending);
  closing_ = std::move(draft);
}

void Session::log_closing(Fate fate) {
  if (closing_) journal_.log(*std::exchange(closing_, std::nullopt), fate);
}

void Session::fail(const Complaint& complaint) {
  is_copying_in_ = false;
  early_upload_.clear();
  // A session can be ended after a commit and before its answer.
  if (complaint.is_fatal && !is_in_block_ && !requests_.empty()) journal_.doubt();
  if (closing_) return log_failed(*std::exchange(closing_, std::nullopt), complaint.message);
  if (requests_.empty()) return;
  const Request& request = requests_.front();
  switch (request.type) {
    case client::sync:
      if (!is_in_block_) journal_.end_implicitly(Fate::rolled_back, complaint.message);
      return;
    case client::function_call:
      return log_failed(take_running(), complaint.message);
    case client::query:
      if (!unanswered_text_ && complaint.code == syntax_error) {
        // The whole text is parsed before any of it runs.
        running_.emplace(std::exchange(unanswered_text(), {}), request.is_cut, request.since);
      }
      if (!running_) running_ = next_of_text();
      if (running_) log_failed(take_running(), complaint.message);
      if (SqlTokens(unanswered_text(), dialect_).next() && has_doubtful_ends(request.body.view(), dialect_)) {
        journal_.log_miscount();
      }
      while (std::optional<QueryDraft> draft = next_of_text()) log_failed(std::move(*draft), not_run);
      return;
    case client::execute:
      log_failed(take_running(), complaint.message);
      pop();
      return skip_to_sync(nullptr, not_run);
    default:
      define(request, refused_);
      return skip_to_sync(statement_of(request), complaint.message);
  }
}

void Session::log_failed(QueryDraft draft, std::string_view error) {
  const std::string& text = draft.query.text;
  const bool has_run = error != not_run;
  log_closing(Fate::pending);
  // The statements of one text are a block of sorts, in which no routine can commit. Those of a pipeline are not.
  const bool is_atomic = is_in_block_ || (journal_.has_pending() && !is_in_pipeline_);
  if (has_run && !is_atomic && may_commit_inside(text, dialect_)) journal_.doubt();
  draft.query.error = error;
  if (has_run && is_in_block_ && tries_to_commit(text, dialect_)) {
    // It has ended the block, unless it failed before it began. The next status tells.
    has_failed_commit_ = true;
    closing_ = std::move(draft);
    return;
  }
  // A failed block stays open, and a savepoint may yet save its earlier work.
  journal_.log(std::move(draft), is_in_block_ ? Fate::pending : Fate::rolled_back);
}

/// After an error the server discards all up to the next Sync. If preparing or binding `culprit` failed, the error goes
/// to the Execute that would have run it, since that has the parameters.
void Session::skip_to_sync(std::shared_ptr<Statement> culprit, std::string_view error) {
  const Sequence since = requests_.empty() ? 0 : requests_.front().since;
  const auto blame_culprit = [&] {
    if (culprit) log_failed({culprit->text.view(), culprit->is_cut, since}, error);
    culprit = nullptr;
  };
  if (culprit) pop();
  for (; !requests_.empty() && !is_next(client::sync); pop()) {
    const Request& request = requests_.front();
    if (request.type == client::execute && statement_of(request) == culprit) {
      culprit = nullptr;
      log_failed(take_running(), error);
    } else if (request.type == client::execute || request.type == client::function_call) {
      blame_culprit();
      log_failed(take_running(), not_run);
    } else if (request.type == client::query) {
      blame_culprit();
      while (std::optional<QueryDraft> draft = next_of_text()) log_failed(std::move(*draft), not_run);
    } else {
      define(request, refused_);
    }
  }
  blame_culprit();
  is_skipping_ = requests_.empty();
  if (!is_skipping_) refused_ = {};
}

void Session::become_ready(bool is_idle) {
  // The first follows the login, and a COPY that fails early makes one of a Sync that seemed ignored.
  if (!is_next(client::sync) && !unanswered_text_) return;
  const Fate ending = std::exchange(has_failed_commit_, false) ? Fate::rolled_back : Fate::committed;
  log_closing(is_idle ? ending : Fate::pending);
  if (is_next(client::query)) {
    while (std::optional<QueryDraft> draft = next_of_text()) {
      journal_.log_miscount();
      journal_.log_unanswered(std::move(*draft));
    }
  }
  pop();
  early_upload_.clear();
  is_in_block_ = !is_idle;
  is_in_pipeline_ = false;
  if (!is_idle) return;
  journal_.end_implicitly(ending);
  names_.portals.clear();
}

}  // namespace backtrail::recorder::postgres
