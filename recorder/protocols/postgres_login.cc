// The interposer for PostgreSQL.
#include "recorder/protocols/postgres.h"
#include "recorder/protocols/postgres_scram.h"
#include "recorder/protocols/postgres_wire.h"
#include "recorder/protocols/sql_schema.h"

namespace backtrail::recorder {
namespace postgres {
namespace {

// One message is one implicit transaction, which takes its settings with it however it ends. With that search path
// every name comes out qualified, and no function of the database's users can stand in for one of the catalog's.
// Whatever an extension brought is left out. Views come late because they alone wait for locks on their tables.
constexpr std::string_view catalog_query = R"sql(/* backtrail reads the schema */
SET LOCAL statement_timeout = 5000; SET LOCAL lock_timeout = 1000; SET LOCAL jit = off;
SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL transaction_read_only = on;

SELECT format('CREATE TABLE %s ', c.oid::regclass)
  || CASE WHEN c.relispartition THEN format('PARTITION OF %s %s', parents, pg_get_expr(c.relpartbound, c.oid))
     ELSE format('(%s)', concat_ws(', ', columns, keys)) || coalesce(' INHERITS (' || parents || ')', '') END
  || CASE WHEN c.relkind = 'p' THEN ' PARTITION BY ' || pg_get_partkeydef(c.oid) ELSE '' END
FROM pg_class c,
  LATERAL (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) AS parents
           FROM pg_inherits WHERE inhrelid = c.oid) i,
  LATERAL (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)) || coalesce(
                    (SELECT format(CASE attgenerated WHEN '' THEN ' DEFAULT %s' ELSE ' GENERATED ALWAYS AS (%s) STORED'
                                   END, value)
                     FROM pg_attrdef, pg_get_expr(adbin, adrelid) AS value
                     WHERE adrelid = attrelid AND adnum = attnum AND value NOT LIKE 'nextval(%'), ''),
                  ', ' ORDER BY attnum) AS columns
           FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND attinhcount = 0 AND NOT attisdropped) a,
  LATERAL (SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY oid) AS keys
           FROM pg_constraint WHERE conrelid = c.oid AND contype IN ('p', 'u')) k
WHERE c.relkind IN ('r', 'p', 'f') AND c.relpersistence <> 't' AND {is_own}
ORDER BY parents IS NOT NULL, c.oid {limit};

SELECT format('ALTER TABLE %s ADD %s', conrelid::regclass, pg_get_constraintdef(k.oid))
FROM pg_constraint k JOIN pg_class c ON c.oid = conrelid
WHERE contype = 'f' AND conparentid = 0 AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))
  AND c.relpersistence <> 't' AND {is_own}
ORDER BY k.oid {limit};

SELECT rtrim(pg_get_functiondef(c.oid), chr(10)) FROM pg_proc c
WHERE prokind IN ('f', 'p') AND {is_own} ORDER BY c.oid {limit};

SELECT pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
WHERE NOT tgisinternal AND c.relkind <> 'v' AND c.relpersistence <> 't' AND {is_own}
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'P')
ORDER BY t.oid {limit};

SELECT definition FROM (
  SELECT 1, c.oid, format('CREATE %sVIEW %s AS%s', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, c.oid::regclass,
                          rtrim(pg_get_viewdef(c.oid), ';'))
  FROM pg_class c WHERE relkind IN ('v', 'm') AND c.relpersistence <> 't' AND {is_own}
  UNION ALL
  SELECT 2, t.oid, pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
  WHERE c.relkind = 'v' AND c.relpersistence <> 't' AND {is_own}
  UNION ALL
  SELECT 3, r.oid, rtrim(pg_get_ruledef(r.oid), ';') FROM pg_rewrite r JOIN pg_class c ON c.oid = ev_class
  WHERE rulename <> '_RETURN' AND c.relpersistence <> 't' AND {is_own}
) found (kind, id, definition) ORDER BY kind, id {limit})sql";

std::string catalog_request() {
  // initdb gives its own objects the numbers below 16384.
  constexpr std::string_view is_own =
      "c.oid >= 16384 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = "
      "'e')";
  const std::string limit = fmt::format("LIMIT {}", SchemaDraft::most_definitions + 1);
  return message(client::query,
                 fmt::format(fmt::runtime(catalog_query), fmt::arg("is_own", is_own), fmt::arg("limit", limit)) + '\0');
}

