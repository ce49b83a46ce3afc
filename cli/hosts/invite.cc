#include "base/error.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "store/remote/invitations.h"
#include "store/store.h"

namespace backtrail {
namespace {

int invite_host(const Arguments& arguments) {
  const std::string name = arguments.value("NAME");
  if (arguments.has("--revoke") && arguments.has("--address")) throw Error("--revoke takes no --address");
  if (arguments.has("NAME") != (arguments.has("--revoke") || arguments.has("--address"))) {
    throw Error("a guest's NAME goes with --address or --revoke", "write backtrail invite NAME --address HOST:PORT");
  }
  std::string ticket;
  if (arguments.has("--address")) {
    Store store(arguments.store(), Store::IfMissing::create);
    store.backend();
    ticket = encode_ticket(remote::invite(store.directory(), name, arguments.value("--address")));
  }
  if (arguments.has("--revoke")) remote::revoke(arguments.store(), name);

  const std::vector<std::string> guests = remote::invited_names(arguments.store());
  if (arguments.has("--json")) {
    print_json(Json::object({{"guests", guests}, {"ticket", ticket.empty() ? Json() : Json(ticket)}}));
  } else if (arguments.has("NAME")) {
    print_bytes(ticket);
  } else {
    for (const std::string& guest : guests) print("{}\n", guest);
  }
  return exit_yes;
}

}  // namespace

Command invite_command() {
  return {.name = "invite",
          .summary = "Print a ticket with which another host can join this store; list or revoke tickets",
          .details = "A ticket is a secret. Whoever has it can read every run and add to them, but can remove none.",
          .example = "backtrail invite gpu-1 --address 10.0.0.1:7070 | ssh gpu-1 backtrail join -",
          .parameters = {optional_positional("NAME", "What to call the guest. Without it, the guests are listed"),
                         option("--address", "HOST:PORT", "Where the guest finds `backtrail serve --listen`"),
                         flag("--revoke", "Shut the guest out, even if it is connected"), json_flag()},
          .handler = invite_host};
}

}  // namespace backtrail
