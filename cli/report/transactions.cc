#include "cli/report/transactions.h"

#include <algorithm>

#include "analysis/lineage/tokens.h"
#include "base/text.h"

namespace backtrail::reporting {

void Transactions::apply(const event::Query& query, Sequence sequence) {
  if (query.fate == event::Fate::pending) {
    Session& session = sessions_[session_of(query)];
    session.is_open = true;
    if (query.engine != event::Engine::redis && query.error.empty()) session.follow(query, sequence);
  } else if (const auto found = sessions_.find(session_of(query)); found != sessions_.end() && found->second.is_open) {
    found->second.end(query.fate, sequence);
    found->second.is_open = false;
  }
}

event::Fate Transactions::fate_of(const SessionKey& key, Sequence sequence) const {
  const Session& session = sessions_.at(key);
  const auto holds_it = [&](const auto& stretch) { return stretch.first < sequence && sequence < stretch.second; };
  if (std::ranges::any_of(session.undone, holds_it)) return event::Fate::rolled_back;
  const auto ending = session.endings.lower_bound(sequence);
  return ending == session.endings.end() ? event::Fate::pending : ending->second;
}

/// Some statements settle others and yet leave a transaction open, as ROLLBACK TO and COMMIT AND CHAIN do.
void Transactions::Session::follow(const event::Query& query, Sequence sequence) {
  constexpr size_t longest_control = 1024;
  std::vector<lineage::Token> tokens =
      lineage::tokenize(std::string_view(query.text).substr(0, longest_control), {query.engine});
  std::erase_if(tokens, [](const lineage::Token& token) { return token.is(";"); });
  if (tokens.empty()) return;
  const lineage::Token& verb = tokens.front();
  const std::string name = lower_case(tokens.back().text);
  if (verb.is("savepoint")) {
    savepoints.emplace_back(name, sequence);
  } else if (verb.is_any({"commit", "end"})) {
    end(event::Fate::committed, sequence);
  } else if (verb.is_any({"rollback", "abort"}) && !lineage::Phrase(tokens).has({"to"})) {
    end(event::Fate::rolled_back, sequence);
  } else if (verb.is_any({"rollback", "release"})) {
    const auto is_named = [&](const auto& savepoint) { return savepoint.first == name; };
    const auto named = std::find_if(savepoints.rbegin(), savepoints.rend(), is_named);
    if (named == savepoints.rend()) return;
    if (verb.is("rollback")) undone.emplace_back(named->second, sequence);
    savepoints.erase(verb.is("rollback") ? named.base() : std::prev(named.base()), savepoints.end());
  }
}

void Transactions::Session::end(event::Fate fate, Sequence sequence) {
  endings.emplace(sequence, fate);
  savepoints.clear();
}

}  // namespace backtrail::reporting
