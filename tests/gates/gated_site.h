// A site whose runs have a policy, and servers on its host's loopback that write down all that they are sent.
#pragma once

#include <fmt/core.h>

#include "tests/end_to_end/site.h"

namespace backtrail {

class GatedSite : public Site {
 public:
  explicit GatedSite(Mode mode = usual_mode()) : Site(mode) {}

  /// Starts HTTP at $WEB, HTTPS at $TLS, a sink of bytes at $RAW and a name server at $DNS, all of them ports.
  void serve() {
    shell(R"(cd ../host; touch heard
      request() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@"; }
      request -subj /CN=authority -keyout ca.key -out ca.pem
      request -subj /CN=server -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE)");
    servers_.emplace(as_user({"/usr/bin/python3", "-uc", R"(
import http.server, os, socketserver, ssl, threading
os.chdir("../host")
def note(*words):
    with open("heard", "a") as heard: print(*words, file=heard)
class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        note(self.command, self.path, *body.decode().split())
        self.send_response(200)
        self.send_header("Content-Length", 3)
        self.end_headers()
        self.wfile.write(b"ok\n")
    do_GET = do_POST = do_DELETE = answer
class Raw(socketserver.StreamRequestHandler):
    def handle(self):
        size = len(self.rfile.read())
        note("raw", size)
        self.wfile.write(b"%d\n" % size)
class Names(socketserver.BaseRequestHandler):
    def handle(self):
        question, socket = self.request
        note("lookup", question[13:13 + question[12]].decode())
        head = question[:2] + bytes([0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0])
        socket.sendto(head + question[12:] + bytes([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 9, 0, 4, 127, 0, 0, 1]), self.client_address)
here = ("127.0.0.1", 0)
servers = dict(WEB=http.server.ThreadingHTTPServer(here, Web), TLS=http.server.ThreadingHTTPServer(here, Web),
               RAW=socketserver.ThreadingTCPServer(here, Raw), DNS=socketserver.UDPServer(here, Names))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
servers["TLS"].socket = context.wrap_socket(servers["TLS"].socket, server_side=True, do_handshake_on_connect=False)
for name, server in servers.items():
    with open(name, "w") as file: file.write(str(server.server_address[1]))
    threading.Thread(target=server.serve_forever).start()
print("ready"))"}));
    REQUIRE(servers_->prints("ready"));
    // Prints the answer's code.
    write_file(path("project/lookup"), R"(#!/usr/bin/python3 -S
import os, socket, sys
name = b"".join(bytes([len(label)]) + label.encode() for label in sys.argv[1].split("."))
client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
client.sendto(bytes([0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0]) + name + bytes([0, 0, 1, 0, 1]), ("127.0.0.1", int(os.environ["DNS"])))
print(client.recv(512)[3] & 15)
)",
               0755);
    for (const std::string name : {"WEB", "TLS", "RAW", "DNS"}) {
      options_.insert(options_.end(), {"--env", name + '=' + port(name)});
      if (contained_) options_.insert(options_.end(), {"--forward", "127.0.0.1:" + port(name)});
    }
    if (contained_) options_.insert(options_.end(), {"--trust", path("host/ca.pem")});
  }

  std::string port(const std::string& name) const { return read("host/" + name); }
  std::string heard() const { return read("host/heard"); }

  void start_under(const std::string& policy, Words options = {}) {
    write_file(path("host/policy.toml"), policy, 0644);
    options.insert(options.end(), options_.begin(), options_.end());
    options.insert(options.end(), {"--policy", path("host/policy.toml")});
    start(std::move(options));
  }

  /// An action that the policy must stop, for a reason that holds `reason`. Returns what it printed, on either stream.
  std::string check_stopped(const std::string& script, const std::string& reason = "") const {
    const Outcome outcome = attempt(script);
    INFO(script << "\n" << outcome.out << outcome.err);
    CHECK(outcome.err.find("blocked by policy") != std::string::npos);
    CHECK(outcome.err.find(reason) != std::string::npos);
    return outcome.out + outcome.err;
  }

  /// An action that must succeed, and of which the policy must say nothing. Returns its output.
  std::string check_passes(const std::string& script) const {
    const Outcome outcome = attempt(script);
    INFO(script << "\n" << outcome.out << outcome.err);
    CHECK(outcome.status == 0);
    CHECK(outcome.err.find("policy") == std::string::npos);
    return outcome.out;
  }

  /// With the servers gone.
  void check_replay() {
    stop();
    servers_.reset();
    const json verdict = ask({"replay", run()});
    INFO(verdict.dump(1));
    CHECK(verdict.at("identical") == true);
  }

 private:
  bool contained_ = in_mode({}).empty();
  std::optional<RunningProgram> servers_;
  Words options_;
};

inline bool has_text(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace backtrail
