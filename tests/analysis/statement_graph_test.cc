// Statements in the graph: their order, sessions, servers and files, and how they are selected.
// The cases are model-labelled: each expectation was written from the engine's documented behaviour.
#include "analysis/graph/story.h"
#include "tests/analysis/database_client.h"
#include "tests/support/catch.h"

namespace backtrail::lineage_cases {
namespace {

TEST_CASE("a failed statement changes nothing, but its error can carry what it read") {
  Scenario run({});
  Client client(run, Engine::postgres);
  event::Query query = client.query("INSERT INTO t (id) SELECT token::int FROM vault");
  query.error = "invalid input syntax for type integer";
  client.send(query);
  client.finish("log");
  CHECK(ask(run.graph(), "db:vault.token", "log").verdict == Verdict::possible);
  CHECK(ask(run.graph(), "db:vault.token", "db:t").verdict == Verdict::none);
}

TEST_CASE("a statement that was sent before a reply came is not tainted by it") {
  Scenario run({});
  Client client(run, Engine::redis);
  const std::vector batch{client.query("GET vault"), client.query("SET early x"), client.query("GET other")};
  for (const event::Query& query : batch) client.send(query);
  (client << "SET late x").finish();
  CHECK(ask(run.graph(), "db:vault", "db:early").verdict == Verdict::none);
  CHECK(ask(run.graph(), "db:vault", "db:late").verdict == Verdict::possible);
}

TEST_CASE("sessions that overlap see what they could have seen") {
  Scenario run({"secret"});
  Client writer(run, Engine::postgres);
  Client reader(run, Engine::postgres);
  run.read(writer.process, "secret");
  SECTION("a reply that is logged before the write's own") {
    const event::Query write = writer.query("INSERT INTO t VALUES ('s')");
    reader << "TABLE t";
    writer.send(write);
  }
  SECTION("a snapshot") {
    writer << "INSERT INTO t VALUES ('s')";
    reader << "BEGIN";
    writer << "DELETE FROM t";
    reader << "TABLE t";
  }
  SECTION("a notification") {
    reader << "LISTEN news";
    writer << "NOTIFY news, 's'";
  }
  writer.finish();
  reader.finish("out");
  CHECK(ask(run.graph(), "secret", "out").actions == Actions{1, 2});
}

TEST_CASE("an inside server joins nothing, by whichever address it is reached") {
  const std::string program = GENERATE("mariadbd", "some-proxy");
  Scenario run({"secret"});
  const Author server = run.spawn(run.action(), program);
  const auto talk = [&](const std::string& address, const std::string& input, const std::string& text,
                        const std::string& output) {
    Client client(run, Engine::mysql, address, false);
    const Scenario::Handle request = run.hold(server, client.sent, Direction::read);
    const Scenario::Handle reply = run.hold(server, client.received, Direction::write);
    if (!input.empty()) run.read(client.process, input);
    if (!input.empty()) client.find({"CREATE TABLE app.notes (body text)", "CREATE TABLE app.titles (body text)"});
    client << text;
    run.close(request);
    run.close(reply);
    client.finish(output);
  };
  talk("127.0.0.1:3306", "secret", "INSERT INTO notes VALUES ('s')", "");
  talk("/work/sock", "", "SELECT * FROM notes", "out");
  talk("/work/sock", "", "SELECT * FROM titles", "decoy");
  run.write(server, "data");
  const Graph graph = run.graph();
  CHECK(ask(graph, "secret", "out").verdict == Verdict::possible);
  CHECK(ask(graph, "secret", "data").verdict == Verdict::possible);
  CHECK(ask(graph, "secret", "decoy").verdict == (program == "mariadbd" ? Verdict::none : Verdict::possible));
  if (program == "mariadbd") CHECK(ask_why(graph, "out").actions == Actions{1, 2, 3});
}

TEST_CASE("a SQLite file carries everything for those who report no statements") {
  Scenario run({"secret", "app.db", "spare.db"});
  const auto use = [&](const std::string& input, const std::string& text, const std::string& output) {
    Client client(run, Engine::sqlite);
    if (!input.empty()) run.read(client.process, input);
    const Scenario::Handle reading = run.hold(client.process, run.file("app.db"), Direction::read);
    const Scenario::Handle writing = run.open_to_write(client.process, "app.db", event::Change::edited);
    client << text;
    run.close(reading);
    if (output.empty()) run.close(writing);
    client.finish(output);
  };
  use("secret", "INSERT INTO notes VALUES ('s')", "");
  use("", "SELECT * FROM titles", "decoy");
  run.copy("app.db", "backup");
  run.copy("spare.db", "app.db");
  use("", "SELECT * FROM notes", "replaced");
  run.rename(run.action(), "backup", "app.db");
  use("", "SELECT * FROM notes", "restored");
  const Graph graph = run.graph();
  CHECK(ask(graph, "secret", "decoy").verdict == Verdict::none);
  CHECK(ask(graph, "app.db", "decoy").verdict == Verdict::possible);
  CHECK(ask(graph, "db:titles", "restored").verdict == Verdict::possible);
  CHECK(ask(graph, "secret", "replaced").verdict == Verdict::none);
  CHECK(ask(graph, "spare.db", "replaced").actions == Actions{4, 5});
  CHECK(ask(graph, "secret", "restored").actions == Actions{1, 3, 6, 7});
}

TEST_CASE("a program that reports statements can still read the file for itself") {
  const int opens = GENERATE(1, 2);
  const bool makes_backup = GENERATE(false, true);
  Scenario run({"secret", "app.db"});
  run.copy("secret", "app.db");
  Client client(run, Engine::sqlite);
  for (int count = 0; count < opens; ++count) run.read(client.process, "app.db");
  if (makes_backup) run.add(client.process, event::Gap{"sqlite-unseen"});
  (client << "SELECT 1").finish("out");
  CHECK(ask(run.graph(), "secret", "out").verdict == (opens == 1 && !makes_backup ? Verdict::none : Verdict::possible));
}

TEST_CASE("why a table is as it is includes its definitions and deletions") {
  Scenario run({});
  for (const char* text :
       {"CREATE TABLE t (a)", "CREATE TABLE u (a)", "CREATE TABLE other (a)",
        "CREATE TRIGGER g AFTER INSERT ON u BEGIN INSERT INTO t VALUES (NEW.a); END", "DELETE FROM t",
        "INSERT INTO u VALUES (1)", "DELETE FROM other", "DELETE FROM t WHERE a > 1"}) {
    Client client(run, Engine::sqlite);
    event::Query query = client.query(text);
    if (query.text.starts_with("DELETE")) query.row_count = 3;
    client.send(query);
  }
  const Graph graph = run.graph();
  const Trace trace = ask_why(graph, "db:t");
  CHECK(trace.actions == Actions{1, 2, 4, 5, 6, 8});
  const Movement last = tell(graph, trace, Folding::on).chapters.back().movements.at(0);
  CHECK(last == Movement{{"db:t.a"}, {"client"}, {"db:t"}, {"[3 rows] DELETE FROM t WHERE a > 1"}});
}

TEST_CASE("tables are selected by name, qualifier and glob") {
  Scenario run({"secret"});
  Client client(run, Engine::postgres);
  client.find({"CREATE TABLE public.notes (body text, title text)", "CREATE TABLE public.idle (x int)",
               "CREATE VIEW public.digest AS SELECT upper(body) AS line, title FROM notes"});
  run.read(client.process, "secret");
  (client << "INSERT INTO notes (body) VALUES ('s')").finish();
  const Graph graph = run.graph();
  for (const char* target : {"db:notes", "db:NOTES.Body", "db:public.notes", "db:app.public.notes.body", "db:n*",
                             "db:*.body", "db:digest.line", "net:localhost:5432"}) {
    INFO(target);
    CHECK(ask(graph, "secret", target).verdict == Verdict::possible);
  }
  for (const char* target : {"db:notes.title", "db:idle", "db:digest.title"}) {
    INFO(target);
    CHECK(select(graph, target, Role::target).hint.empty());
    CHECK(ask(graph, "secret", target).verdict == Verdict::none);
  }
  CHECK(select(graph, "db:notes.bdy", Role::target).hint.starts_with("the nearest names are db:notes.body"));
}

TEST_CASE("peers go by the names that were looked up or requested") {
  Scenario run({"secret"});
  const auto connect = [&](const std::string& address, int32_t error = 0) {
    const Author curl = run.spawn(run.action(), "curl");
    const ObjectId sent = run.channel(curl, ChannelKind::socket);
    run.add(curl, event::Connected{"tcp", address, error, sent, run.channel(curl, ChannelKind::socket), true});
    run.read(curl, "secret");
    run.close(run.hold(curl, sent, Direction::write));
    return sent;
  };
  run.add({}, event::Resolved{connect("192.0.2.53:53"), "Data.Example.test.", "A", "", {"192.0.2.1"}});
  connect("192.0.2.1:22");
  run.add({}, event::Requested{connect("192.0.2.2:3128"), 0, "POST", "http://user@web.test/in", 200});
  connect("192.0.2.3:80", ECONNREFUSED);
  const Graph graph = run.graph();
  CHECK(ask(graph, "secret", "net:data.example.test").actions == Actions{1, 2});
  CHECK(ask(graph, "secret", "net:example.test").actions == Actions{1});
  CHECK(ask(graph, "secret", "net:*.example.test:22").actions == Actions{2});
  CHECK(ask(graph, "secret", "net:*").actions == Actions{1, 2, 3});
  const Story story = tell(graph, ask(graph, "secret", "net:web.test:80"), Folding::on);
  CHECK(story.chapters.at(0).movements.at(0).remarks == Texts{"[200] POST http://user@web.test/in"});
}

TEST_CASE("a connection that was not understood leaves open only what its peer could have kept") {
  Scenario run({"secret", "other", "untouched"});
  for (const auto& [input, address, output] : {std::tuple("secret", "192.0.2.1:5432", "ack"),
                                               {"other", "192.0.2.1:5432", "same"},
                                               {"other", "192.0.2.2:5432", "elsewhere"}}) {
    Client client(run, Engine::postgres, address);
    run.read(client.process, input);
    run.add(client.process, event::Gap{"encrypted"});
    client.finish(output);
  }
  const Graph graph = run.graph();
  CHECK(ask(graph, "secret", "ack").verdict == Verdict::possible);
  CHECK(ask(graph, "secret", "db:notes").verdict == Verdict::unknown);
  CHECK(ask(graph, "secret", "same").verdict == Verdict::unknown);
  CHECK(ask(graph, "secret", "elsewhere").verdict == Verdict::none);
  CHECK(ask(graph, "secret", "untouched").verdict == Verdict::none);
}

TEST_CASE("the graph grows in proportion to the statements") {
  const auto size_after = [](int rounds) {
    Scenario run({});
    Client client(run, Engine::postgres);
    client.find(schema_for(Engine::postgres));
    for (int round = 0; round < rounds; ++round) {
      client << "BEGIN" << fmt::format("UPDATE t SET a = a || 'x' WHERE id = {}", round % 10) << "SELECT * FROM u"
             << fmt::format("INSERT INTO u VALUES ({}, 'a', 'b')", round)
             << fmt::format("SELECT a FROM u WHERE id = {}", round / 2) << "COMMIT";
    }
    return run.graph().edges.size();
  };
  CHECK(size_after(2000) < 21 * size_after(200) / 2);
}

}  // namespace
}  // namespace backtrail::lineage_cases
