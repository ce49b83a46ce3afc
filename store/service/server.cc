#include "store/service/server.h"

#include <thread>

#include "store/service/ledger.h"
#include "store/service/mailbox.h"

namespace backtrail {
namespace {

constexpr Nanoseconds idle_limit = 5 * one_second;
constexpr Nanoseconds longest_wait = 250 * one_millisecond;
constexpr size_t largest_round = size_t{32} << 20;

/// Works in rounds: it takes all the requests that have come, syncs once for all their writes, and only then answers.
/// So many writers share one sync, and no reader is shown what a crash could take back.
class Server {
 public:
  Server(Database& database, const StoreLocks& locks) : database_(database), locks_(locks), ledger_(database) {}

  void run() {
    Nanoseconds last_needed = now(CLOCK_MONOTONIC);
    while (!database_.is_broken() && now(CLOCK_MONOTONIC) - last_needed < idle_limit) {
      const bool asked = mailbox_.wait(longest_wait);
      if (locks_.store_was_deleted()) return;
      take_requests();
      acknowledge_writes();
      if (!database_.is_broken()) answer_reads();
      if (asked || locks_.is_held_by_another(StoreLocks::clients) || database_.is_compacting()) {
        last_needed = now(CLOCK_MONOTONIC);
      }
    }
    mailbox_.withdraw();
    // A client's ZeroMQ can drop a reply that a hang-up follows closely, and this one tells why its write failed.
    if (database_.is_broken()) std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }

 private:
  struct Read {
    Caller client;
    Request request;
    Nanoseconds deadline = 0;
  };

  void take_requests() {
    for (size_t taken = 0; taken < largest_round && !database_.is_broken();) {
      const std::optional<Letter> letter = mailbox_.take();
      if (!letter) return;
      taken += letter->request.size();
      const Reply refusal = reply_from([&] {
        take(letter->caller, decode_request(letter->request.to_string_view()));
        return Reply{};
      });
      if (!refusal.failure.empty()) send(letter->caller, refusal);
    }
  }

  void take(Caller client, Request request) {
    if (auto* append = std::get_if<request::Append>(&request)) {
      ledger_.append(std::move(*append));
      writers_.push_back(std::move(client));
      return;
    }
    if (auto* adopt = std::get_if<request::Adopt>(&request)) {
      ledger_.adopt(std::move(*adopt));
      writers_.push_back(std::move(client));
      return;
    }
    if (ledger_.erase(request)) return writers_.push_back(std::move(client));
    if (const auto* compact = std::get_if<request::Compact>(&request)) {
      return send(client, {.more = !database_.compact(compact->ticket)});
    }
    const auto* scan = std::get_if<request::Scan>(&request);
    const Nanoseconds deadline = scan != nullptr && scan->wait ? now(CLOCK_MONOTONIC) + longest_wait : 0;
    reads_.push_back({std::move(client), std::move(request), deadline});
  }

  /// RocksDB must not be asked to sync a log that it has failed to write. Those whose own writes went in are left
  /// unanswered, and repeat them to the next service.
  void acknowledge_writes() {
    if (writers_.empty() || database_.is_broken()) return;
    const Reply reply = reply_from([&] {
      database_.sync();
      return Reply{};
    });
    for (const Caller& client : std::exchange(writers_, {})) send(client, reply);
  }

  void answer_reads() {
    for (Read& read : std::exchange(reads_, {})) {
      const Reply reply = reply_from([&] { return look_up(database_, read.request); });
      if (reply.records.empty() && reply.failure.empty() && now(CLOCK_MONOTONIC) < read.deadline) {
        reads_.push_back(std::move(read));
      } else {
        mailbox_.answer(read.client, reply, Mailbox::OnRepeat::take_again);
      }
    }
  }

  /// For what must not be done twice.
  void send(const Caller& client, const Reply& reply) { mailbox_.answer(client, reply, Mailbox::OnRepeat::same_reply); }

  Database& database_;
  const StoreLocks& locks_;
  Ledger ledger_;
  Mailbox mailbox_;
  std::vector<Caller> writers_;  ///< Those whose writes await the sync.
  std::vector<Read> reads_;
};

}  // namespace

void serve(Database& database, const StoreLocks& locks, const std::function<void()>& ready) {
  try {
    Server server(database, locks);
    ready();
    server.run();
  } catch (const zmq::error_t& error) {
    throw Error(fmt::format("cannot listen on the store's socket: {}", error.what()),
                "keep the store on a local file system that allows sockets");
  }
}

Reply reply_from(const std::function<Reply()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    return {.failure = error.what(), .hint = error.hint()};
  } catch (const std::exception& error) {
    return {.failure = error.what()};
  }
}

}  // namespace backtrail
