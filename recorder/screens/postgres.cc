// PostgreSQL. A name is what the server makes of it, and the server may refuse or skip any message that defines one.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "recorder/protocols/postgres_wire.h"
#include "recorder/screens/sql.h"

namespace backtrail::recorder::screens {
namespace {

/// A name that may stand for more is unreadable.
constexpr size_t most_texts = 16;

/// All that each statement's name may stand for, since a Bind need not wait to hear how a Parse or a Close went.
class PreparedNames {
 public:
  void parse(const std::string& name, std::string_view text) {
    Entry& entry = change(name);
    entry.is_closed = false;
    if (std::erase(entry.texts, text) == 0) weight_ += weight_of(text);
    entry.texts.emplace_back(text);
    if (entry.texts.size() > most_texts + 1) forget_oldest(entry, 1);
  }

  void close(const std::optional<std::string>& statement) {
    if (!statement || !entries_.contains(*statement)) return count_change();
    change(*statement).is_closed = true;
  }

  /// SQL's PREPARE shares the names. What it gives one is known to whoever reads the SQL.
  void share(const std::string& name) {
    if (shared_.insert(name).second) weight_ += weight_of(name);
  }

  /// A message that the server will answer with ReadyForQuery, unless it is in a COPY or has failed.
  void end_turn() {
    ++turn_;
    has_changed_in_turn_ = false;
  }

  void hear(char type) {
    if (type == postgres::server::ready) ++turns_answered_;
    if ((type == postgres::server::parse_complete || type == postgres::server::close_complete) && --unconfirmed_ == 0) {
      for (const std::string& name : std::exchange(unsettled_, {})) settle(name);
    }
    if (type == postgres::server::ready && turns_answered_ == turn_ && !has_changed_in_turn_) {
      unconfirmed_ = 0;  // Those failed, and nothing says which they were.
      unsettled_.clear();
    }
  }

  /// For a Bind that is sent now.
  std::vector<std::string> texts_of(const std::string& name) const {
    std::vector<std::string> texts;
    if (const auto found = entries_.find(name); found != entries_.end()) {
      const Entry& entry = found->second;
      // Had a Parse of this turn failed, the Bind would be skipped.
      const bool is_certain = entry.turn == turn_ && !entry.is_closed;
      texts.assign(is_certain ? std::prev(entry.texts.end()) : entry.texts.begin(), entry.texts.end());
    }
    if (texts.empty() || shared_.contains(name)) texts.push_back("EXECUTE " + quote_name(name, {}));
    return texts;
  }

  bool is_overfull() const { return weight_ > longest_statement; }

 private:
  struct Entry {
    std::vector<std::string> texts;  ///< The latest is last.
    uint64_t turn = 0;               ///< Of the latest change.
    bool is_closed = false;          ///< If that succeeded.
  };

  static size_t weight_of(std::string_view text) {
    constexpr size_t bookkeeping = 256;
    return bookkeeping + text.size();
  }

  void count_change() {
    ++unconfirmed_;
    has_changed_in_turn_ = true;
  }

  Entry& change(const std::string& name) {
    count_change();
    unsettled_.insert(name);
    Entry& entry = entries_[name];
    entry.turn = turn_;
    return entry;
  }

  /// The name's latest change has succeeded.
  void settle(const std::string& name) {
    Entry& entry = entries_.at(name);
    forget_oldest(entry, std::ssize(entry.texts) - (entry.is_closed ? 0 : 1));
    if (entry.is_closed) entries_.erase(name);
  }

  void forget_oldest(Entry& entry, ptrdiff_t count) {
    const auto end = entry.texts.begin() + count;
    for (auto text = entry.texts.begin(); text != end; ++text) weight_ -= weight_of(*text);
    entry.texts.erase(entry.texts.begin(), end);
  }

  std::map<std::string, Entry> entries_;
  std::set<std::string> unsettled_;
  std::set<std::string> shared_;
  size_t weight_ = 0;
  int64_t unconfirmed_ = 0;
  uint64_t turn_ = 1;  ///< The login was the first.
  uint64_t turns_answered_ = 0;
  bool has_changed_in_turn_ = false;
};

class PostgresScreen final : public SqlScreen {
 public:
  PostgresScreen() : SqlScreen(event::Engine::postgres) {}

