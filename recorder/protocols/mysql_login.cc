// The interposer for MySQL and MariaDB.
#include <array>

#include "recorder/protocols/mysql.h"
#include "recorder/protocols/mysql_wire.h"
#include "recorder/protocols/sql_schema.h"

namespace backtrail::recorder {
namespace mysql {
namespace {

// Each row is the head of a definition, one item of its list, and its tail, or NULL if the user may not see that. The
// lists are joined here, since GROUP_CONCAT would cut them. <NAME> stands for a column's value in backquotes.
constexpr std::array<std::string_view, 5> catalog_queries = {
    R"sql(CONCAT('CREATE TABLE ', <TABLE_SCHEMA>, '.', <TABLE_NAME>, ' ('),
  CONCAT(<COLUMN_NAME>, ' ', COLUMN_TYPE,
         IF(LENGTH(GENERATION_EXPRESSION) > 0, CONCAT(' GENERATED ALWAYS AS (', GENERATION_EXPRESSION, ')'), '')), ')'
FROM information_schema.COLUMNS WHERE TABLE_SCHEMA {is_own} AND (TABLE_SCHEMA, TABLE_NAME) NOT IN
  (SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.VIEWS WHERE TABLE_SCHEMA {is_own})
ORDER BY HEX(TABLE_SCHEMA), HEX(TABLE_NAME), ORDINAL_POSITION)sql",

    R"sql(CONCAT('ALTER TABLE ', <k.TABLE_SCHEMA>, '.', <k.TABLE_NAME>, ' ADD CONSTRAINT ', <k.CONSTRAINT_NAME>),
  CONCAT(' FOREIGN KEY (', GROUP_CONCAT(<COLUMN_NAME> ORDER BY ORDINAL_POSITION), ') REFERENCES ',
         MIN(<REFERENCED_TABLE_SCHEMA>), '.', MIN(<k.REFERENCED_TABLE_NAME>), ' (',
         GROUP_CONCAT(<REFERENCED_COLUMN_NAME> ORDER BY ORDINAL_POSITION), ')'),
  CONCAT(' ON DELETE ', MIN(DELETE_RULE), ' ON UPDATE ', MIN(UPDATE_RULE))
FROM information_schema.REFERENTIAL_CONSTRAINTS r JOIN information_schema.KEY_COLUMN_USAGE k
  ON k.TABLE_SCHEMA = r.CONSTRAINT_SCHEMA AND k.TABLE_NAME = r.TABLE_NAME AND k.CONSTRAINT_NAME = r.CONSTRAINT_NAME
WHERE r.CONSTRAINT_SCHEMA {is_own} AND k.TABLE_SCHEMA {is_own} AND k.REFERENCED_TABLE_NAME IS NOT NULL
  AND (DELETE_RULE IN ('CASCADE', 'SET NULL') OR UPDATE_RULE IN ('CASCADE', 'SET NULL'))
GROUP BY k.TABLE_SCHEMA, k.TABLE_NAME, k.CONSTRAINT_NAME ORDER BY 1)sql",

    R"sql(CONCAT('CREATE ', r.ROUTINE_TYPE, ' ', <ROUTINE_SCHEMA>, '.', <ROUTINE_NAME>, ' ('),
  CONCAT(IF(r.ROUTINE_TYPE = 'PROCEDURE', CONCAT(PARAMETER_MODE, ' '), ''), <PARAMETER_NAME>, ' ', p.DTD_IDENTIFIER),
  CONCAT(') ', IFNULL(CONCAT('RETURNS ', r.DTD_IDENTIFIER, ' '), ''), ROUTINE_DEFINITION)
FROM information_schema.ROUTINES r LEFT JOIN information_schema.PARAMETERS p
  ON p.SPECIFIC_SCHEMA = ROUTINE_SCHEMA AND p.SPECIFIC_NAME = ROUTINE_NAME AND p.ROUTINE_TYPE = r.ROUTINE_TYPE
  AND ORDINAL_POSITION > 0
WHERE ROUTINE_SCHEMA {is_own} AND r.ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE') ORDER BY 1, ORDINAL_POSITION)sql",

    R"sql(CONCAT('CREATE VIEW ', <TABLE_SCHEMA>, '.', <TABLE_NAME>, ' AS '), NULL,
  IF(LENGTH(VIEW_DEFINITION) > 0, VIEW_DEFINITION, NULL)
FROM information_schema.VIEWS WHERE TABLE_SCHEMA {is_own} ORDER BY 1)sql",