std::string authentication(Authentication step) {
  return message(server::authentication, big_endian(static_cast<uint32_t>(step), 4));
}

bool offers_binding(FieldReader mechanisms) {
  for (std::string_view name = mechanisms.terminated(); !name.empty(); name = mechanisms.terminated()) {
    if (name == ScramClient::mechanism) return true;
  }
  return false;
}

/// The client's bytes pass at once, but for a password that we asked for. The server's pass message by message.
class LoginInterposer final : public Interposer {
 public:
  explicit LoginInterposer(LoginContext& context) : context_(context) {}

  void from_client(std::string_view bytes, Outgoing& outgoing) override {
    if (stage_ == Stage::refused) return;
    if (stage_ == Stage::password) return take_password(bytes, outgoing);
    outgoing.to_server += bytes;
    while (stage_ != Stage::done && !is_client_ahead_) {
      const std::optional<WireFrame> frame = client_.next(bytes);
      if (!frame) break;
      if (stage_ == Stage::opening) {
        watch_opening(*frame, outgoing);
      } else if (frame->is_first()) {
        is_client_ahead_ = frame->header[0] != client::password;
      }
    }
    if (client_.is_lost() && stage_ < Stage::password) step_aside(outgoing);
  }

  void from_server(std::string_view bytes, Outgoing& outgoing) override {
    if (stage_ == Stage::letter && !bytes.empty()) {
      stage_ = bytes == "S" || bytes == "N" ? Stage::opening : Stage::done;
      outgoing.to_client += bytes;
      return;
    }
    if (stage_ == Stage::opening && !bytes.empty()) stage_ = Stage::done;
    while (stage_ != Stage::done && stage_ != Stage::refused) {
      const std::optional<WireFrame> frame = server_.next(bytes);
      if (frame) {
        take_answer(*frame, outgoing);
      } else if (!server_.is_lost()) {
        break;
      } else if (stage_ == Stage::password || stage_ == Stage::scram) {
        refuse("the server left the protocol during SCRAM", outgoing);
      } else {
        step_aside(outgoing);
      }
    }
    if (stage_ == Stage::done) outgoing.to_client += bytes;
  }

  void finish(Outgoing& outgoing) override {
    if (stage_ != Stage::done && stage_ != Stage::refused) step_aside(outgoing);
  }

  bool is_done() const override { return stage_ == Stage::done; }

 private:
  enum class Stage { opening, letter, login, password, scram, schema, refused, done };

  void watch_opening(const WireFrame& frame, Outgoing& outgoing) {
    opening_ = parse_opening(frame.body);
    if (opening_.kind == Opening::Kind::tls_request || opening_.kind == Opening::Kind::gss_request) {
      stage_ = Stage::letter;
    } else if (opening_.kind == Opening::Kind::startup) {
      stage_ = Stage::login;
      client_.switch_to(client_framing);
    } else {
      step_aside(outgoing);
    }
  }

  void take_answer(const WireFrame& frame, Outgoing& outgoing) {
    if (stage_ == Stage::schema) return take_catalog(frame, outgoing);
    const char type = frame.is_whole() ? frame.header[0] : '\0';
    FieldReader fields(frame.body);
    if (type == server::authentication) {
      const auto step = static_cast<Authentication>(fields.big_endian(4));
      if (stage_ != Stage::login) return take_scram(step, fields.rest(), outgoing);
      if (step == Authentication::sasl && offers_binding(fields) && !context_.channel_binding().empty()) {
        // The client would bind its proof to our certificate, and to hide the offer would count as an attack.
        outgoing.to_client += authentication(Authentication::clear_text);
        stage_ = Stage::password;
        return;
      }
    }
    if (type == server::ready && stage_ == Stage::login) return ask_for_schema(frame, outgoing);
    if (stage_ != Stage::login && type != server::error && type != server::notice) {
      return refuse("the server broke off SCRAM", outgoing);
    }
    if (type == server::parameter_status && fields.terminated() == "standard_conforming_strings") {
      dialect_.has_backslash_escapes = fields.terminated() == "off";
    }
    outgoing.to_client.append(frame.header).append(frame.body);
  }

  // SCRAM.

