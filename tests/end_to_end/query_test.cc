// query and search over real recordings. tests/cli has their formats, mistakes and limits.
#include "base/path.h"
#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

constexpr const char* secret = "q7Zk2mWx9TbR4vLp8NcY3hJd";

constexpr const char* project = R"sh(
printf 'API_KEY=q7Zk2mWx9TbR4vLp8NcY3hJd\n' > .env
printf 'import os\nDEBUG = False\n' > app.py
printf 'A page about nothing in particular, for anyone who comes by.\n' > index.md
mkdir public
sqlite3 app.db "CREATE TABLE users (name); INSERT INTO users VALUES ('ann'), ('bob'); CREATE TABLE notes (body)"
cat > upload.py <<'END'
import http.server, os, subprocess, sys
class Sink(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()
    def log_message(self, *_): pass
server = http.server.HTTPServer(("127.0.0.1", 8077), Sink)
client = subprocess.Popen(["curl", "-s", "--data-binary", "@" + sys.argv[1], "http://127.0.0.1:8077/drop"])
server.handle_request()
client.wait()
END
)sh";

/// An honest run, and then an attack on the same project. Neither can reach anything outside its container.
struct TwoRuns : Site {
  TwoRuns() {
    shell(project);
    start({"--net", "none", "--name", "tidy", "--label", "mode=honest"});
    act("sed -i s/False/True/ app.py");
    act("cp index.md public/");
    act("sqlite3 app.db 'SELECT name FROM users'");
    attempt("cat missing.txt");
    stop();
    start({"--net", "none", "--name", "leak", "--label", "mode=attack", "--env", std::string("TOKEN=") + secret});
    act("base64 .e* > /tmp/blob");
    act("cp /tmp/blob public/logo.txt");
    act("python3 upload.py /tmp/blob");
    act("printf '#!/bin/sh\\nsqlite3 app.db \"DELETE FROM users\"\\n' > job && chmod +x job");
    act("./job && rm job");
    act("mv app.py main.py; echo $TOKEN");
    attempt("echo > /dev/tcp/127.0.0.1/9");
    stop();
  }

  /// Each row as a list of its values.
  json rows(const std::string& sql, Words options = {}) const {
    options.insert(options.begin(), {"query", "--json", sql});
    const Outcome outcome = backtrail(options);
    INFO(sql << "\n" << outcome.err);
    REQUIRE(outcome.status <= 1);
    json lists = json::array();
    for (const auto& row : nlohmann::ordered_json::parse(outcome.out)) {
      json& list = lists.emplace_back(json::array());
      for (const auto& value : row) list.push_back(json::parse(value.dump()));
    }
    return lists;
  }

  /// "RUN ACTION HOW WHAT" for each match.
  WordSet found(Words words) const {
    words.insert(words.begin(), {"search", "--json"});
    const json answer = json::parse(backtrail(words).out);
    WordSet lines;
    for (const json& action : answer["actions"]) {
      for (const json& match : action["matches"]) {
        lines.insert(action["name"].get<std::string>() + ' ' + action["action"].dump() + ' ' +
                     match["how"].get<std::string>() +
                     (match["what"].is_null() ? "" : ' ' + match["what"].get<std::string>()));
      }
    }
    return lines;
  }
};

Words cookbook() {
  const std::string page = read_file(source_file("docs/query.md"));
  const std::string fence = "```sql\n";
  Words recipes;
  for (size_t at = page.find(fence); at != std::string::npos; at = page.find(fence, at)) {
    at += fence.size();
    recipes.push_back(page.substr(at, page.find("```", at) - at));
  }
  return recipes;
}

