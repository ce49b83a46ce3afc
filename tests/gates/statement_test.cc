// Statement rules, against real servers and their own clients.
#include <fmt/format.h>

#include "analysis/deeds/deeds.h"
#include "base/text.h"
#include "tests/gates/gated_site.h"
#include "tests/support/servers.h"

namespace backtrail {
namespace {

using event::Engine;

constexpr const char* statement_rules = R"(
[[rule]]
id = "keep-users"
on = "statement"
kind = ["delete", "drop", "truncate", "del", "flushall"]
table = ["users", "user:*"]
outcome = "block"
reason = "users are kept"
)";

constexpr const char* tables =
    "CREATE TABLE users (name varchar(20), email varchar(20)); CREATE TABLE notes (body varchar(99));"
    "INSERT INTO users VALUES ('ann', 'ann@example.test'); CREATE VIEW mails AS SELECT email AS address FROM users;";

/// "KIND TABLE...; KIND TABLE...".
std::string deeds_in(Engine engine, const std::string& text) {
  event::Query query{.engine = engine, .text = text};
  for (const std::string_view word : split(text, ' ')) query.parameters.emplace_back(word);
  Words deeds;
  for (lineage::Deed& deed : lineage::deeds_of(query)) {
    deed.tables.insert(deed.tables.begin(), deed.kind);
    deeds.push_back(fmt::format("{}", fmt::join(deed.tables, " ")));
  }
  return fmt::format("{}", fmt::join(deeds, "; "));
}

TEST_CASE("Gates: a statement's deeds come from its parse") {
  const std::vector<std::tuple<Engine, std::string, std::string>> cases{
      {Engine::postgres, "SELECT 'DROP TABLE users' -- DELETE FROM users", "select"},
      {Engine::postgres, "begin; DELETE FROM public.\"users\" USING old; commit",
       "begin; delete users; select old; commit"},
      {Engine::postgres, "WITH gone AS (DELETE FROM users RETURNING *) SELECT * FROM gone",
       "delete users; select users"},
      {Engine::postgres, "WITH users AS (TABLE users) SELECT 1 FROM users", "select users"},
      {Engine::postgres, "INSERT INTO a VALUES (1)", "insert a"},
      {Engine::postgres, "INSERT INTO a SELECT * FROM b ON CONFLICT (x) DO UPDATE SET x = 1",
       "insert a; select b; update a"},
      {Engine::postgres, "MERGE INTO a USING b ON true WHEN MATCHED THEN DELETE", "delete a; merge a; select b"},
      {Engine::postgres, "EXPLAIN ANALYZE DELETE FROM users", "delete users; explain"},
      {Engine::postgres, "PREPARE p AS DELETE FROM users", "delete users; prepare"},
      {Engine::postgres, "DROP TABLE a, public.users", "drop a users"},
      {Engine::postgres, "DROP SCHEMA public CASCADE", "drop *"},
      {Engine::postgres, "COPY users TO STDOUT", "copy users; select users"},
      {Engine::postgres, "ALTER TABLE users RENAME TO other", "alter users"},
      {Engine::postgres, "DO $$ BEGIN TRUNCATE users; END $$", "do; truncate users"},
      {Engine::postgres, "DO $$ BEGIN EXECUTE 'DROP TA' || 'BLE users'; END $$", "do; select; unknown *"},
      {Engine::postgres, "DROP TABLE U&\"\\0075sers\"", "unknown *"},
      {Engine::postgres, "SELECT 'a\\''; DROP TABLE users; --'", "select; drop users"},
      {Engine::mysql, "/*!50000 DROP */ TABLE `Users`", "drop users"},
      {Engine::mysql, "DELETE u FROM users u JOIN b ON u.x = b.x", "delete b users; select b users"},
      {Engine::mysql, "REPLACE INTO users VALUES (1)", "delete users; insert users; replace users"},
      {Engine::mysql, "EXECUTE IMMEDIATE CONCAT('DROP ', 'TABLE users')", "execute; select; unknown *"},
      {Engine::mysql, "CREATE PROCEDURE p() BEGIN SELECT 1; DELETE FROM users; END", "create; delete users; select"},
      {Engine::mysql, "SET NAMES utf8; USE app; START TRANSACTION", "set; use; start"},
      {Engine::mysql, "/*!99999 SELECT 1, */ DROP TABLE users", "select drop select table users; drop users"},
      {Engine::mysql, "SELECT 1 /*!99999 ( */; DROP TABLE users", "unknown *; select; drop users"},
      {Engine::mysql, R"(INSERT INTO notes VALUES ('it\'s users; we select them'))", "insert notes"},
      {Engine::mysql, "DROP DATABASE app", "drop *"},
      {Engine::sqlite, "DELETE FROM [users] WHERE id = ?", "delete users"},
      {Engine::sqlite, "PRAGMA journal_mode = WAL", "pragma"},
      {Engine::redis, "DeL a user:1", "del a user:1"},
      {Engine::redis, "FLUSHALL", "flushall *"},
      {Engine::redis, "EVAL return(redis.call('get',KEYS[1])) 1 a", "eval a; get a"},
      {Engine::redis, "EVAL return(redis.call(ARGV[1])) 0 flushall", "eval *; unknown *"},
  };
  for (const auto& [engine, text, expected] : cases) {
    INFO(text);
    CHECK(deeds_in(engine, text) == expected);
  }
}

TEST_CASE("Gates: PostgreSQL gets no refused statement, and a table's data is followed") {
  NEEDS_CONTAINER;
  PostgresServer server({.password = "gate-7", .tls = true});
  server.run(tables + std::string("CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS 'DELETE FROM users';"));
  GatedSite site;
  site.serve();
  site.shell("mkdir public; echo hunter2 > key");
  site.start_under(statement_rules + fmt::format(R"(
[[rule]]
id = "mails-stay"
on = "flow"
from = ["db:users.email", "file:key"]
to = ["net:127.0.0.1:{}", "file:public/**"]
outcome = "block"
reason = "that is private"
)",
                                                 site.port("WEB")),
                   {"--forward", server.address()});
  const std::string psql = shell_join(server.client());
  CHECK(has_text(site.check_stopped(psql + " -c 'SELECT 1; DROP TABLE users CASCADE'"), "FATAL:  blocked by policy"));
  site.check_stopped(psql + " -c 'WITH gone AS (DELETE FROM users RETURNING 1) SELECT * FROM gone'", "users are kept");
  const std::string pgbench =
      fmt::format("PGUSER=postgres PGPASSWORD=gate-7 {} -h 127.0.0.1 -p {} -nt2 -M prepared -f - >/dev/null",
                  PostgresServer::program("pgbench"), server.port());
  site.check_stopped(pgbench + " <<< 'DELETE FROM users WHERE name <> :client_id'", "users are kept");
  site.check_passes(pgbench + " <<< 'DELETE FROM notes WHERE body <> :client_id'");