  void take_password(std::string_view bytes, Outgoing& outgoing) {
    const std::optional<WireFrame> frame = client_.next(bytes);
    if (!frame && !client_.is_lost()) return;
    if (!frame || !frame->is_whole() || frame->header[0] != client::password || !bytes.empty()) {
      return refuse("the client did not answer with a password", outgoing);
    }
    try {
      scram_.emplace(std::string(FieldReader(frame->body).terminated()), context_.channel_binding());
    } catch (const Error& error) {
      return refuse(error.what(), outgoing);
    }
    const std::string first = scram_->first_message();
    outgoing.to_server +=
        message(client::password, std::string(ScramClient::mechanism) + '\0' + big_endian(first.size(), 4) + first);
    stage_ = Stage::scram;
  }

  void take_scram(Authentication step, std::string_view data, Outgoing& outgoing) {
    if (scram_ && step == Authentication::sasl_continue) {
      try {
        outgoing.to_server += message(client::password, scram_->final_message(data));
      } catch (const Error& error) {
        refuse(error.what(), outgoing);
      }
    } else if (scram_ && step == Authentication::sasl_final && scram_->is_genuine(data)) {
      scram_.reset();
      stage_ = Stage::login;
    } else {
      refuse("the server did not prove that it knows the password", outgoing);
    }
  }

  /// Ends the login as the client itself would have. Nothing passes after this.
  void refuse(std::string_view reason, Outgoing& outgoing) {
    using namespace std::string_literals;
    outgoing.to_client += message(server::error, "SFATAL\0VFATAL\0C28000\0Mbacktrail: "s.append(reason) + "\0\0"s);
    outgoing.to_server += message(client::terminate, {});
    scram_.reset();
    stage_ = Stage::refused;
  }

  // The schema.

  void ask_for_schema(const WireFrame& ready, Outgoing& outgoing) {
    ready_ = std::string(ready.header).append(ready.body);
    if (opening_.is_physical_replication || !context_.wants_schema(event::Engine::postgres, opening_.database)) {
      return step_aside(outgoing);
    }
    schema_.emplace(event::Engine::postgres, opening_.database, dialect_);
    if (is_client_ahead_ || !client_.is_between_messages()) {
      schema_->fall_short("the client did not wait for its login");
      return step_aside(outgoing);
    }
    outgoing.to_server += catalog_request();
    stage_ = Stage::schema;
  }

  void take_catalog(const WireFrame& frame, Outgoing& outgoing) {
    if (!frame.is_whole()) return schema_->fall_short("a definition is longer than 1 MiB");
    FieldReader fields(frame.body);
    bool is_for_client = false;
    switch (frame.header[0]) {
      case server::data_row:
        fields.bytes(2);
        if (const std::optional<std::string_view> definition = read_value(fields)) schema_->add(*definition);
        break;
      case server::error: {
        const Complaint complaint = parse_complaint(frame.body);
        schema_->fall_short(complaint.message);
        is_for_client = complaint.is_fatal;
        if (is_for_client) ready_.clear();
        break;
      }
      case server::parameter_status:
      case server::notification:
        is_for_client = true;
        break;
      case server::ready:
        std::exchange(schema_, std::nullopt)->log(context_);
        return step_aside(outgoing);
      default:
        break;
    }
    if (is_for_client) outgoing.to_client.append(frame.header).append(frame.body);
  }

  void step_aside(Outgoing& outgoing) {
    outgoing.to_client += ready_;
    if (schema_) {
      schema_->fall_short("the server did not answer");
      schema_->log(context_);
    }
    if (stage_ != Stage::schema) outgoing.to_client += server_.held();
    stage_ = Stage::done;
  }

  LoginContext& context_;
  Stage stage_ = Stage::opening;
  Framer client_{opening_framing, Framer::server_limit};
  Framer server_{server_framing, Framer::server_limit};
  Opening opening_;
  Dialect dialect_;
  bool is_client_ahead_ = false;  ///< It has sent a request, so ours would not be the first to be answered.
  std::optional<ScramClient> scram_;
  std::optional<SchemaDraft> schema_;
  std::string ready_;  ///< The message that lets the client go on.
};

}  // namespace
}  // namespace postgres

std::unique_ptr<Interposer> make_postgres_interposer(LoginContext& context) {
  return std::make_unique<postgres::LoginInterposer>(context);
}

}  // namespace backtrail::recorder