    R"sql(CONCAT('CREATE TRIGGER ', <TRIGGER_SCHEMA>, '.', <TRIGGER_NAME>, ' ', ACTION_TIMING, ' ', EVENT_MANIPULATION,
         ' ON ', <EVENT_OBJECT_SCHEMA>, '.', <EVENT_OBJECT_TABLE>, ' FOR EACH ROW '), NULL, ACTION_STATEMENT
FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA {is_own} ORDER BY ACTION_ORDER, 1)sql",
};

/// After these, SHOW WARNINGS, FOUND_ROWS() and ROW_COUNT() say what they would in a new session.
constexpr std::array<std::string_view, 2> tidying_queries = {"SELECT 1 FROM information_schema.ENGINES WHERE 0",
                                                             "DO 0"};

constexpr size_t most_rows = 200'000;
/// What a server without its system tables says when it is asked for routines, of which it can have none.
constexpr uint16_t no_such_table = 1146;

/// MariaDB reads the first comment and MySQL the second.
std::string catalog_query(size_t index) {
  std::string query =
      fmt::format(fmt::runtime(catalog_queries.at(index)),
                  fmt::arg("is_own", "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"));
  for (size_t start = 0; (start = query.find('<', start)) != std::string::npos;) {
    const size_t end = query.find('>', start);
    const std::string name = query.substr(start + 1, end - start - 1);
    query.replace(start, end - start + 1, fmt::format("CONCAT('`', REPLACE({}, '`', '``'), '`')", name));
  }
  return fmt::format(
      "/*M!100102 SET STATEMENT max_statement_time = 5, lock_wait_timeout = 1, sql_mode = '' FOR */ "
      "SELECT /*+ MAX_EXECUTION_TIME(5000) */ /* backtrail reads the schema */ {} LIMIT {}",
      query, most_rows);
}

/// The client's bytes pass at once, and so does the greeting. The rest of the server's pass packet by packet.
class LoginInterposer final : public Interposer {
 public:
  explicit LoginInterposer(LoginContext& context) : context_(context) {}

  void from_client(std::string_view bytes, Outgoing& outgoing) override {
    if (stage_ == Stage::schema) {
      // The server reads one command at a time, so this one's answer comes after that to our last.
      is_client_ahead_ |= !bytes.empty();
    } else if (stage_ != Stage::done) {
      watch_client(bytes, outgoing);
    }
    outgoing.to_server += bytes;
  }

  void from_server(std::string_view bytes, Outgoing& outgoing) override {
    if (stage_ == Stage::greeting) return watch_greeting(bytes, outgoing);
    if (stage_ == Stage::login && !bytes.empty()) step_aside(outgoing);
    while (stage_ != Stage::done) {
      const std::optional<WireFrame> frame = server_.next(bytes);
      if (!frame) return;
      if (stage_ == Stage::schema) {
        take_catalog(*frame, outgoing);
      } else if (frame->is_whole() && frame->size > 0 && first_byte(frame->body) == marker::ok) {
        begin_schema(*frame, outgoing);
      } else {
        outgoing.to_client.append(frame->header).append(frame->body);
        if (!frame->is_whole() || first_byte(frame->body) == marker::error) step_aside(outgoing);
      }
    }
    outgoing.to_client += bytes;
  }

  void finish(Outgoing& outgoing) override {
    if (stage_ == Stage::schema) schema_.fall_short("the server did not answer");
    if (stage_ != Stage::done) step_aside(outgoing);
  }

  bool is_done() const override { return stage_ == Stage::done; }

 private:
  enum class Stage { greeting, login, challenges, schema, done };

  void watch_greeting(std::string_view bytes, Outgoing& outgoing) {
    constexpr size_t telling = 8;
    outgoing.to_client += bytes;
    first_bytes_ += bytes.substr(0, telling - first_bytes_.size());
    if (recognise_greeting(first_bytes_) == Likeness::no) return step_aside(outgoing);
    if (const std::optional<WireFrame> frame = server_.next(bytes)) {
      offered_ = parse_greeting(frame->body);
      stage_ = bytes.empty() ? Stage::login : Stage::done;
    }
  }

  void watch_client(std::string_view bytes, Outgoing& outgoing) {
    while (const std::optional<WireFrame> frame = client_.next(bytes)) {
      if (stage_ == Stage::challenges) {
        is_client_ahead_ |= !frame->is_whole() || sequence_of(*frame) == 0;
        continue;
      }
      // In TLS that was not opened the server speaks again before there has been a login, which ends this stage too.
      const bool is_in_turn = stage_ == Stage::login && frame->is_whole() && sequence_of(*frame) <= 2;
      const std::optional<Login> login = is_in_turn ? parse_login(frame->body, offered_) : std::nullopt;
      if (!login) return step_aside(outgoing);
      // The first packet's flags count. With that for TLS, TLS follows, and is opened only after a bare request.
      const bool is_first = capabilities_ == 0;
      if (is_first) capabilities_ = login->capabilities;
      if (is_first && (capabilities_ & capability::tls) && !login->is_tls_request) return step_aside(outgoing);
      if (!login->is_tls_request) stage_ = Stage::challenges;
    }
  }

