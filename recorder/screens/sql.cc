// PostgreSQL and MySQL. A statement is judged when it is prepared, and again each time after the first that it is run.
#include <algorithm>
#include <map>

#include "recorder/protocols/mysql_session.h"
#include "recorder/protocols/postgres_wire.h"
#include "recorder/screens/screen.h"

namespace backtrail::recorder::screens {
namespace {

using namespace std::string_view_literals;
using event::Engine;

/// What both protocols have: messages that state their length, few of which matter, and prepared statements.
class SqlScreen : public Screen {
 public:
  std::optional<Passage> next(std::string_view bytes) final {
    if (to_come_ == 0) return next_message(bytes);
    return pass(bytes, to_come_);
  }

  std::vector<Claim> worst_case() const final { return {unreadable_order(engine_)}; }

 protected:
  explicit SqlScreen(Engine engine) : engine_(engine) {}

  virtual std::optional<Passage> next_message(std::string_view bytes) = 0;

  /// Lets a message of that size go as it comes.
  Passage pass(std::string_view bytes, size_t size, std::vector<Claim> claims = {}) {
    to_come_ = size - std::min(size, bytes.size());
    return {size - to_come_, std::move(claims)};
  }

  void use(std::string_view database) { database_ = database; }

  Order order(std::string_view text) {
    last_ = {{.engine = engine_, .database = database_, .text = std::string(text)}};
    return last_;
  }

  /// Keeps the last order. One that there is no room for is unreadable when it is run.
  void prepare(const std::string& name) {
    forget(name);
    if (weight_ + weight_of(name, last_) > longest_statement) return;
    weight_ += weight_of(name, last_);
    prepared_[name] = {last_.query, true};
  }

  void forget(const std::string& name) {
    if (const auto entry = prepared_.extract(name)) weight_ -= weight_of(name, entry.mapped());
  }

  bool knows(const std::string& name) const { return prepared_.contains(name); }

  Claim run(const std::string& name) {
    if (!knows(name)) return unreadable_order(engine_);
    last_ = prepared_.at(name);
    prepared_.at(name).is_judged = false;
    return last_;
  }

  /// The client has sent the rows that the last order asked for, which it may have read only since.
  Claim end_upload() const { return Order{last_.query, true}; }

 private:
  static size_t weight_of(const std::string& name, const Order& order) {
    return sizeof order + name.size() + order.query.text.size();
  }

  Engine engine_;
  std::string database_;
  size_t to_come_ = 0;
  Order last_;
  std::map<std::string, Order> prepared_;
  size_t weight_ = 0;
};

class PostgresScreen final : public SqlScreen {
 public:
  PostgresScreen() : SqlScreen(Engine::postgres) {}

  std::string refusal(const std::string& reason) const override {
    constexpr auto insufficient_privilege = "SFATAL\0VFATAL\0C42501\0M"sv;
    return postgres::message(postgres::server::error, std::string(insufficient_privilege) + reason + '\0' + '\0');
  }

 private:
  std::optional<Passage> next_message(std::string_view bytes) override {
    namespace client = postgres::client;
    const Framing& framing = has_started_ ? postgres::client_framing : postgres::opening_framing;
    if (bytes.size() < framing.header_size) return std::nullopt;
    const std::optional<size_t> body_size = framing.body_size(bytes.substr(0, framing.header_size));
    if (!body_size) return give_up();
    const size_t size = framing.header_size + *body_size;
    const char type = bytes[0];
    if (has_started_ && type == client::function_call) return pass(bytes, size, worst_case());
    if (has_started_ && type == client::copy_done) return pass(bytes, size, {end_upload()});
    if (has_started_ && "QPBC"sv.find(type) == std::string_view::npos) return pass(bytes, size);
    if (size > longest_statement) return pass(bytes, size, worst_case());
    if (bytes.size() < size) return std::nullopt;

    const std::string_view body = bytes.substr(framing.header_size, *body_size);
    if (has_started_) return Passage{size, claims_of(type, FieldReader(body))};
    const postgres::Opening opening = postgres::parse_opening(body);
    has_started_ = opening.kind == postgres::Opening::Kind::startup;
    use(opening.database);
    return opening.kind == postgres::Opening::Kind::unknown ? give_up() : Passage{size};
  }