  void hear_server(std::string_view bytes) override {
    letters_to_come_ -= take_front(bytes, letters_to_come_).size();
    while (const std::optional<WireFrame> frame = answers_.next(bytes)) {
      if (frame->is_first()) names_.hear(frame->header[0]);
    }
  }

  std::string refusal(const std::string& reason) const override {
    using namespace std::string_view_literals;
    constexpr auto insufficient_privilege = "SFATAL\0VFATAL\0C42501\0M"sv;
    return postgres::message(postgres::server::error, std::string(insufficient_privilege) + reason + '\0' + '\0');
  }

 private:
  std::optional<Passage> next_message(std::string_view bytes) override {
    const Framing& framing = has_started_ ? postgres::client_framing : postgres::opening_framing;
    if (bytes.size() < framing.header_size) return std::nullopt;
    const std::optional<size_t> body_size = framing.body_size(bytes.substr(0, framing.header_size));
    if (!body_size || names_.is_overfull()) return give_up();
    const size_t size = framing.header_size + *body_size;
    const bool is_read = !has_started_ || std::string_view("QPBEC").find(bytes[0]) != std::string_view::npos;
    if (!is_read) return pass(bytes, size, claims_of_type(bytes[0]));
    if (size > longest_statement) return give_up();
    if (bytes.size() < size) return std::nullopt;
    const std::string_view body = bytes.substr(framing.header_size, *body_size);
    if (has_started_) return Passage{size, claims_of(bytes[0], FieldReader(body))};
    return open(postgres::parse_opening(body)) ? Passage{size} : give_up();
  }

  /// Returns whether what follows can be read.
  bool open(const postgres::Opening& opening) {
    using Kind = postgres::Opening::Kind;
    has_started_ = opening.kind == Kind::startup;
    if (opening.kind == Kind::tls_request || opening.kind == Kind::gss_request) ++letters_to_come_;
    use(opening.database);
    return opening.kind != Kind::unknown && opening.kind != Kind::old_startup;
  }

  std::vector<Claim> claims_of_type(char type) {
    if (type == postgres::client::copy_done) return upload();
    if (type == postgres::client::sync || type == postgres::client::function_call) end_turn();
    return type == postgres::client::function_call ? worst_case() : std::vector<Claim>();
  }

  std::vector<Claim> claims_of(char type, FieldReader fields) {
    if (type == postgres::client::query) {
      end_turn();
      return start({order(note_shared(fields.terminated()))});
    }
    const bool closes_statement = type == postgres::client::close && fields.bytes(1) == "S";
    std::string name(postgres::read_name(fields));
    if (type == postgres::client::bind) {
      portal_ = std::move(name);
      return bind(std::string(postgres::read_name(fields)));
    }
    if (type == postgres::client::parse) {
      const std::string_view text = note_shared(fields.terminated());
      names_.parse(name, text);
      return {prepare(text)};
    }
    if (type == postgres::client::close) names_.close(closes_statement ? std::optional(name) : std::nullopt);
    // Its statement was judged when it was bound, but an upload would be for one that is no longer known.
    if (type == postgres::client::execute && portal_ != name) {
      portal_.reset();
      start(worst_case());
    }
    return {};
  }

  std::vector<Claim> bind(const std::string& statement) {
    const std::vector<std::string> texts = names_.texts_of(statement);
    if (texts.size() > most_texts) return start(worst_case());
    std::vector<Claim> claims;
    claims.reserve(texts.size());
    for (const std::string& text : texts) claims.emplace_back(run(text));
    return start(std::move(claims));
  }

  std::string_view note_shared(std::string_view text) {
    for (const bool has_backslash_escapes : {false, true}) {
      for (const std::string& name : names_prepared_in(text, {false, has_backslash_escapes})) names_.share(name);
    }
    return text;
  }

  void end_turn() {
    names_.end_turn();
    portal_.reset();
  }

  bool has_started_ = false;
  size_t letters_to_come_ = 0;
  Framer answers_{postgres::server_framing, 0};
  PreparedNames names_;
  std::optional<std::string> portal_;  ///< Of the last Bind, if that was in this turn.
};

}  // namespace

std::shared_ptr<Screen> make_postgres_screen() { return std::make_shared<PostgresScreen>(); }

}  // namespace backtrail::recorder::screens