  void begin_schema(const WireFrame& welcome, Outgoing& outgoing) {
    welcome_ = std::string(welcome.header).append(welcome.body);
    if (!context_.wants_schema(event::Engine::mysql, "")) return step_aside(outgoing);
    stage_ = Stage::schema;
    results_ = ResultReader(capabilities_);
    is_client_ahead_ |= !client_.is_between_messages();
    if (capabilities_ & (capability::compress | capability::compress_zstd)) {
      schema_.fall_short("the connection is compressed");
      return step_aside(outgoing);
    }
    ask_next(outgoing);
  }

  void ask_next(Outgoing& outgoing) {
    const size_t index = asked_++;
    if (is_client_ahead_ && index < catalog_queries.size()) schema_.fall_short("the client did not wait for its login");
    if (is_client_ahead_) return step_aside(outgoing);
    std::string query;
    if (index < catalog_queries.size()) {
      query = catalog_query(index);
    } else if (index - catalog_queries.size() < tidying_queries.size()) {
      query = tidying_queries.at(index - catalog_queries.size());
    } else if (has_opened_transaction_ && index == catalog_queries.size() + tidying_queries.size()) {
      query = "ROLLBACK";
    } else {
      return step_aside(outgoing);
    }
    const std::string_view no_attributes(capabilities_ & capability::query_attributes ? std::string_view("\0\1", 2)
                                                                                      : "");
    outgoing.to_server += packet(0, std::string(1, command::query).append(no_attributes) + query);
  }

  void take_catalog(const WireFrame& frame, Outgoing& outgoing) {
    if (!frame.is_whole()) schema_.fall_short("a definition is longer than 1 MiB");
    if (!payloads_.follow(frame)) return;
    const ResultReader::Part part = results_.read(frame);
    if (part == ResultReader::Part::row && frame.is_whole()) return add_row(parse_text_row(frame.body));
    if (part != ResultReader::Part::end_of_rows && part != ResultReader::Part::outcome) return;

    const Outcome outcome = parse_outcome(frame.body, capabilities_);
    const bool is_complete = std::exchange(rows_, 0) < most_rows && outcome.error.empty();
    if (is_complete) end_definition();
    head_.clear();
    if (outcome.error.empty()) has_opened_transaction_ = outcome.status & status::in_transaction;
    if (!is_complete && outcome.error_code != no_such_table) {
      schema_.fall_short(outcome.error.empty() ? "it is too large" : outcome.error);
    }
    ask_next(outgoing);
  }

  void add_row(std::vector<event::Value> row) {
    ++rows_;
    row.resize(3);
    if (!row[0] || !row[2]) return schema_.fall_short("the user may not see every definition");
    if (*row[0] != head_) {
      end_definition();
      head_ = std::move(*row[0]);
      tail_ = std::move(*row[2]);
      list_.clear();
    }
    if (row[1] && list_.size() <= SchemaDraft::most_bytes) list_.append(list_.empty() ? "" : ", ").append(*row[1]);
  }

  void end_definition() {
    if (!head_.empty()) schema_.add(head_ + list_ + tail_);
  }

  void step_aside(Outgoing& outgoing) {
    outgoing.to_client += welcome_;
    if (stage_ == Stage::schema) schema_.log(context_);
    if (stage_ == Stage::challenges) outgoing.to_client += server_.held();
    stage_ = Stage::done;
  }

  LoginContext& context_;
  Stage stage_ = Stage::greeting;
  std::string first_bytes_;
  Framer client_{framing, Framer::server_limit};
  Framer server_{framing, Framer::server_limit};
  Capabilities offered_ = 0;
  Capabilities capabilities_ = 0;
  bool is_client_ahead_ = false;  ///< It has sent a command, so one more of ours would be answered out of turn.
  std::string welcome_;           ///< The packet that lets the client go on.

  SchemaDraft schema_{event::Engine::mysql, "", usual_dialect};
  PayloadStarts payloads_;
  ResultReader results_{0};
  size_t asked_ = 0;
  size_t rows_ = 0;
  bool has_opened_transaction_ = false;
  std::string head_;
  std::string list_;
  std::string tail_;
};

}  // namespace
}  // namespace mysql

std::unique_ptr<Interposer> make_mysql_interposer(LoginContext& context) {
  return std::make_unique<mysql::LoginInterposer>(context);
}

}  // namespace backtrail::recorder
