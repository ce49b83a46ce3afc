#include "store/service/service.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/files.h"
#include "base/text.h"
#include "store/format/sessions.h"
#include "store/format/ticket.h"
#include "store/service/ledger.h"
#include "store/service/relay.h"
#include "store/service/server.h"

namespace backtrail {
namespace {

constexpr int starter = STDIN_FILENO;
/// Long enough for a predecessor to close the database.
constexpr int lock_patience_ms = 20'000;

Reply outcome_of(const std::function<void()>& work) {
  return reply_from([&] {
    work();
    return Reply{};
  });
}

/// The starter may have given up, and others may still want the service.
void tell_starter(const Reply& reply) {
  outcome_of([&] { send_framed(starter, encode_reply(reply)); });
}

StoreLocks enter_store(const std::string& directory, StoreLocks::Mode mode) {
  if (!store_exists(directory)) throw Error(fmt::format("the store {} has gone", printable(directory)));
  must([&] { return ::chdir(directory.c_str()); }, "enter {}", directory);
  StoreLocks locks(directory);
  if (!locks.acquire(StoreLocks::database, mode, lock_patience_ms)) {
    throw Error(fmt::format("another process keeps the store {} locked", printable(directory)),
                "check that its disk is not full, or end the backtrail-store process that names this store");
  }
  return locks;
}

void serve_everyone(const std::string& directory, rocksdb::Env* environment) {
  const StoreLocks locks = enter_store(directory, StoreLocks::Mode::exclusive);
  if (const Fd log = try_open_at(AT_FDCWD, store_file::log, O_WRONLY | O_CREAT | O_APPEND)) {
    ::dup2(log.get(), STDERR_FILENO);
  }
  if (remote::is_joined(".")) return relay_requests(locks, [] { tell_starter({}); });
  Database database(Database::Access::read_write, environment);
  serve(database, locks, [] { tell_starter({}); });
  if (!locks.store_was_deleted()) database.flush();
}

/// A service that died can have left writes in the log that it never synced. Opening for writing makes them durable,
/// but opening for reading would only show them. A read-only disk may refuse this, and has no need of it.
void sync_logs() {
  const Fd folder = try_open_at(AT_FDCWD, store_file::database, O_RDONLY | O_DIRECTORY);
  if (!folder) return;
  for (const std::string& name : list_directory(folder.get())) {
    if (name.ends_with(".log")) ::fdatasync(try_open_at(folder.get(), name, O_RDONLY | O_NONBLOCK).get());
  }
  ::fsync(folder.get());
}

void serve_starter_read_only(const std::string& directory, rocksdb::Env* environment) {
  const StoreLocks locks = enter_store(directory, StoreLocks::Mode::shared);
  sync_logs();
  const Database database(Database::Access::read_only, environment);
  tell_starter({});
  for (std::string request = receive_framed(starter); !request.empty(); request = receive_framed(starter)) {
    tell_starter(reply_from([&] { return look_up(database, decode_request(request)); }));
  }
}

}  // namespace

int run_service(std::span<char* const> argv, rocksdb::Env* environment) {
  const std::string_view mode = argv.size() == 3 ? argv[1] : "";
  if (mode != "--serve" && mode != "--read-only") {
    std::fputs("backtrail starts this program when it needs a store. Try: backtrail --help\n", stderr);
    return 2;
  }
  const std::string directory = argv[2];
  const bool is_shared = mode == "--serve";
  ::umask(077);
  ::signal(SIGXFSZ, SIG_IGN);  // A limit on file size should fail a write, with a reason, as a full disk does.
  const Reply outcome =
      outcome_of([&] { (is_shared ? serve_everyone : serve_starter_read_only)(directory, environment); });
  if (!outcome.failure.empty()) tell_starter(outcome);
  // The service outlives every recorder, and by now keeps nobody waiting.
  outcome_of([&] {
    if (is_shared && store_exists(directory)) clear_dead_sessions(directory);
  });
  return outcome.failure.empty() ? 0 : 2;
}

}  // namespace backtrail
