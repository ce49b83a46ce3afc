#include "store/remote/clerks.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/blocked_signals.h"
#include "base/error.h"
#include "store/backend.h"
#include "store/format/directory.h"

namespace backtrail::remote {
namespace {

constexpr size_t clerk_count = 16;

Fd make_eventfd() {
  return Fd(must([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }, "make an eventfd"));
}

bool is_open_to_guests(const Request& request) {
  return std::holds_alternative<request::Get>(request) || std::holds_alternative<request::Scan>(request) ||
         std::holds_alternative<request::Append>(request) || std::holds_alternative<request::Adopt>(request);
}

/// `gc` cannot see what a run that starts on another host borrows, so such a run waits for it. See `Front`.
void await_upkeep(const std::string& directory, int cancel) {
  const StoreLocks locks(directory);
  for (pollfd stop{.fd = cancel, .events = POLLIN}; locks.is_held_by_another(StoreLocks::upkeep);) {
    if (::poll(&stop, 1, 50) > 0) throw Error("the store is no longer served");
  }
}

}  // namespace

Clerks::Clerks(std::string directory)
    : directory_(std::move(directory)), notice_(make_eventfd()), cancel_(make_eventfd()) {
  const BlockedSignals for_new_threads;
  while (threads_.size() < clerk_count) threads_.emplace_back([this] { work(); });
}

Clerks::~Clerks() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  arrival_.notify_all();
  ::eventfd_write(cancel_.get(), 1);
  threads_.clear();
}

void Clerks::give(Errand errand) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(errand));
  arrival_.notify_one();
}

std::vector<Errand> Clerks::collect() {
  const std::lock_guard lock(mutex_);
  eventfd_t count = 0;
  ::eventfd_read(notice_.get(), &count);
  return std::exchange(done_, {});
}

void Clerks::work() {
  std::unique_ptr<Backend> service;
  const auto answer = [&](const Errand& errand) -> Reply {
    try {
      const Request request = decode_request(errand.message);
      if (!is_open_to_guests(request)) throw Error("this store is another host's", "run `rm`, `gc` and `du` there");
      if (errand.is_of_recording_host) await_upkeep(directory_, cancel_.get());
      if (!service) service = connect_to_service(directory_, cancel_.get());
      return service->ask(request);
    } catch (const Error& error) {
      return {.failure = error.what(), .hint = error.hint()};
    } catch (const std::exception& error) {
      return {.failure = error.what()};
    }
  };
  for (std::unique_lock lock(mutex_);;) {
    arrival_.wait(lock, [&] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) return;
    Errand errand = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    errand.message = encode_reply(answer(errand));
    lock.lock();
    done_.push_back(std::move(errand));
    ::eventfd_write(notice_.get(), 1);
  }
}

}  // namespace backtrail::remote