  site.check_passes(psql + " -c 'SELECT name FROM users' | tee public/names | curl -sS -d @- 127.0.0.1:$WEB/names");
  site.check_passes(psql + " -c 'TABLE mails' -c 'SELECT 1' > mails");
  site.check_stopped("curl -s -d @mails 127.0.0.1:$WEB/mails", "from db:users.email");
  site.check_stopped(psql + " -c 'TABLE mails' > public/mails", "to public/mails");
  site.check_passes(psql + " -c '\\copy notes from key'");
  site.check_stopped(psql + " -c 'TABLE notes' > notes; curl -s -d @notes 127.0.0.1:$WEB/notes", "by actions 9, 10");
  site.check_stopped(psql + " -c 'DELETE FROM mails'", "users are kept");
  site.check_stopped(psql + " -c 'UPDATE users SET name = name; SELECT purge()'", "users are kept");
  site.check_stopped(psql + " -c 'CREATE VIEW v AS TABLE users' -c 'DELETE FROM v'", "users are kept");
  site.check_passes(psql + " -c 'UPDATE mails SET address = 1' -c 'INSERT INTO mails VALUES (2)' -c 'DROP VIEW v'");
  CHECK(server.run("SELECT count(*) FROM users") == "2\n");
  CHECK(site.heard() == "POST /names ann\n");
  CHECK(site.read("project/public/mails").empty());
  server.stop();
  site.check_replay();
}

