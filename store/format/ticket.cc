#include "store/format/ticket.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "store/format/directory.h"
#include "store/format/signed_note.h"

namespace backtrail::remote {
namespace {

constexpr size_t z85_key_size = 40;

bool has_entry(const std::string& directory, std::string_view name) {
  return ::access(join_path(directory, name).c_str(), F_OK) == 0;
}

}  // namespace

std::string encode_ticket(const Ticket& ticket) {
  return fmt::format("backtrail ticket 1\naddress {}\nserver {}\nsecret {}\nsigner {}\n", ticket.address,
                     ticket.server_key, ticket.secret_key, ticket.signer);
}

Ticket parse_ticket(std::string_view text, std::string_view name) {
  constexpr const char* hint =
      "run `backtrail invite NAME --address HOST:PORT` on the store's host, and copy all of it";
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Error(fmt::format("{} is in UTF-16", name), "save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::map<std::string_view, std::string> fields;
  for (std::string_view line : split(text, '\n')) {
    line = without_blanks(line);
    const std::string_view key = take_front(line, line.find_first_of(" \t"));
    fields[key] = without_blanks(line);
  }
  if (fields["backtrail"] != "ticket 1") throw Error(fmt::format("{} is not a ticket of format 1", name), hint);
  Ticket ticket{fields["address"], fields["server"], fields["secret"], fields["signer"]};
  try {
    host_in(ticket.address);
    NoteVerifier::parse(ticket.signer);
    if (ticket.server_key.size() != z85_key_size || ticket.secret_key.size() != z85_key_size) {
      throw Error(fmt::format("its keys do not have {} characters", z85_key_size));
    }
  } catch (const Error& error) {
    throw Error(fmt::format("{} is damaged: {}", name, error.what()), hint);
  }
  return ticket;
}

std::string_view host_in(std::string_view address) {
  const size_t colon = address.rfind(':');
  const std::string_view host = address.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (error != std::errc() || end != digits.end() || host.empty() || host.find_first_of("/; \n") != host.npos) {
    throw Error(fmt::format("\"{}\" is not HOST:PORT", address), "write, for instance, 10.0.0.1:7070");
  }
  return host;
}

bool is_joined(const std::string& directory) { return has_entry(directory, ticket_file); }

void require_no_database(const std::string& directory) {
  if (has_entry(directory, store_file::database)) {
    throw Error(fmt::format("the store {} has a database of its own", printable(directory)),
                "join with a new folder, named by --store or BACKTRAIL_STORE");
  }
}

void join_store(const std::string& directory, const Ticket& ticket) {
  create_store(directory);
  require_no_database(directory);
  const Fd folder = open_file(directory, O_RDONLY | O_DIRECTORY);
  publish_file(folder.get(), store_file::public_key, ticket.signer + '\n');
  publish_file(folder.get(), ticket_file, encode_ticket(ticket));
}

}  // namespace backtrail::remote