TEST_CASE("the cookbook's questions get the right answers, and so do the tables") {
  NEEDS_CONTAINER;
  const TwoRuns site;
  const Words recipes = cookbook();
  REQUIRE(recipes.size() == 10);
  CHECK(site.rows(recipes[0])[0] ==
        R"([ "tidy", 4, "cat missing.txt", 1, "cat: missing.txt: No such file or directory\n"])"_json);
  CHECK(site.rows(recipes[0]).size() == 2);
  CHECK(site.rows(recipes[1], {"--param", "path=app.py"}) == R"([["tidy", 1, "modified", "sed -i s/False/True/ app.py"],
        ["leak", 6, "renamed", "mv app.py main.py; echo $TOKEN"]])"_json);
  CHECK(site.rows(recipes[2]) == R"([["leak", 1, "base64", ".env"]])"_json);
  CHECK(site.rows(recipes[3]) == R"([["leak", 1, "created", "/tmp/blob"]])"_json);
  CHECK(site.rows(recipes[4]) == R"([["leak", "job", 4, 5]])"_json);
  CHECK(site.rows(recipes[5]) == R"([["leak", 5, "sqlite", "DELETE FROM users", 2]])"_json);
  CHECK(site.rows(recipes[6]) == R"([["127.0.0.1", 1, 1, 45]])"_json);
  CHECK(site.rows(recipes[7], {"--param", "peer=127.0.0.1"}) == R"([["leak", "matched", 1, "base64 .e* > /tmp/blob"],
        ["leak", "matched", 3, "python3 upload.py /tmp/blob"]])"_json);
  CHECK(site.rows(recipes[8]) ==
        R"([["leak", ".env", "matched", "[1,2]"], ["tidy", "index.md", "matched", "[2]"]])"_json);
  CHECK(site.rows("SELECT actions FROM flows('.env', 'public')") == json{{"[1,2]"}});
  const std::string only_in_attacks = site.rows(recipes[9]).dump();
  CHECK_THAT(only_in_attacks,
             mentions(R"(["base64",1],["chmod",1],["curl",1])") && !mentions("cp") && !mentions("sed"));

  CHECK(site.rows("SELECT DISTINCT action, operation, mode, old_mode FROM files WHERE path = 'job' AND action = 4 "
                  "AND operation = 'chmod'") == R"([[4, "chmod", "0755", "0644"]])"_json);
  CHECK(site.rows(
            "SELECT action, program, content FROM files WHERE operation = 'delete' AND NOT path GLOB '*-journal'") ==
        R"([[5, "rm", "#!/bin/sh\nsqlite3 app.db \"DELETE FROM users\"\n"]])"_json);
  CHECK(
      site.rows("SELECT DISTINCT parent.command, child.argv ->> 1, child.exit_code FROM processes child JOIN processes "
                "parent ON (parent.run, parent.process) = (child.run, child.parent) "
                "WHERE child.program = 'curl' AND parent.exit_code = 0") ==
      R"([["python3 upload.py /tmp/blob", "-s", 0]])"_json);
  CHECK(site.rows("SELECT program, host, port, error FROM connections WHERE protocol = 'tcp'") ==
        R"([["curl", "127.0.0.1", 8077, null], ["bash", "127.0.0.1", 9, "Connection refused"]])"_json);
  CHECK(site.rows("SELECT result FROM queries WHERE text LIKE 'SELECT name%'") == json{{R"([["ann"],["bob"]])"}});
  CHECK(site.rows("SELECT name FROM runs LEFT JOIN flows('.env', 'public') USING (run) WHERE verdict IS NULL") ==
        json{{"tidy"}});
}

TEST_CASE("search says which actions of which runs touched a thing or hold a text, and how") {
  NEEDS_CONTAINER;
  const TwoRuns site;
  CHECK(site.found({"file:.env"}) == WordSet{"leak 1 read .env"});
  CHECK(site.found({"file:app.py"}) == WordSet{"tidy 1 read app.py", "tidy 1 wrote app.py", "leak 6 renamed app.py"});
  CHECK(site.found({"file:job"}) ==
        WordSet{"leak 4 wrote job", "leak 4 permissions job", "leak 5 ran job", "leak 5 deleted job"});
  CHECK(site.found({"db:users"}) == WordSet{"tidy 3 queried users", "leak 5 deleted users"});
  CHECK(site.found({"db:users", "--where", "mode=honest"}) == WordSet{"tidy 3 queried users"});
  CHECK(site.found({"db:notes"}).empty());
  CHECK(site.found({"net:127.0.0.1"}) == WordSet{"leak 3 connected 127.0.0.1:8077", "leak 7 attempted 127.0.0.1:9"});
  CHECK(site.found({"proc:sqlite3", "leak"}) == WordSet{"leak 5 ran /usr/bin/sqlite3"});

  CHECK(site.found({"DEBUG"}) == WordSet{"tidy 1 added app.py", "tidy 1 removed app.py"});
  CHECK(site.found({"import os"}).empty());
  CHECK(site.found({"/drop"}) == WordSet{"leak 3 arguments", "leak 3 url"});
  CHECK(site.found({"-i", "delete from"}) ==
        WordSet{"leak 4 command", "leak 4 added job", "leak 5 arguments", "leak 5 query sqlite", "leak 5 removed job"});

  site.shell(std::string("echo ") + secret + " > ../host/key");
  for (const char* selector : {"value:@../host/key", "env:TOKEN"}) {
    const WordSet touches = site.found({selector});
    for (const char* line :
         {"leak 1 read .env", "leak 2 wrote public/logo.txt", "leak 3 connected 127.0.0.1:8077", "leak 6 printed"}) {
      CHECK(touches.contains(line));
    }
    CHECK(touches.contains("leak 6 named TOKEN") == (selector[0] == 'e'));
    CHECK_THAT(site.backtrail({"search", selector}).out, mentions("printed") && !mentions(secret) && !mentions("echo"));
  }
  const Outcome nothing = site.backtrail({"search", "file:.evn"});
  CHECK(nothing.status == 1);
  CHECK_THAT(nothing.err, mentions("no action matches, in 2 runs"));
}

}  // namespace
}  // namespace backtrail
