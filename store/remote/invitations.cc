#include "store/remote/invitations.h"

#include <sys/file.h>
#include <unistd.h>
#include <zmq.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "store/format/directory.h"
#include "store/format/signer.h"
#include "store/run_writer.h"

namespace backtrail::remote {
namespace {

/// Has a file for each guest, under its name, and the store's own key, under one that no guest can have.
constexpr const char* guests_folder = "guests";
constexpr const char* own_key_file = ".key";

using Z85Key = std::array<char, 41>;

/// Locked, so that nobody else changes it meanwhile.
Fd claim_guests(const std::string& directory) {
  const std::string path = join_path(directory, guests_folder);
  make_directories(path, 0700);
  Fd folder = open_file(path, O_RDONLY | O_DIRECTORY);
  must([&] { return ::flock(folder.get(), LOCK_EX); }, "lock {}", path);
  return folder;
}

/// Empty if there is no such file.
std::string key_named(const std::string& directory, const std::string& name) {
  const Fd file = try_open_at(AT_FDCWD, join_path(join_path(directory, guests_folder), name), O_RDONLY);
  return file ? std::string(without_blanks(read_to_end(file.get()))) : "";
}

}  // namespace

KeyPair make_key_pair() {
  Z85Key public_key{};
  Z85Key secret_key{};
  must([&] { return ::zmq_curve_keypair(public_key.data(), secret_key.data()); }, "make a CURVE key");
  return {public_key.data(), secret_key.data()};
}

KeyPair store_key_pair(const std::string& directory) {
  const Fd folder = claim_guests(directory);
  if (key_named(directory, own_key_file).empty()) {
    publish_file(folder.get(), own_key_file, make_key_pair().secret_key + '\n');
  }
  const std::string secret_key = key_named(directory, own_key_file);
  Z85Key public_key{};
  if (secret_key.size() + 1 != public_key.size() || ::zmq_curve_public(public_key.data(), secret_key.c_str()) != 0) {
    throw Error(fmt::format("{}/{} in the store is damaged", guests_folder, own_key_file),
                "restore it, or delete its folder and invite every host again");
  }
  return {public_key.data(), secret_key};
}

Ticket make_ticket(const std::string& directory, const std::string& address, const KeyPair& server,
                   const KeyPair& guest) {
  return {address, server.public_key, guest.secret_key, read_store_key(directory).encode()};
}

Ticket invite(const std::string& directory, const std::string& name, const std::string& address) {
  if (!is_run_id(name)) throw Error(fmt::format("\"{}\" cannot name a guest", name), "use letters, digits, - and _");
  if (host_in(address) == "*" || host_in(address) == "0.0.0.0" || address.ends_with(":0")) {
    throw Error(fmt::format("a guest cannot dial {}", address),
                "give this host's name or address as the guest knows it, and the port that `serve` listens on");
  }
  const KeyPair guest = make_key_pair();
  Ticket ticket = make_ticket(directory, address, store_key_pair(directory), guest);
  const Fd folder = claim_guests(directory);
  if (!key_named(directory, name).empty()) {
    throw Error(name + " has been invited already", fmt::format("run `backtrail invite --revoke {}` first", name));
  }
  publish_file(folder.get(), name, guest.public_key + '\n');
  return ticket;
}

void revoke(const std::string& directory, const std::string& name) {
  if (std::ranges::count(invited_names(directory), name) == 0) {
    throw Error(fmt::format("nobody named \"{}\" has been invited", name), "`backtrail invite` lists the guests");
  }
  const Fd folder = claim_guests(directory);
  must([&] { return ::unlinkat(folder.get(), name.c_str(), 0); }, "revoke the ticket of {}", name);
  must([&] { return ::fsync(folder.get()); }, "revoke the ticket of {}", name);
}

std::vector<std::string> invited_names(const std::string& directory) {
  const Fd folder = try_open_at(AT_FDCWD, join_path(directory, guests_folder), O_RDONLY | O_DIRECTORY);
  std::vector<std::string> names = folder ? list_directory(folder.get()) : std::vector<std::string>();
  std::erase_if(names, [](const std::string& name) { return !is_run_id(name); });
  std::ranges::sort(names);
  return names;
}

bool is_invited(const std::string& directory, std::string_view public_key) {
  const auto has_it = [&](const std::string& name) { return key_named(directory, name) == public_key; };
  return !public_key.empty() && std::ranges::any_of(invited_names(directory), has_it);
}

std::string own_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  must([&] { return ::gethostname(name.data(), name.size() - 1); }, "ask this host's name");
  return name.data();
}

}  // namespace backtrail::remote