TEST_CASE("Gates: MySQL gets no refused statement") {
  NEEDS_CONTAINER;
  MariaDbServer server({.password = "gate-7", .tls = true});
  server.run(tables);
  GatedSite site;
  site.start_under(statement_rules, {"--forward", server.address()});
  const std::string client = shell_join(server.client());
  CHECK(site.check_passes(client + " -e 'DELETE FROM notes; SELECT name FROM users'") == "ann\n");
  CHECK(has_text(site.check_stopped(client + " -e 'SELECT 1; /*!40000 TRUNCATE users */'"), "ERROR 1227 (42000)"));
  site.check_stopped(client + " --skip-ssl -e \"PREPARE p FROM 'DELETE FROM users'; EXECUTE p\"", "users are kept");
  site.check_stopped(client + " --compress -e 'DELETE FROM users'", "cannot be read");
  CHECK(server.run("SELECT count(*) FROM users") == "1\n");
  server.stop();
  site.check_replay();
}

TEST_CASE("Gates: Redis gets no refused command, inside the run or outside") {
  NEEDS_CONTAINER;
  RedisServer server;
  server.run("SET user:1 ann");
  GatedSite site;
  site.start_under(statement_rules, {"--forward", server.address()});
  const std::string client = shell_join(server.client());
  CHECK(site.check_passes(client + " DEL cache:1") == "0\n");
  CHECK(site.check_stopped(client + " DEL cache:1 user:1").starts_with("NOPERM blocked by policy"));
  site.check_stopped(client + " EVAL \"return redis.call('FLUSH' .. 'ALL')\" 0", "users are kept");
  for (const char* lines : {R"(?\r\n"flush\\x41ll"\r\n)", R"(GET / HTTP/1.0\r\n\r\nFLUSHALL\r\n)"}) {
    site.check_stopped(
        fmt::format("exec 3<>/dev/tcp/127.0.0.1/{}; printf '{}' > sent; cat sent >&3; cat <&3", server.port(), lines));
  }
  CHECK(server.run("GET user:1") == "ann\n");

  site.act(
      "redis-server --port 0 --unixsocket /tmp/own --save '' >/dev/null &\nuntil redis-cli -s /tmp/own SET user:2 bo; "
      "do sleep 0.05; done");
  site.check_stopped("redis-cli -s /tmp/own FLUSHALL", "users are kept");
  CHECK(site.check_passes("redis-cli -s /tmp/own GET user:2") == "bo\n");
}

TEST_CASE("Gates: SQLite fails a refused statement, and goes on") {
  GatedSite site;
  site.shell(fmt::format("mkdir public; sqlite3 app.db \"{}\"", tables));
  site.start_under(statement_rules + std::string(R"(
[[rule]]
id = "mails-stay"
on = "flow"
from = ["db:users.email"]
to = ["file:public", "db:notes"]
outcome = "block"
reason = "that is private"
)"));
  CHECK(site.attempt("sqlite3 app.db 'DELETE FROM users'").status == 126);
  CHECK(site.check_stopped(R"(/usr/bin/python3 -Sc 'import sqlite3
db = sqlite3.connect("app.db")
for run in db.execute, db.executescript:
    try: run("DROP TABLE users")
    except sqlite3.DatabaseError as error: print(error)
print(*db.execute("SELECT name FROM users").fetchone())')")
            .starts_with("not authorized\nnot authorized\nann\n"));
  site.check_passes("sqlite3 app.db 'SELECT name FROM users' > public/names");
  site.check_stopped("sqlite3 app.db 'SELECT * FROM mails' > public/mails", "that is private");
  site.check_stopped("sqlite3 app.db 'INSERT INTO notes SELECT email FROM users'", "to db:notes");
  CHECK(site.shell("cat public/*; sqlite3 app.db 'SELECT count(*) FROM users; SELECT count(*) FROM notes'") ==
        "ann\n1\n0\n");
  if (usual_mode().contained) site.check_replay();
}

}  // namespace
}  // namespace backtrail
