#include <csignal>
#include <optional>

#include "base/error.h"
#include "base/poller.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "store/remote/front.h"
#include "store/store.h"

namespace backtrail {
namespace {

int serve_store(const Arguments& arguments) {
  const Fd interruption = catch_signals({SIGINT, SIGTERM});
  Store store(arguments.store(), Store::IfMissing::create);
  store.backend();  // The service stays for as long as it has a client.
  const std::string& directory = store.directory();
  std::optional<remote::Front> front;
  if (arguments.has("--listen")) {
    front.emplace(
        directory, arguments.value("--listen"), remote::store_key_pair(directory),
        [&](std::string_view key) { return remote::is_invited(directory, key); },
        [](std::string_view what) { complain(what); });
    if (remote::invited_names(directory).empty()) {
      complain("nobody is invited yet", "run `backtrail invite NAME --address " + front->address() + "`");
    }
  }
  if (arguments.has("--json")) {
    print_json(Json::object({{"store", directory}, {"address", front ? Json(front->address()) : Json()}}));
  } else {
    print("Serving {}{}.\n", printable(directory), front ? " at " + front->address() : "");
  }
  flush_output();
  Poller poller;
  poller.watch(interruption.get(), POLLIN, [](short) {});
  poller.wait();
  return exit_yes;
}

}  // namespace

Command serve_command() {
  return {.name = "serve",
          .summary = "Keep the store's service running, and open it to invited hosts",
          .details = "One host needs no such command: its service starts on demand. It ends at Ctrl-C or SIGTERM.",
          .example = "backtrail serve --listen '*:7070'",
          .parameters = {option("--listen", "HOST:PORT", "Take invited hosts at this address; * is all of this host's"),
                         json_flag()},
          .handler = serve_store};
}

}  // namespace backtrail
