#include "recorder/sqlite/sessions.h"

#include <fmt/core.h>

#include <algorithm>

#include "recorder/tracer/gaps.h"

namespace backtrail::recorder::sqlite {
namespace {

constexpr size_t most_held_bytes = size_t{256} << 20;

bool is_one_of(std::string_view verb, std::initializer_list<std::string_view> verbs) {
  return std::ranges::find(verbs, verb) != verbs.end();
}

void log_unseen(RunWriter& log, Process& process, const std::string& detail) {
  log_gap(log, process, "sqlite-unseen", detail);
}

void log_bad_report(RunWriter& log, Process& process) {
  log_gap(log, process, "sqlite-report", "a report of its SQLite statements could not be read or kept");
}

std::optional<uint64_t> row_count(std::string_view verb, const event::Query& query, const Report& report,
                                  bool has_changed) {
  if (is_one_of(verb, {"INSERT", "REPLACE", "UPDATE", "DELETE"}) || (verb == "WITH" && has_changed)) {
    const uint64_t count = has_changed ? report.changes : 0;
    return count > 0 || query.error.empty() ? std::optional(count) : std::nullopt;
  }
  const bool gives_rows = !query.columns.empty() || is_one_of(verb, {"SELECT", "VALUES", "WITH"});
  return gives_rows && (query.error.empty() || report.count > 0) ? std::optional(report.count) : std::nullopt;
}

}  // namespace

int64_t Sessions::receive(Thread& thread, Address address) {
  const std::optional<Report> report = thread.task.read<Report>(address);
  std::string payload(report ? std::min(report->payload_size, limit::payload) : 0, '\0');
  if (!report || report->payload_size > limit::payload ||
      (!payload.empty() && !thread.task.read(report->payload, payload))) {
    if (thread.task.exists()) log_bad_report(log_, thread.process);
    return 0;
  }
  const int64_t answer = dispatch(thread, *report, payload);
  if (weight_ <= most_held_bytes) return answer;
  log_bad_report(log_, thread.process);
  end_program(thread.process);
  return 0;
}

int64_t Sessions::dispatch(Thread& thread, const Report& report, std::string_view payload) {
  const Key key(thread.process.author.process, report.handle, 0);
  if (report.topic == Topic::unseen) {
    constexpr size_t longest_detail = 100;
    ++epoch_;
    log_unseen(log_, thread.process, fmt::format("it used {}", payload.substr(0, longest_detail)));
  } else if (report.topic >= Topic::closing) {
    close(thread, report);
  } else if (report.topic == Topic::begin || sessions_.contains(key)) {
    Session& session = sessions_[key];
    const int64_t answer = advance(thread, session, report, payload);
    reweigh(session);
    return answer;
  }
  return 0;
}

int64_t Sessions::advance(Thread& thread, Session& session, const Report& report, std::string_view payload) {
  if (report.topic == Topic::begin) return begin(thread, session, report, payload);
  if (report.topic == Topic::schema_entry) session.schema.emplace_back();
  if (report.topic == Topic::schema_entry || report.topic == Topic::schema_rest) {
    if (!session.schema.empty()) session.schema.back() += payload;
    session.schema_size += sizeof(std::string) + payload.size();
    return 0;
  }
  if (report.topic == Topic::schema_end || report.topic == Topic::schema_lost) {
    take_schema(thread, session, report, payload);
    return 0;
  }
  const auto statement = session.running.find(report.statement);
  if (statement == session.running.end()) return 0;  // It began before a fork.
  QueryBuilder& builder = statement->second.builder;
  session.running_size -= builder.weight();
  if (!builder.add(payload)) log_bad_report(log_, thread.process);
  builder.query.has_more = builder.query.has_more || report.has_more != 0;
  if (report.topic == Topic::finish) {
    return finish(thread.process, session, report, std::move(session.running.extract(statement).mapped()));
  }
  session.running_size += builder.weight();
  return 0;
}

int64_t Sessions::begin(Thread& thread, Session& session, const Report& report, std::string_view items) {
  if (session.id == 0) {
    session.author = thread.process.author;
    session.id = files_.new_object();
    session.total_changes = report.total_changes;
  }
  check_count(thread.process, session, report.total_changes);
  Statement statement{.total_changes = report.total_changes, .number = ++session.statements};
  if (!statement.builder.add(items)) log_bad_report(log_, thread.process);
  if (statement.builder.files != session.files) locate_files(thread, session, std::move(statement.builder.files));
  session.in_transaction = report.in_transaction != 0;
  if (!session.in_transaction || session.transaction == 0) ++session.transaction;

  event::Query& query = statement.builder.query;
  query = query_in(session, std::move(query));
  query.has_more = query.has_more || report.has_more != 0;
  hide_key(query.text);
  statement.verb = verb_of(query.text);
  if (const auto earlier = session.running.extract(report.statement)) {  // The program jumped out of it.
    session.running_size -= earlier.mapped().builder.weight();
    log_unfinished(session, earlier.mapped());
  }
  session.running_size += statement.builder.weight();
  session.running.emplace(report.statement, std::move(statement));
  session.newest = report.statement;
  session.is_catching_up = false;
  return ask_for_schemas(session, session.in_transaction ? 1 : epoch_);
}

int64_t Sessions::finish(Process& process, Session& session, const Report& report, Statement statement) {
  event::Query& query = statement.builder.query;
  const std::string& verb = statement.verb;
  const bool has_failed = !query.error.empty();
  const bool was_undone = session.in_transaction && (has_failed || verb == "ROLLBACK");
  session.in_transaction = report.in_transaction != 0;
  session.total_changes = report.total_changes;
  query.fate = session.in_transaction ? event::Fate::pending : event::Fate::committed;
  if (!session.in_transaction && was_undone) query.fate = event::Fate::rolled_back;
  query.row_count = row_count(verb, query, report, report.total_changes != statement.total_changes);
  if (has_failed && query.columns.empty() && query.row_count && query.fate != event::Fate::rolled_back) {
    log_unseen(log_, process, "a statement failed, but kept the changes that it had made");
  }
  if (verb == "ATTACH" && !has_failed && report.lists_attached == 0) {
    log_unseen(log_, process, "it attached a database, and SQLite before 3.39 does not say which file that is");
  }
  log_.append(session.author, std::move(query));

  session.has_defined = session.has_defined || is_one_of(verb, {"CREATE", "ALTER", "DROP", "VACUUM", "ANALYZE"});
  if (session.in_transaction || !std::exchange(session.has_defined, false)) return 0;
  session.is_catching_up = true;
  return ask_for_schemas(session, UINT64_MAX);
}

void Sessions::take_schema(Thread& thread, Session& session, const Report& report, std::string_view header) {
  std::optional<std::vector<std::string>> definitions = definitions_in(std::exchange(session.schema, {}), header);
  session.schema_size = 0;
  if (report.topic == Topic::schema_lost || !definitions || report.count >= session.databases.size()) return;
  const std::string& path = session.databases[report.count].path;
  Hasher hasher;
  for (const std::string& definition : *definitions) hasher.update(sha256(definition).raw());
  KnownSchema schema{.definitions = hasher.finish()};
  if (const auto state = resolver_.peek(thread.task, AT_FDCWD, path, FinalLink::follow)) schema.file.emplace(*state);

  const auto [known, is_new] = schemas_.try_emplace(sha256(path));
  const bool has_changed = std::exchange(known->second, schema) != schema;
  if (!is_new && (!has_changed || session.is_catching_up)) return;
  event::SchemaFound news{event::Engine::sqlite, path, "main", std::move(*definitions)};
  on_schema(news);
  const Sequence found = log_.append(session.author, std::move(news));
  const auto waiting = session.running.find(session.newest);
  if (waiting != session.running.end() && !session.is_catching_up) waiting->second.builder.query.since = found;
}

void Sessions::close(Thread& thread, const Report& report) {
  const Key open(thread.process.author.process, report.handle, 0);
  const Key closing(thread.process.author.process, report.handle, thread.task.id());
  const auto found = sessions_.find(report.topic == Topic::closing ? open : closing);
  if (found == sessions_.end()) return;
  Session& session = found->second;
  if (report.topic == Topic::closed) {
    if (session.in_transaction) {
      log_.append(session.author,
                  query_in(session, {.text = "ROLLBACK /* implicit */", .fate = event::Fate::rolled_back}));
    }
    return end(found);
  }
  if (report.topic == Topic::closing) check_count(thread.process, session, report.total_changes);
  const Key& next = report.topic == Topic::closing ? closing : open;
  if (const auto stray = sessions_.find(next); stray != sessions_.end()) end(stray);
  auto entry = sessions_.extract(found);
  entry.key() = next;
  sessions_.insert(std::move(entry));
}

void Sessions::end_program(const Process& process) {
  ++epoch_;
  const ProcessId id = process.author.process;
  for (auto next = sessions_.lower_bound({id, 0, 0}); next != sessions_.end() && std::get<0>(next->first) == id;) {
    end(next++);
  }
}

void Sessions::settle(ActionIndex action) {
  ++epoch_;
  for (const auto& [key, session] : sessions_) {
    for (const auto& [address, statement] : session.running) {
      if (session.author.action == action && statement.is_reading()) log_unfinished(session, statement);
    }
  }
}

const event::Query* Sessions::find_running(const Process& process, const Report& report) const {
  const auto session = sessions_.find({process.author.process, report.handle, 0});
  if (session == sessions_.end()) return nullptr;
  const auto statement = session->second.running.find(report.statement);
  return statement == session->second.running.end() ? nullptr : &statement->second.builder.query;
}

void Sessions::locate_files(const Thread& thread, Session& session, QueryBuilder::Files files) const {
  std::vector<Database> databases;
  session.files_size = 0;
  for (const auto& file : files) {
    const auto old = std::ranges::find(session.files, file);
    if (old != session.files.end()) {
      databases.push_back(session.databases[old - session.files.begin()]);
    } else {
      const std::string& name = file.second;
      const auto place =
          name.empty() ? std::nullopt : resolver_.resolve(thread.task, AT_FDCWD, name, FinalLink::follow);
      databases.push_back({place && !place->path.empty() ? place->path : name});
    }
    session.files_size += sizeof file + file.first.size() + file.second.size() + databases.back().path.size();
  }
  session.files = std::move(files);
  session.databases = std::move(databases);
}

int64_t Sessions::ask_for_schemas(Session& session, uint64_t epoch) const {
  int64_t wanted = 0;
  for (size_t i = 0; i < std::min<size_t>(session.databases.size(), limit::databases); ++i) {
    Database& database = session.databases[i];
    if (database.path.empty() || database.checked >= epoch) continue;
    database.checked = epoch_;
    wanted |= int64_t{1} << i;
  }
  return wanted;
}

void Sessions::check_count(Process& process, Session& session, uint32_t total_changes) {
  if (std::exchange(session.total_changes, total_changes) != total_changes && session.running.empty()) {
    log_unseen(log_, process, "it changed rows without a statement of its own");
  }
}

event::Query Sessions::query_in(const Session& session, event::Query query) const {
  query.engine = event::Engine::sqlite;
  query.session = session.id;
  query.since = log_.next_sequence() - 1;
  query.database = "main";
  query.transaction = session.transaction;
  if (!session.databases.empty()) query.server = session.databases[0].path;
  for (size_t i = 1; i < session.databases.size(); ++i) {
    query.attached.push_back(session.files[i].first + '=' + session.databases[i].path);
  }
  return query;
}

void Sessions::log_unfinished(const Session& session, const Statement& statement) {
  event::Query query = statement.builder.query;
  query.has_more = query.has_more || !query.rows.empty();
  query.fate = !statement.is_reading()  ? event::Fate::unknown
               : session.in_transaction ? event::Fate::pending
                                        : event::Fate::committed;
  log_.append(session.author, std::move(query));
}

void Sessions::end(std::map<Key, Session>::iterator session) {
  std::map<uint64_t, const Statement*> in_order;
  for (const auto& [address, statement] : session->second.running) in_order[statement.number] = &statement;
  for (const auto& [number, statement] : in_order) log_unfinished(session->second, *statement);
  weight_ -= session->second.weight;
  sessions_.erase(session);
}

void Sessions::reweigh(Session& session) {
  weight_ -= session.weight;
  session.weight =
      sizeof session + session.files_size * (1 + session.running.size()) + session.running_size + session.schema_size;
  weight_ += session.weight;
}

}  // namespace backtrail::recorder::sqlite
