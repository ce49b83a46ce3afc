// What each kind of statement carries from column to column.
// The cases are model-labelled: each expectation was written from the engine's documented behaviour.
#include "tests/analysis/database_client.h"
#include "tests/support/catch.h"

namespace backtrail::lineage_cases {
namespace {

/// Each step is one client's statements, parted by " | ". A step that begins with "!" has read the file `secret`, and
/// one that begins with "+" or "-" prints what must or must not hold a secret. Unless a step reads that file, the
/// secret is in vault.token, or the key `vault`.
void check(Engine engine, const Texts& steps, bool has_gap = false) {
  INFO(fmt::format("engine {}:\n{}", static_cast<int>(engine), fmt::join(steps, "\n")));
  Scenario run({"secret", "app.db"});
  Client first(run, engine);
  first.find(schema_for(engine));
  std::string source = engine == Engine::redis ? "db:vault" : "db:vault.token";
  for (size_t number = 0; number < steps.size(); ++number) {
    std::string_view rest = steps[number];
    Client client(run, engine);
    if (rest.starts_with('!')) {
      source = "secret";
      run.read(client.process, source);
    }
    rest.remove_prefix(rest.find_first_not_of("!+-"));
    while (!rest.empty()) {
      const size_t bar = std::min(rest.find(" | "), rest.size());
      client << std::string(rest.substr(0, bar));
      rest.remove_prefix(std::min(bar + 3, rest.size()));
    }
    client.finish(std::to_string(number));
  }
  const Graph graph = run.graph();
  CHECK(graph.gaps.empty() != has_gap);
  for (size_t number = 0; number < steps.size(); ++number) {
    INFO("step " << steps[number]);
    const bool is_found = ask(graph, source, std::to_string(number)).verdict == Verdict::possible;
    if (steps[number].starts_with('+')) CHECK(is_found);
    if (steps[number].starts_with('-')) CHECK_FALSE(is_found);
  }
}

void check_all(std::initializer_list<Engine> engines, const std::vector<Texts>& cases) {
  for (const Engine engine : engines) {
    for (const Texts& steps : cases) check(engine, steps);
  }
}

constexpr std::initializer_list<Engine> sql_engines{Engine::postgres, Engine::mysql, Engine::sqlite};

// NOLINTBEGIN(bugprone-suspicious-missing-comma): a long statement is continued on the next line.

TEST_CASE("queries take from the columns that they use, and no others") {
  check_all(sql_engines,
            {{"+SELECT token FROM vault",
              "-SELECT owner AS token FROM vault",
              "+SELECT * FROM vault",
              "-SELECT count(*) FROM vault",
              "+SELECT owner FROM vault WHERE token LIKE 'a%'",
              "+SELECT v.* FROM t, vault v",
              "-SELECT t.* FROM t, vault v",
              "+SELECT a FROM t JOIN vault ON a = token",
              "-SELECT a FROM t LEFT JOIN vault USING (id)",
              "-SELECT y FROM (SELECT token AS x, owner AS y FROM vault) s",
              "+SELECT x FROM (SELECT token AS x FROM vault) s",
              "+SELECT a FROM t UNION ALL SELECT token FROM vault",
              "+SELECT (SELECT max(token) FROM vault)",
              "-SELECT a FROM t WHERE EXISTS (SELECT * FROM vault WHERE vault.id = t.id)",
              "+SELECT a FROM t WHERE b IN (SELECT token FROM vault)",
              "+SELECT owner FROM vault ORDER BY token LIMIT 1",
              "-WITH vault AS (SELECT 'x' AS token) SELECT token FROM vault",
              "+WITH c (x) AS (SELECT token FROM vault), d AS (SELECT x FROM c) SELECT * FROM d",
              "+WITH RECURSIVE c (x, y) AS (SELECT 'a', token FROM vault UNION ALL SELECT y, x FROM c) SELECT x FROM c",
              "+SELECT CASE WHEN id > 1 THEN upper(token) ELSE '' END FROM vault",
              "+SELECT CAST(token AS char) FROM vault",
              "+SELECT row_number() OVER (PARTITION BY token ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) "
              "FROM vault",
              "+/* a */ SeLeCt TOKEN -- b\n FROM Vault;",
              "-SELECT 'token FROM vault'"}});
}

TEST_CASE("changes carry each column apart") {
  check_all(sql_engines,
            {{"INSERT INTO t SELECT * FROM vault", "+SELECT a FROM t", "-SELECT b FROM t", "-SELECT * FROM u"},
             {"INSERT INTO t (b, a) SELECT token, owner FROM vault", "+SELECT b FROM t", "-SELECT a FROM t"},
             {"UPDATE t SET a = (SELECT max(token) FROM vault), b = 'x'", "+SELECT a FROM t", "-SELECT b FROM t"},
             {"CREATE TABLE n AS SELECT token AS x, owner FROM vault", "+SELECT x FROM n", "-SELECT owner FROM n"},
             {"-INSERT INTO t SELECT * FROM vault | INSERT INTO u (a) SELECT owner FROM vault", "-SELECT * FROM u"},
             {"-INSERT INTO u SELECT * FROM t | INSERT INTO t SELECT * FROM vault", "-SELECT * FROM u"},
             {"SELECT token FROM vault | INSERT INTO u (a) VALUES ('retyped')", "+SELECT a FROM u"},
             {"!INSERT INTO t (a) VALUES ('s')", "+SELECT a FROM t", "-SELECT b FROM t", "-SELECT count(*) FROM t"},
             {"+DELETE FROM vault RETURNING token"},
             {"-DELETE FROM vault WHERE id = 1 RETURNING owner"},
             {"DELETE FROM t WHERE a IN (SELECT token FROM vault)", "+SELECT b FROM t"},
             {"CREATE TABLE n (x text, y text GENERATED ALWAYS AS (upper(x)) STORED, z text)",
              "INSERT INTO n (x) SELECT token FROM vault", "+SELECT y FROM n", "-SELECT z FROM n"},
             {"!CREATE TABLE n (x text DEFAULT 's', y text)", "INSERT INTO n (y) VALUES ('a')", "+SELECT x FROM n",
              "-SELECT y FROM n"},
             {"CREATE TEMPORARY TABLE t AS SELECT token AS a FROM vault | INSERT INTO u (a) SELECT a FROM t",
              "+SELECT a FROM u", "-SELECT a FROM t"}});
}

TEST_CASE("an overwrite ends the old data") {
  const std::string leak = "!INSERT INTO t VALUES (1, 's', 's')";
  check_all(sql_engines,
            {{leak, "UPDATE t SET a = 'x'", "-SELECT a FROM t", "+SELECT b FROM t"},
             {leak, "UPDATE t SET a = upper(a)", "+SELECT a FROM t"},
             {leak, "UPDATE t SET a = 'x' WHERE b = 'y' OR id > 3", "+SELECT a FROM t"},
             {leak, "UPDATE t SET a = 'x' WHERE id = 1", "-SELECT a FROM t"},
             {leak, "DELETE FROM t WHERE id = 1 AND a > 'b'", "+SELECT a FROM t"},
             {leak, "DELETE FROM t WHERE id = 2", "+SELECT a FROM t", "DELETE FROM t WHERE id = 1", "-SELECT * FROM t"},
             {leak, "+SELECT * FROM t", "DELETE FROM t", "-SELECT * FROM t"},
             {leak, "DROP TABLE t | CREATE TABLE t (a text)", "-SELECT * FROM t"},
             {leak, "CREATE TABLE IF NOT EXISTS t (z text)", "+SELECT a FROM t"},
             {leak, "BEGIN | DELETE FROM t | INSERT INTO u SELECT * FROM t | ROLLBACK", "+SELECT a FROM t",
              "-SELECT a FROM u"}});
  check_all({Engine::postgres, Engine::mysql}, {{leak, "TRUNCATE TABLE t", "-SELECT * FROM t"}});
  check_all({Engine::mysql, Engine::sqlite}, {{leak, "UPDATE t SET a = 'x' LIMIT 1", "+SELECT a FROM t"}});
}

TEST_CASE("rows are kept apart only while their values identify them") {
  const std::string leak = "!INSERT INTO t VALUES (1, 'Ada', 's')";
  check_all(
      sql_engines,
      {{leak, "INSERT INTO t VALUES (2, 'Bob', 'x')", "-SELECT b FROM t WHERE id = 2", "+SELECT b FROM t WHERE id = 1",
        "+SELECT b FROM t WHERE id = '01'", "+SELECT b FROM t WHERE id = 1.0", "+SELECT b FROM t WHERE id IN (2, 1)",
        "-SELECT b FROM t WHERE id IN (2, 3) AND b > ''", "+SELECT b FROM t WHERE id = 2 OR id > 0",
        "+SELECT b FROM t WHERE id = 2 - 1", "+SELECT b FROM t WHERE NOT id = 2",
        "-SELECT b FROM t x WHERE 'Bob' = x.a", "+SELECT b FROM t WHERE a = 'ADA '",
        "+SELECT b FROM t WHERE a = 'Ad\xc3\xa1'", "+SELECT t.b FROM t, u WHERE u.id = 2",
        "+SELECT y.b FROM t x, t y WHERE x.id = 2"},
       {leak, "UPDATE t SET id = 2 WHERE id = 1", "+SELECT b FROM t WHERE id = 2"},
       {"!UPDATE t SET b = 's' WHERE id = 1", "-SELECT b FROM t WHERE id = 2", "+SELECT b FROM t WHERE a = 'Bob'"},
       {"CREATE TABLE n (day date, x text)", "!INSERT INTO n VALUES ('2024-01-02', 's')",
        "+SELECT x FROM n WHERE day = '2024-1-2'"}});
  check(Engine::mysql,
        {"!INSERT INTO t VALUES (0, '5x', 's')", "+SELECT b FROM t WHERE id = 7", "+SELECT b FROM t WHERE a = 5"});
  check(Engine::sqlite, {leak, "UPDATE t SET rowid = 2", "+SELECT b FROM t WHERE id = 2"});
  check(Engine::mysql, {leak, "+SELECT b FROM t WHERE a > '' || b > '' AND id = 2"});
}

TEST_CASE("writes count at commit") {
  const std::string copy = "INSERT INTO t (a) SELECT token FROM vault";
  check_all(
      sql_engines,
      {{"BEGIN | " + copy + " | COMMIT", "+SELECT a FROM t"},
       {"BEGIN | " + copy + " | ROLLBACK", "-SELECT a FROM t"},
       {"+BEGIN | " + copy + " | SELECT a FROM t", "-SELECT a FROM t"},
       {"BEGIN | SAVEPOINT p | " + copy + " | ROLLBACK TO p | COMMIT", "-SELECT a FROM t"},
       {"BEGIN | " + copy + " | SAVEPOINT p | DELETE FROM t | ROLLBACK TO SAVEPOINT p | COMMIT", "+SELECT a FROM t"},
       {"BEGIN | SAVEPOINT p | " + copy + " | SAVEPOINT p | RELEASE SAVEPOINT p | ROLLBACK TO p | COMMIT",
        "-SELECT a FROM t"}});
  check_all({Engine::postgres, Engine::sqlite},
            {{"CREATE VIEW v AS SELECT token FROM vault", "BEGIN | DROP VIEW v | ROLLBACK", "+SELECT * FROM v"}});
}

TEST_CASE("data follows views and renames") {
  check_all(sql_engines, {{"CREATE VIEW v (x, y) AS SELECT token, owner FROM vault", "CREATE VIEW w AS SELECT * FROM v",
                           "+SELECT x FROM w", "-SELECT y FROM w"},
                          {"!CREATE VIEW v AS SELECT 's' AS x", "+SELECT x FROM v"},
                          {"ALTER TABLE vault RENAME TO n", "+SELECT token FROM n", "-SELECT owner FROM n"},
                          {"ALTER TABLE vault RENAME COLUMN token TO x", "ALTER TABLE vault ADD COLUMN token text",
                           "+SELECT x FROM vault", "-SELECT owner FROM vault"},
                          {"ALTER TABLE vault DROP COLUMN id", "INSERT INTO t (a, b) SELECT * FROM vault",
                           "+SELECT a FROM t", "-SELECT b FROM t"}});
  check_all({Engine::postgres, Engine::sqlite},
            {{"CREATE VIEW v AS SELECT token FROM vault",
              "ALTER TABLE vault RENAME TO n | ALTER TABLE n RENAME token TO x", "+SELECT * FROM v"}});
  check_all({Engine::postgres, Engine::mysql},
            {{"CREATE VIEW v AS SELECT b AS x, a AS y FROM t", "!INSERT INTO v (x) VALUES ('s')", "+SELECT b FROM t",
              "-SELECT a FROM t"}});
}

std::string function(const std::string& head, const std::string& body) {
  return fmt::format("CREATE FUNCTION {} LANGUAGE plpgsql AS $f$ {} $f$", head, body);
}

TEST_CASE("PostgreSQL's own statements and routines") {
  const auto trigger = [](const std::string& when, const std::string& body) {
    return function("f() RETURNS trigger", body) + " | CREATE TRIGGER g " + when + " EXECUTE FUNCTION f()";
  };
  const std::string copy = "INSERT INTO t SELECT * FROM vault";
  check_all(
      {Engine::postgres},
      {{"+TABLE vault", "+SELECT v FROM vault v", "+SELECT to_json(v.*) FROM public.vault v",
        "+SELECT (v).token FROM vault v", "+COPY vault TO STDOUT", "-COPY vault (id, owner) TO STDOUT",
        "+COPY (SELECT token FROM vault) TO STDOUT", "+SELECT x FROM vault, LATERAL unnest(ARRAY[token]) x",
        "-SELECT c FROM vault v (a, b, c) WHERE a=-1",
        "-SELECT E'\\'', $a$ $$ token $a$, interval '1 day', 1::numeric(3, 2) FROM vault",
        "-EXPLAIN SELECT token FROM vault"},
       {"WITH m AS (DELETE FROM vault RETURNING *) INSERT INTO t SELECT * FROM m", "+SELECT a FROM t",
        "-SELECT b FROM t"},
       {"SELECT token INTO n FROM vault", "+TABLE n"},
       {"UPDATE t SET (a, b) = (token, owner) FROM vault WHERE vault.id = t.id", "+SELECT a FROM t",
        "-SELECT b FROM t"},
       {"INSERT INTO t (id, a) SELECT id, token FROM vault ON CONFLICT (id) DO UPDATE SET b = excluded.a",
        "+SELECT b FROM t"},
       {"MERGE INTO t USING vault v ON v.id = t.id WHEN MATCHED THEN UPDATE SET b = token WHEN NOT MATCHED THEN INSERT "
        "VALUES (1, owner)",
        "+SELECT b FROM t", "-SELECT a FROM t"},
       {"!COPY t (b) FROM STDIN", "+SELECT b FROM t", "-SELECT a FROM t"},
       {"COPY vault TO '/tmp/x'", "COPY t FROM '/tmp/x'", "+TABLE t", "+SELECT pg_read_file('x')", "-TABLE u"},
       {"+PREPARE p AS SELECT token FROM vault | EXECUTE p", "-PREPARE p AS SELECT token FROM vault",
        "+DECLARE c CURSOR FOR TABLE vault | FETCH c",
        "+SELECT 1 FROM set_config('a.b', (SELECT token FROM vault), false) | SHOW a.b", "-SHOW a.b"},
       {"CREATE MATERIALIZED VIEW m AS SELECT a FROM t", copy, "-TABLE m", "REFRESH MATERIALIZED VIEW m", "TRUNCATE t",
        "+TABLE m"},
       {"CREATE TABLE s.vault (token text)", "-SELECT token FROM s.vault",
        "-SET search_path = s, public | SELECT token FROM vault", "+TABLE vault"},
       {"CREATE TABLE p (a text) PARTITION BY LIST (a) | CREATE TABLE c PARTITION OF p DEFAULT",
        "!INSERT INTO p VALUES ('s')", "+TABLE c"},
       {"CREATE TABLE c () INHERITS (t)", "!INSERT INTO c (a) VALUES ('s')", "+SELECT a FROM t"},
       {"CREATE TABLE c (x text REFERENCES t (a) ON UPDATE CASCADE)", "!UPDATE t SET a = 's'", "+TABLE c"},
       {"CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO u (b) VALUES (NEW.a)", copy, "+SELECT b FROM u",
        "-SELECT a FROM u"},
       {"!COMMENT ON TABLE t IS 's'", "+SELECT obj_description('t'::regclass)", "-TABLE t"},
       {trigger("AFTER INSERT ON t FOR EACH ROW", "BEGIN INSERT INTO u VALUES (1, NEW.b, NEW.a); RETURN NEW; END"),
        copy, "+SELECT b FROM u", "-SELECT a FROM u"},
       {trigger("BEFORE INSERT ON t FOR EACH ROW", "BEGIN NEW.b := (SELECT token FROM vault); RETURN NEW; END"),
        "INSERT INTO t VALUES (1, 'x', 'y')", "+SELECT b FROM t WHERE b = 'z'", "-SELECT a FROM t"},
       {trigger("AFTER INSERT ON t REFERENCING NEW TABLE AS n",
                "BEGIN INSERT INTO u SELECT * FROM n; RETURN NULL; END"),
        copy, "+SELECT a FROM u"},
       {trigger("AFTER DELETE ON vault FOR EACH ROW",
                "BEGIN INSERT INTO u (a) VALUES (row_to_json(OLD)); RETURN OLD; END"),
        "UPDATE vault SET owner = 'x'", "-TABLE u", "DELETE FROM vault", "+TABLE u"},
       {trigger("AFTER INSERT ON t FOR EACH ROW", "BEGIN INSERT INTO u SELECT NEW.*; RETURN NEW; END"),
        "DROP TRIGGER g ON t", copy, "-TABLE u"},
       {function("f(k int) RETURNS text",
                 "DECLARE x text; y text; BEGIN SELECT token, owner INTO x, y FROM vault WHERE id = k; RETURN y; END"),
        function("g() RETURNS SETOF text",
                 "DECLARE r record; BEGIN FOR r IN SELECT * FROM vault LOOP RETURN NEXT r.token; END LOOP; END"),
        function("h(OUT o text)",
                 "<<top>> DECLARE c CURSOR FOR TABLE vault; BEGIN OPEN c; FETCH c INTO o; EXCEPTION WHEN others THEN "
                 "NULL; END"),
        "-SELECT f(1)", "+SELECT * FROM g()", "+SELECT h()"},
       {"CREATE FUNCTION f() RETURNS text LANGUAGE sql AS 'SELECT token FROM vault'",
        "CREATE FUNCTION g() RETURNS text RETURN f()",
        "CREATE PROCEDURE p(x text, y text) BEGIN ATOMIC INSERT INTO t (a, b) VALUES (x, $2); END", "CALL p(g(), 'y')",
        "+SELECT a FROM t", "-SELECT b FROM t"},
       {"DO $$ DECLARE x text; y text; BEGIN FOR i IN 1..2 LOOP INSERT INTO t (a) VALUES (y); y = x; x := token FROM "
        "vault; END LOOP; END $$",
        "+SELECT a FROM t", "-SELECT b FROM t"},
       {"+DO $$ BEGIN IF EXISTS (SELECT FROM vault WHERE token > 'm') THEN RAISE NOTICE 'high'; END IF; END $$"},
       {"DO $$ BEGIN INSERT INTO t SELECT * FROM vault; INSERT INTO u SELECT * FROM t; IF random() > 2 THEN DELETE "
        "FROM u; END IF; END $$",
        "+TABLE u"}});
}

TEST_CASE("MySQL's own statements and routines") {
  check_all(
      {Engine::mysql},
      {{"+SELECT `token` FROM `app`.`vault` LIMIT 1, 2",
        "-SELECT \"token\", 'it\\'s' # token\n FROM vault",
        "+SELECT 1 /*!50000 , token */ FROM vault",
        "+SET sql_mode = 'ANSI_QUOTES' | SELECT \"token\" FROM vault",
        "+SELECT GROUP_CONCAT(DISTINCT token ORDER BY id SEPARATOR ',') FROM vault",
        "-SELECT SQL_NO_CACHE IF(id DIV 2 <=> 1, LEFT(owner, 1), CONVERT(owner USING utf8)) AS user, NOW() - INTERVAL "
        "1 DAY FROM vault USE INDEX (i) "
        "STRAIGHT_JOIN t WHERE owner NOT REGEXP 'a' LOCK IN SHARE MODE",
        "+SELECT SUBSTRING(token FROM 1 FOR 2), TRIM(LEADING 'x' FROM owner), EXTRACT(YEAR FROM id) FROM vault",
        "+SELECT id FROM vault WHERE MATCH (token) AGAINST ('a' IN BOOLEAN MODE)",
        "-CREATE TABLE other.vault (token text) | SELECT token FROM other.vault",
        "-SELECT @@version_comment LIMIT 1",
        "-/*M!999999 enable the sandbox mode */ /*!40101 SET @OLD = @@SQL_MODE */",
        "+SELECT day FROM (SELECT max(token) day FROM vault) s",
        "+SELECT `upper(token)` FROM (SELECT upper(token) FROM vault) s",
        "-select `v`.`owner` AS `o`, current_timestamp() + interval 1 day AS `d`, cast(`v`.`id` as char charset "
        "utf8mb4) "
        "from (`app`.`vault` `v` left join `app`.`t` on(`app`.`t`.`a` = `v`.`owner`))",
        "+SELECT token INTO @x FROM vault | SELECT @x",
        "-SELECT @x",
        "+SET @x = (SELECT token FROM vault), @y = 1 | SELECT @x",
        "-SET @x = (SELECT token FROM vault) | SET @x = 1 | SELECT @x",
        "+PREPARE p FROM 'SELECT token FROM vault WHERE id = ?' | EXECUTE p USING @k",
        "-SHOW TABLES | SET NAMES utf8mb4 | LOCK TABLES t WRITE | START TRANSACTION"},
       {"INSERT IGNORE t SET a = (SELECT token FROM vault), b = 0x41", "+SELECT a FROM t", "-SELECT b FROM t"},
       {"REPLACE INTO t (a) SELECT token FROM vault", "+SELECT a FROM t"},
       {"INSERT INTO t (a) VALUES ((SELECT token FROM vault)) ON DUPLICATE KEY UPDATE b = VALUES(a)",
        "+SELECT b FROM t"},
       {"UPDATE t JOIN vault v ON v.id = t.id SET t.a = v.token, b = owner", "+SELECT a FROM t", "-SELECT b FROM t"},
       {"UPDATE t SET a = (SELECT token FROM vault), b = a", "+SELECT b FROM t"},
       {"DELETE x FROM t x JOIN vault ON a = token", "+SELECT b FROM t"},
       {"!LOAD DATA LOCAL INFILE 'x' INTO TABLE t FIELDS TERMINATED BY ',' (a)", "+SELECT a FROM t",
        "-SELECT b FROM t"},
       {"SELECT token FROM vault INTO OUTFILE '/x'", "+SELECT LOAD_FILE('/x')"},
       {"RENAME TABLE t TO spare, vault TO t, spare TO other.vault", "+SELECT token FROM t",
        "-SELECT * FROM other.vault"},
       {"ALTER TABLE vault CHANGE token x varchar(9), ADD INDEX i (id)", "+SELECT x FROM vault"},
       {"CREATE TABLE n (k int unsigned NOT NULL AUTO_INCREMENT, `x` enum('a','b') COMMENT 'c', y text, PRIMARY KEY "
        "(k), KEY i (x)) ENGINE=InnoDB",
        "INSERT INTO n SELECT * FROM vault", "+SELECT x FROM n", "-SELECT y FROM n"},
       {"CREATE DEFINER=`root`@`%` TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN IF NEW.id > 0 THEN INSERT INTO u "
        "(b) VALUES (NEW.a); END IF; "
        "SET NEW.b = NEW.a; END",
        "INSERT INTO t (a) SELECT token FROM vault", "+SELECT b FROM u", "-SELECT a FROM u", "+SELECT b FROM t"},
       {"CREATE PROCEDURE p(IN k int, OUT o text) READS SQL DATA BEGIN DECLARE done int DEFAULT 0; DECLARE c CURSOR "
        "FOR SELECT token FROM vault; "
        "DECLARE CONTINUE HANDLER FOR NOT FOUND SET done = 1; OPEN c; l: LOOP FETCH c INTO o; LEAVE l; END LOOP; END",
        "CREATE FUNCTION f() RETURNS varchar(9) CHARSET utf8 DETERMINISTIC RETURN (SELECT token FROM vault)",
        "CREATE PROCEDURE q() SELECT token FROM vault", "-CALL p(1, @x)", "+CALL p(1, @x) | SELECT @x", "+SELECT f()",
        "+CALL q"}});
}

TEST_CASE("SQLite's own statements and triggers") {
  check_all(
      {Engine::sqlite},
      {{"+SELECT [token] FROM main.\"Vault\" NOT INDEXED WHERE id == ?1 AND owner IS :o",
        "-SELECT owner FROM (SELECT * FROM vault) JOIN t",
        "+SELECT token AS x FROM vault WHERE owner GLOB 'a' LIMIT 1, 2", "+SELECT 1 WHERE 'a' IN vault",
        "+VACUUM INTO 'x'", "-PRAGMA integrity_check", "-SELECT rowid, v.rowid FROM vault v",
        "+INSERT INTO t (a) SELECT supplied_by_program(token) FROM vault"},
       {"INSERT OR REPLACE INTO t (a) SELECT token FROM vault WHERE true ON CONFLICT (id) DO UPDATE SET b = excluded.a",
        "+SELECT b FROM t"},
       {"CREATE TABLE n (x, y, z INT CHECK (z > 0), UNIQUE (x)) STRICT", "INSERT INTO n SELECT * FROM vault",
        "+SELECT y FROM n", "-SELECT z FROM n"},
       {"CREATE TRIGGER g AFTER UPDATE OF a ON t WHEN NEW.id > 0 BEGIN INSERT INTO u (a) SELECT token FROM vault; "
        "UPDATE u SET b = OLD.b; END",
        "UPDATE t SET b = 1", "-SELECT a FROM u", "UPDATE t SET a = 1", "+SELECT a FROM u", "-SELECT b FROM u"},
       {"CREATE VIEW v AS SELECT 1 AS x",
        "CREATE TRIGGER g INSTEAD OF INSERT ON v BEGIN INSERT INTO u (a) VALUES (NEW.x); END",
        "!INSERT INTO v VALUES ('s')", "+SELECT a FROM u"},
       {"CREATE VIRTUAL TABLE d USING fts5(x, y)", "!INSERT INTO d (x) VALUES ('s')",
        "+SELECT y FROM d WHERE d MATCH 'a'", "+SELECT * FROM d_content", "+SELECT * FROM d('a')", "-SELECT * FROM t"},
       {"CREATE VIRTUAL TABLE d USING fts5(token, content='vault')", "+SELECT * FROM d"},
       // PostgreSQL's grammar has no chain of comparisons, so only SQLite's own account is left.
       {"INSERT INTO t (a) SELECT token FROM vault WHERE id = 1 = 1", "+SELECT a FROM t", "-SELECT a FROM u",
        "-SELECT owner FROM vault WHERE id = 1 = 1"},
       {"CREATE VIEW v AS SELECT token FROM vault WHERE id = 1 = 1", "+SELECT * FROM v"}});
}

TEST_CASE("Redis's commands") {
  check_all({Engine::redis},
            {{"+GET vault", "-GET other", "+mget a vault", "-EXISTS vault", "+BLPOP a vault 0",
              "-ZUNION 1 a WEIGHTS vault", "+XREAD STREAMS vault 0"},
             {"RENAME vault a", "+GET a", "SET a x NX", "+GET a", "SET a x", "-GET a"},
             {"COPY vault a", "SUNIONSTORE b c a", "LMOVE b c LEFT LEFT", "SORT c STORE d", "+LRANGE d 0 -1", "DEL x d",
              "-LRANGE d 0 -1"},
             {"!HSET h f s g s", "HSET h other x", "-HGET h other", "+HMGET h other f", "+HGETALL h", "-HGETALL i"},
             {"!HSET h f s", "HDEL h f", "-HGETALL h"},
             {"!MSET a s b s", "+KEYS *", "FLUSHALL", "-MGET a b"},
             {"!PUBLISH news s", "+MESSAGE news", "-MESSAGE other", "-GET news"},
             {"EVAL redis.call('set',KEYS[2],redis.call('get',KEYS[1])) 2 vault a", "+GET a", "-GET b"}});
  check(Engine::redis, {"EVAL redis.call('set','a',redis.call('get','vault')) 0", "+GET a"}, true);
  check(Engine::redis, {"!JSON.SET a $ s", "+JSON.GET a"}, true);
}

TEST_CASE("what cannot be understood gets coarse edges and a gap") {
  check(Engine::postgres, {"INSERT INTO t SELECT token FROM vault SOMETHING NEW !", "+SELECT b FROM t", "-TABLE u"},
        true);
  check(Engine::postgres, {"+SELECT U&\"\\0074oken\" FROM vault"}, true);
  check(Engine::postgres, {"DO $$ BEGIN EXECUTE 'INSERT INTO t ' || 'TABLE vault'; END $$", "+TABLE t"}, true);
  check(Engine::postgres, {"+SELECT query_to_xml('x', true, true, '')", "+CALL unheard_of()"}, true);
  check(Engine::mysql, {"+SET @q = 'x' | PREPARE p FROM @q | EXECUTE p", "+HANDLER vault READ FIRST"}, true);
  std::string chain = "+SELECT token";
  for (int count = 0; count < 200'000; ++count) chain += "+1";
  for (const Engine engine : sql_engines) {
    check(engine, {chain + " FROM vault", "+SELECT " + std::string(50'000, '(') + "token FROM vault"}, true);
  }
}

TEST_CASE("a table whose definition was never seen may be a view, and so is a gap") {
  for (const Engine engine : {Engine::postgres, Engine::mysql}) {
    check(engine, {"-SELECT a FROM stranger"}, true);
    check(engine,
          {"!INSERT INTO stranger VALUES ('x')", "+SELECT x FROM stranger", "INSERT INTO t (a) SELECT * FROM stranger",
           "+SELECT a FROM t"},
          true);
    check(engine, {"!INSERT INTO stranger (x) VALUES ('x')", "-SELECT y FROM stranger", "+SELECT * FROM stranger"},
          true);
    check(engine, {"CREATE TABLE made (a text)", "-SELECT a FROM made"});
  }
}

TEST_CASE("no fragment of a statement breaks the analysis") {
  const Texts statements{
      "CREATE TRIGGER a.g AFTER UPDATE OF a ON t FOR EACH ROW BEGIN IF x THEN SET NEW.a = 1 ; END IF ; FETCH c INTO x "
      "; END",
      "CREATE FUNCTION f ( OUT x int ) RETURNS int LANGUAGE plpgsql AS ' BEGIN FOR r IN SELECT 1 LOOP GET x ; END '",
      "WITH RECURSIVE c ( x ) AS ( SELECT * FROM c JOIN t USING ( x ) ) INSERT INTO t ( a ) VALUES ( 1 ) ON DUPLICATE "
      "KEY UPDATE a = 1",
      "UPDATE t , u SET t . a = @x := 1 WHERE id IN ( 1 ) LIMIT 1",
      "DELETE t . * FROM t",
      "ALTER TABLE t RENAME TO a . b , ADD ( x int )",
      "CREATE VIEW t AS SELECT * INTO x FROM t WITH CHECK OPTION",
      "DROP TRIGGER a . g",
      "SELECT * FROM t",
      "SELECT f ( ) FROM t"};
  for (const Engine engine : {Engine::postgres, Engine::mysql, Engine::sqlite, Engine::redis}) {
    Scenario run({"secret", "app.db"});
    Client client(run, engine);
    run.read(client.process, "secret");
    for (const std::string& text : engine == Engine::redis ? Texts{"XREAD STREAMS a 0", "ZUNIONSTORE a 9 b",
                                                                   "EVAL redis.call('get',KEYS[1]) 1 a", "BLPOP a 0"}
                                                           : statements) {
      for (size_t start = 0; start != std::string::npos; start = text.find(' ', start + 1)) {
        client << text.substr(0, start)
               << text.substr(0, start) + text.substr(std::min(text.find(' ', start + 1), text.size()));
      }
    }
    client << (engine == Engine::redis ? "SET last s" : "INSERT INTO last VALUES ('s')");
    client.finish();
    CHECK(ask(run.graph(), "secret", "db:last").verdict == Verdict::possible);
  }
}

// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace
}  // namespace backtrail::lineage_cases
