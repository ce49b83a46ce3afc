#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "store/format/ticket.h"
#include "store/store.h"

namespace backtrail {
namespace {

remote::Ticket read_ticket(const std::string& path) {
  constexpr size_t largest_ticket = 64 << 10;
  const Fd file = path == "-" ? duplicate(STDIN_FILENO) : open_file(path, O_RDONLY);
  std::string text(largest_ticket, '\0');
  text.resize(read_fully(file.get(), text));
  return remote::parse_ticket(text, path == "-" ? "the standard input" : path);
}

/// In a folder of its own, so that a ticket that does not work replaces none that does.
size_t count_runs_with(const remote::Ticket& ticket) {
  const TemporaryDirectory trial("/tmp/backtrail-ticket-");
  remote::join_store(trial.path(), ticket);
  return Store(trial.path()).runs().size();
}

int join_host(const Arguments& arguments) {
  const remote::Ticket ticket = read_ticket(arguments.value("TICKET"));
  remote::require_no_database(arguments.store());
  const size_t runs = count_runs_with(ticket);
  remote::join_store(arguments.store(), ticket);
  const Store store(arguments.store());
  if (arguments.has("--json")) {
    print_json(Json::object({{"store", store.directory()}, {"address", ticket.address}, {"runs", runs}}));
  } else {
    print("{} is now the store at {}, which has {}.\n", printable(store.directory()), printable(ticket.address),
          count_of(runs, "run"));
  }
  return exit_yes;
}

}  // namespace

Command join_command() {
  return {.name = "join",
          .summary = "Use another host's store from here, with a ticket from `invite`",
          .details =
              "The store's folder here must be new, or joined already. Every command then works on the other's runs.",
          .example = "backtrail join gpu-1.ticket",
          .parameters = {positional("TICKET", "The ticket's file, or - for stdin"), json_flag()},
          .handler = join_host};
}

}  // namespace backtrail
