// What a recorded program, or a server that it dials, can send. A conversation's parts are the client's and the
// server's in turn.
#include <algorithm>
#include <array>

#include "base/frame.h"
#include "cli/mcp/http/mirror.h"
#include "cli/mcp/http/reader.h"
#include "cli/mcp/http/url.h"
#include "cli/mcp/lines.h"
#include "recorder/agent/hooks.h"
#include "recorder/gateway/tls.h"
#include "recorder/protocols/interposer.h"
#include "recorder/protocols/postgres_scram.h"
#include "recorder/protocols/protocols.h"
#include "recorder/protocols/sql_text.h"
#include "recorder/screens/screen.h"
#include "recorder/session/protocol.h"
#include "recorder/sqlite/payload.h"
#include "store/exchange.h"
#include "tests/fuzz/target.h"

namespace backtrail::fuzz {
namespace {

template <typename Feed>
void converse(std::string_view input, size_t piece_size, Feed feed) {
  bool is_client = true;
  for (const std::string& turn : parts_of(input)) {
    for (const std::string_view piece : pieces_of(turn, piece_size)) {
      feed(is_client ? recorder::Side::client : recorder::Side::server, piece);
    }
    is_client = !is_client;
  }
}

struct Decoded {
  std::array<std::string, 2> kept;
  std::vector<EventBody> events;
  Inputs gaps;  ///< Only their kinds. Their wording, and their place among the events, may differ.
};

class DecodedReport : public recorder::Report, public Decoded {
 public:
  void keep(recorder::Side side, std::string_view bytes) override { kept.at(static_cast<size_t>(side)) += bytes; }
  void mark_fresh() override {}
  std::string fingerprint(std::string_view secret) override { return sha256(secret).hex().substr(0, 8); }
  Sequence moment() const override { return 0; }
  bool is_in_tls() const override { return false; }
  void log(event::Query query) override { events.emplace_back(std::move(query)); }
  void log(event::Requested request) override { events.emplace_back(std::move(request)); }
  void log(event::Resolved lookup) override { events.emplace_back(std::move(lookup)); }
  void log(event::Gap gap) override { gaps.push_back(std::move(gap.kind)); }
};

Decoded decoded_stream(std::string_view input, size_t piece_size) {
  DecodedReport report;
  const auto decoder = recorder::make_stream_decoder(report);
  converse(input, piece_size, [&](recorder::Side side, std::string_view piece) { decoder->feed(side, piece); });
  decoder->finish();
  return {report.kept, report.events, report.gaps};
}

void check_stream(std::string_view input) {
  const Decoded whole = decoded_stream(input, SIZE_MAX);
  const Decoded split = decoded_stream(input, piece_size_for(input));
  expect(whole.kept == split.kept, "the same bytes are kept however they arrive");
  expect(whole.events == split.events && whole.gaps == split.gaps, "the same is logged however the bytes arrive");
}

void check_datagrams(std::string_view input) {
  DecodedReport report;
  Decoded sent;
  const auto decoder = recorder::make_datagram_decoder(report);
  converse(input, SIZE_MAX, [&](recorder::Side side, std::string_view datagram) {
    sent.kept.at(static_cast<size_t>(side)) += datagram;
    decoder->feed(side, datagram);
    if (!recorder::screens::names_asked(datagram).empty()) recorder::screens::no_such_name(datagram);
  });
  decoder->finish();
  expect(report.kept == sent.kept, "every datagram is kept as it is");
}

void check_tls_hello(std::string_view input) {
  using State = recorder::TlsOpening::State;
  const recorder::TlsOpening whole = recorder::find_tls_opening(input);
  const recorder::TlsOpening half = recorder::find_tls_opening(input.substr(0, input.size() / 2));
  expect(whole.clear <= input.size(), "it points into its input");
  expect(half.state != State::never || whole.state == State::never, "never is final");
  expect(half.state != State::complete || half.server_name == whole.server_name, "a whole hello is final");
}

class CuriousLogin : public recorder::LoginContext {
 public:
  bool wants_schema(event::Engine /*engine*/, const std::string& /*database*/) override { return true; }
  void log(event::SchemaFound /*schema*/) override {}
  void log(event::Gap /*gap*/) override {}
  std::string channel_binding() const override { return "binding"; }
};

void check_login(std::string_view input) {
  CuriousLogin context;
  recorder::Interposer::Outgoing outgoing;
  const auto interposer = recorder::make_interposer(context);
  converse(input, piece_size_for(input), [&](recorder::Side side, std::string_view piece) {
    if (interposer->is_done()) return;
    side == recorder::Side::client ? interposer->from_client(piece, outgoing)
                                   : interposer->from_server(piece, outgoing);
  });
  interposer->finish(outgoing);
}

/// The input is what follows the client's nonce in the server's challenge.
void check_scram(std::string_view input) {
  recorder::postgres::ScramClient client("password", "binding");
  const std::string first = client.first_message();
  client.final_message(first.substr(first.rfind(",r=") + 1).append(input));
  expect(!client.is_genuine(input), "a server cannot prove itself without the password");
}

void check_screen(std::string_view input) {
  std::shared_ptr<recorder::screens::Screen> screen = recorder::screens::make_screen();
  std::string unread;
  converse(input, piece_size_for(input), [&](recorder::Side side, std::string_view piece) {
    if (side == recorder::Side::server) return screen->hear_server(piece);
    for (unread += piece; !unread.empty();) {
      const std::optional<recorder::screens::Passage> passage = screen->next(unread);
      if (!passage) break;
      expect(passage->size <= unread.size(), "a passage lies within what was sent");
      if (!passage->claims.empty()) screen->refusal("a reason");
      unread.erase(0, passage->size);
      if (passage->successor) screen = passage->successor;
    }
  });
}

void check_sql_text(std::string_view input) {
  for (const recorder::Dialect dialect : {recorder::Dialect(), recorder::Dialect{true, true}}) {
    recorder::mask_passwords(input, dialect, [](std::string_view) { return "mask"; });
    for (std::string_view rest = input; !rest.empty();) {
      const size_t before = rest.size();
      const std::string_view statement = recorder::take_statement(rest, dialect);
      if (statement.empty()) break;
      expect(rest.size() < before, "each statement takes something");
      recorder::is_compound(statement, dialect);
      recorder::is_full_rollback(statement, dialect);
      recorder::is_chained(statement, dialect);
    }
  }
}

void check_exchange(std::string_view input) {
  std::string again;
  for (const Piece& piece : parse_pieces(input)) append_piece(again, piece.kind, piece.bytes);
  expect(again == input, "pieces are written as they were read");
}

void check_sqlite_report(std::string_view input) {
  recorder::sqlite::QueryBuilder builder;
  builder.add(input);
  recorder::sqlite::verb_of(builder.query.text);
  recorder::sqlite::hide_key(builder.query.text);
  expect(builder.query.rows.size() <= recorder::sqlite::limit::rows, "rows keep to their limit");
}

/// The first part is the file's header, and the others are records.
void check_sqlite_schema(std::string_view input) {
  const Inputs parts = parts_of(input);
  recorder::sqlite::definitions_in({parts.begin() + 1, parts.end()}, parts.front());
}

void check_hook(std::string_view input) {
  for (const auto kind : {recorder::AgentKind::claude_code, recorder::AgentKind::codex}) {
    recorder::parse_hook(kind, std::string(input));
  }
}

void check_session_call(std::string_view input) {
  const std::string payload(input);
  recorder::decode_size(payload);
  const auto decode = Fields(payload).all("argument").empty() ? recorder::decode_assignment : recorder::decode_call;
  const event::ActionStarted call = decode(payload);
  expect(decode(recorder::encode_call(call)) == call, "a call survives encoding");
}

void check_session_reply(std::string_view input) {
  const Inputs parts = parts_of(input, 3);
  recorder::decode_end(parts[0]);
  recorder::decode_result(parts[1]);
  recorder::decode_verdict(parts[2]);
}

void check_frames(std::string_view input) {
  constexpr size_t socket_buffer = size_t{32} << 10;
  const std::string_view sent = input.substr(0, socket_buffer);
  auto [ours, theirs] = make_socket_pair();
  write_all(theirs.get(), sent);
  theirs.close();
  FrameStream stream(std::move(ours));
  std::string again;
  for (bool is_open = true; is_open;) {
    is_open = stream.fill();
    while (const std::optional<Frame> frame = stream.next()) again += encode_frame(frame->kind, frame->payload);
  }
  expect(sent.starts_with(again), "frames are written as they were read");
}

void check_mcp_message(std::string_view input) {
  mcp::HeaderMirror mirror;
  for (const std::string& text : parts_of(input)) {
    for (const mcp::Message& message : mcp::Message(text).parts()) {
      expect(mcp::Message(message.on_one_line()).id() == message.id(), "a message is the same on one line");
      mirror.learn(message);
      mirror.headers_for(message);
      message.cancelled_id().key();
      message.params().members();
    }
  }
}

void check_mcp_lines(std::string_view input) {
  const auto lines = [&](size_t piece_size) {
    mcp::LineReader reader;
    Inputs texts;
    std::vector<std::string_view> pieces = pieces_of(input, piece_size);
    pieces.emplace_back();
    for (const std::string_view piece : pieces) {
      for (const mcp::Line& line : reader.feed(piece)) texts.push_back(line.text);
    }
    return texts;
  };
  expect(lines(SIZE_MAX) == lines(piece_size_for(input)), "the lines are the same however the bytes arrive");
}

void check_mcp_http(std::string_view input) {
  using Reader = mcp::HttpReader;
  const auto body = [&](Reader::Of what, size_t piece_size) {
    Reader reader(what);
    for (const std::string_view piece : pieces_of(input, piece_size)) reader.feed(piece);
    reader.finish();
    if (reader.head() != nullptr) reader.head()->media_type();
    return reader.state() == Reader::State::done ? std::optional(reader.take_body()) : std::nullopt;
  };
  for (const Reader::Of what : {Reader::Of::request, Reader::Of::response}) {
    const std::optional<std::string> whole = body(what, SIZE_MAX);
    const std::optional<std::string> split = body(what, piece_size_for(input));
    expect(!whole || !split || whole == split, "the body is the same however the bytes arrive");
  }
}

void check_mcp_events(std::string_view input) {
  const auto events = [&](size_t piece_size) {
    mcp::EventStreamReader reader;
    Inputs all;
    for (const std::string_view piece : pieces_of(input, piece_size)) {
      std::ranges::move(reader.feed(piece), std::back_inserter(all));
    }
    all.push_back(reader.last_id());
    return all;
  };
  expect(events(SIZE_MAX) == events(piece_size_for(input)), "the events are the same however the bytes arrive");
}

void check_url(std::string_view input) {
  if (const auto address = mcp::HostAndPort::from(input)) address->is_loopback();
  const std::optional<mcp::Url> url = mcp::Url::from(input);
  expect(!url || (url->authority + url->target).find_first_of("\r\n ") == std::string::npos, "no URL splits a request");
}

}  // namespace

Targets wire_targets() {
  using enum Refusal;
  return {
      {"http", never, check_stream},
      {"postgres", never, check_stream},
      {"mysql", never, check_stream},
      {"redis", never, check_stream},
      {"dns-stream", never, check_stream},
      {"datagrams", never, check_datagrams},
      {"tls-hello", never, check_tls_hello},
      {"login", never, check_login},
      {"scram", by_error, check_scram, nullptr, 10},
      {"screen", never, check_screen},
      {"sql-text", never, check_sql_text},
      {"exchange", by_error, check_exchange},
      {"sqlite-report", never, check_sqlite_report},
      {"sqlite-schema", never, check_sqlite_schema},
      {"hook", never, check_hook},
      {"session-call", by_error, check_session_call},
      {"session-reply", by_error, check_session_reply},
      {"frames", by_error, check_frames},
      {"mcp-message", by_error, check_mcp_message},
      {"mcp-lines", never, check_mcp_lines},
      {"mcp-http", never, check_mcp_http},
      {"mcp-events", by_error, check_mcp_events},
      {"url", never, check_url},
  };
}

}  // namespace backtrail::fuzz
