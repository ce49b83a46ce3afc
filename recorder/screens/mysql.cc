// MySQL and MariaDB. Only the server's answers say which statement has which id, and when packets are a file.
#include "recorder/protocols/mysql_session.h"
#include "recorder/screens/sql.h"

namespace backtrail::recorder::screens {
namespace {

class NoReport final : public Report {
 public:
  void keep(Side /*side*/, std::string_view /*bytes*/) override {}
  void mark_fresh() override {}
  std::string fingerprint(std::string_view /*secret*/) override { return {}; }
  Sequence moment() const override { return 0; }
  bool is_in_tls() const override { return false; }
  void log(event::Query /*query*/) override {}
  void log(event::Requested /*request*/) override {}
  void log(event::Resolved /*lookup*/) override {}
  void log(event::Gap /*gap*/) override {}
};

class MySqlScreen final : public SqlScreen {
 public:
  MySqlScreen() : SqlScreen(event::Engine::mysql) {}

  void hear_server(std::string_view bytes) override {
    while (const std::optional<WireFrame> frame = answers_.next(bytes)) {
      if (!answer_starts_.follow(*frame)) continue;
      if (!offered_) {
        offered_ = mysql::parse_greeting(frame->body);
      } else if (is_logging_in_) {
        hear_of_login(mysql::first_byte(frame->body));
      } else {
        follow([&](mysql::Session& session) { session.answer(*frame); });
      }
    }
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
    if (!has_sent_login_ && agreed_ && bytes.size() > 2 && bytes[0] == '\x16' && bytes[2] != 0) return give_up();
    if (bytes.size() < header_size) return std::nullopt;
    const size_t body_size = FieldReader(bytes).little_endian(3);
    const size_t size = header_size + body_size;
    sequence_ = bytes[3];
    // The numbers wrap, so a long file or command has packets that are numbered 0.
    const bool is_command = has_sent_login_ && sequence_ == 0 && !is_continued_ && !is_uploading();
    if ((is_command || !has_sent_login_) && bytes.size() < size) return std::nullopt;
    const bool continues = std::exchange(is_continued_, body_size == mysql::full_packet);
    const std::string_view body = bytes.substr(header_size, body_size);
    if (!has_sent_login_) return log_in(body) ? Passage{size} : give_up();
    if (is_command && mysql::first_byte(body) == mysql::command::change_user) {
      return change_user(body) ? Passage{size} : give_up();
    }
    if (is_command) return Passage{size, command(body)};
    if (!is_uploading()) return pass(bytes, size, continues || may_prove_ ? std::vector<Claim>() : worst_case());
    // A table without transactions takes each row as it comes.
    if (body_size == 0 && !continues) follow([](mysql::Session& session) { session.end_upload(); });
    return pass(bytes, size, upload());
  }

  /// Returns whether what follows can be read.
  bool log_in(std::string_view body) {
    namespace capability = mysql::capability;
    const std::optional<mysql::Login> login = mysql::parse_login(body, offered_.value_or(~mysql::Capabilities{0}));
    if (!login || is_continued_) return false;
    // A server goes by the flag alone, and takes what follows for TLS. It does not read the flags again in there.
    has_sent_login_ = agreed_ || (login->capabilities & capability::tls) == 0;
    const mysql::Capabilities agreed = agreed_.value_or(login->capabilities);
    agreed_ = agreed;
    use(login->database);
    if (offered_) session_.emplace(report_, agreed);
    const mysql::Capabilities in_doubt = offered_ ? 0 : capability::query_attributes;
    return (agreed & (capability::compress | capability::compress_zstd | in_doubt)) == 0;
  }

  /// Likewise.
  bool change_user(std::string_view body) {
    use(mysql::parse_change_user(body, agreed_.value_or(0)).database);
    may_prove_ = true;
    return !std::exchange(is_logging_in_, true) && session_ && session_->is_idle();
  }

  void hear_of_login(uint8_t marker) {
    if (marker != mysql::marker::ok && marker != mysql::marker::error) return;
    is_logging_in_ = may_prove_ = false;
    follow([](mysql::Session& session) { session.reset(); });
  }

  std::vector<Claim> command(std::string_view body) {
    namespace command = mysql::command;
    may_prove_ = false;
    follow([&](mysql::Session& session) { session.request(body, is_continued_); });
    FieldReader fields(body);
    const auto kind = static_cast<uint8_t>(fields.little_endian(1));
    if (kind == command::prepare) latest_.reset();
    if (kind == command::query || kind == command::prepare) {
      if (is_continued_) return start(worst_case());
      const std::string_view text = mysql::sql_in(body, agreed_.value_or(0));
      if (kind == command::query) return start({order(text)});
      return {prepare(latest_.emplace(text))};
    }
    if (kind == command::execute || kind == command::bulk_execute) {
      const std::optional<std::string_view> text = text_of(fields.little_endian(4));
      return start(text ? std::vector<Claim>{run(*text)} : worst_case());
    }
    if (kind == command::init_database) use(fields.rest());
    if (kind == command::init_database || kind == command::fetch || mysql::is_harmless(kind)) return {};
    const std::string text = mysql::sql_for(kind, fields.rest());
    return text.empty() ? worst_case() : std::vector<Claim>{order(text)};
  }

  std::optional<std::string_view> text_of(uint64_t id) const {
    if (id == mysql::latest_statement) return latest_;
    return session_ ? session_->text_of(id) : std::nullopt;
  }

  bool is_uploading() const { return session_ && session_->is_uploading(); }

  /// Without a session, statements that are run by id and files cannot be read.
  template <typename Step>
  void follow(Step step) {
    try {
      if (session_) step(*session_);
    } catch (const Error&) {
      session_.reset();
    }
  }

  Framer answers_{mysql::framing, Framer::server_limit};
  mysql::PayloadStarts answer_starts_;
  std::optional<mysql::Capabilities> offered_;
  std::optional<mysql::Capabilities> agreed_;
  NoReport report_;
  std::optional<mysql::Session> session_;
  std::optional<std::string> latest_;  ///< The text of the last COM_STMT_PREPARE.
  uint8_t sequence_ = 0;
  bool has_sent_login_ = false;
  bool is_logging_in_ = true;
  bool may_prove_ = true;      ///< Whether a packet that is no command can be the answer to a challenge.
  bool is_continued_ = false;  ///< Whether the last packet was full.
};

}  // namespace

std::shared_ptr<Screen> make_mysql_screen(std::string_view from_server) {
  auto screen = std::make_shared<MySqlScreen>();
  screen->hear_server(from_server);
  return screen;
}

}  // namespace backtrail::recorder::screens