  std::vector<Claim> claims_of(char type, FieldReader fields) {
    if (type == postgres::client::query) return {order(fields.terminated())};
    if (type == postgres::client::close) {
      if (fields.bytes(1) == "S") forget(std::string(fields.terminated()));
      return {};
    }
    const std::string first(fields.terminated());
    const std::string second(fields.terminated());
    if (type == postgres::client::bind) return {knows(second) ? run(second) : order("EXECUTE \"" + second + '"')};
    Order parsed = order(second);
    prepare(first);
    return {std::move(parsed)};
  }

  bool has_started_ = false;
};

class MySqlScreen final : public SqlScreen {
 public:
  explicit MySqlScreen(std::string_view from_server) : SqlScreen(Engine::mysql) {
    if (from_server.size() > mysql::framing.header_size) {
      capabilities_ = mysql::parse_greeting(from_server.substr(mysql::framing.header_size));
    }
  }

  /// The answer to COM_STMT_PREPARE gives the statement its number.
  void hear_server(std::string_view bytes) override {
    if (!std::exchange(is_preparing_, false)) return;
    FieldReader fields(bytes);
    fields.bytes(3);
    if (fields.bytes(2) == "\x01\0"sv) prepare(std::string(fields.bytes(4)));
  }

  std::string refusal(const std::string& reason) const override {
    constexpr uint16_t access_denied = 1227;
    constexpr size_t longest_message = 500;
    return mysql::packet(sequence_ + 1,
                         '\xff' + little_endian(access_denied, 2) + "#42000" + reason.substr(0, longest_message));
  }

 private:
  std::optional<Passage> next_message(std::string_view bytes) override {
    const size_t header_size = mysql::framing.header_size;
    if (!has_logged_in_ && has_asked_for_tls_ && bytes.size() > 2 && bytes[0] == '\x16' && bytes[2] != 0)
      return give_up();
    if (bytes.size() < header_size) return std::nullopt;
    const size_t body_size = FieldReader(bytes).little_endian(3);
    const size_t size = header_size + body_size;
    sequence_ = bytes[3];
    if (has_logged_in_ && sequence_ != 0) {  // No command: the rest of one, a proof, or a piece of a file.
      return pass(bytes, size, body_size == 0 ? std::vector{end_upload()} : std::vector<Claim>());
    }
    if (bytes.size() < size) return std::nullopt;
    const std::string_view body = bytes.substr(header_size, body_size);
    if (has_logged_in_) return Passage{size, claims_of(body)};

    const std::optional<mysql::Login> login = mysql::parse_login(body, capabilities_);
    if (!login || (login->capabilities & (mysql::capability::compress | mysql::capability::compress_zstd)) != 0) {
      return give_up();
    }
    // A server goes by the flag alone, and takes what follows for TLS.
    has_logged_in_ = std::exchange(has_asked_for_tls_, true) || (login->capabilities & mysql::capability::tls) == 0;
    if (has_logged_in_) capabilities_ = login->capabilities;
    use(login->database);
    return Passage{size};
  }

  std::vector<Claim> claims_of(std::string_view body) {
    namespace command = mysql::command;
    constexpr uint8_t shutdown = 0x08;
    constexpr uint8_t kill = 0x0c;
    constexpr auto last_prepared = "\xff\xff\xff\xff"sv;
    if (body.empty()) return {};
    const uint8_t kind = mysql::first_byte(body);
    const std::string number(body.substr(1, 4));
    switch (kind) {
      case command::query:
      case command::prepare: {
        if (body.size() == mysql::full_packet) return worst_case();
        Order given = order(mysql::sql_in(body, capabilities_));
        is_preparing_ = kind == command::prepare;
        if (is_preparing_) prepare(std::string(last_prepared));
        return {std::move(given)};
      }
      case command::execute:
      case command::bulk_execute:
        return {run(number)};
      case command::close_statement:
        forget(number);
        return {};
      case command::init_database:
        use(body.substr(1));
        return {};
      case shutdown:
      case kill:
        return {order(kind == kill ? "KILL" : "SHUTDOWN")};
      case command::binlog_dump:
      case command::binlog_dump_gtid:
        return worst_case();
      default:
        return {};
    }
  }

  mysql::Capabilities capabilities_ = ~mysql::Capabilities{0};
  uint8_t sequence_ = 0;
  bool has_asked_for_tls_ = false;
  bool has_logged_in_ = false;
  bool is_preparing_ = false;
};

}  // namespace

std::shared_ptr<Screen> make_postgres_screen() { return std::make_shared<PostgresScreen>(); }

std::shared_ptr<Screen> make_mysql_screen(std::string_view from_server) {
  return std::make_shared<MySqlScreen>(from_server);
}

}  // namespace backtrail::recorder::screens
