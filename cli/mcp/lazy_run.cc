#include "cli/mcp/lazy_run.h"

#include "cli/start_options.h"
#include "cli/terminal.h"
#include "recorder/session/client.h"

namespace backtrail::mcp {

LazyRun::LazyRun(std::string store, recorder::SessionPlan plan) : store_(std::move(store)), plan_(std::move(plan)) {
  plan_.is_sealed_when_dropped = true;  // Killing its servers is one of the ways in which a client leaves.
}

const std::string& LazyRun::id() {
  if (session_) return session_->run();
  try {
    launch(session_.emplace(store_), plan_);
  } catch (const Error&) {
    session_.reset();
    throw;
  }
  complain("recording run " + session_->run());
  return session_->run();
}

void LazyRun::seal() {
  if (!session_) return;
  if (recorder::is_live(store_, id())) {
    recorder::stop_run(store_, id());
    complain("sealed run " + id());
  }
  report_discarded(store_, id(), false);
}

std::string in_one_sentence(const Error& error) {
  return error.hint().empty() ? error.what() : fmt::format("{} ({})", error.what(), error.hint());
}

}  // namespace backtrail::mcp
