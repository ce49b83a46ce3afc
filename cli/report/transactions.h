// What became of a statement in the end. Its own event only says where it left its transaction.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "store/event.h"

namespace backtrail::reporting {

class Transactions {
 public:
  using SessionKey = std::pair<event::Engine, ObjectId>;

  static SessionKey session_of(const event::Query& query) { return {query.engine, query.session}; }

  /// Takes every query of the run, in order.
  void apply(const event::Query& query, Sequence sequence);
  /// Of a statement that was logged as pending. It still is if the record ends inside its transaction.
  event::Fate fate_of(const SessionKey& key, Sequence sequence) const;

 private:
  struct Session {
    void follow(const event::Query& query, Sequence sequence);
    void end(event::Fate fate, Sequence sequence);

    bool is_open = false;
    std::vector<std::pair<std::string, Sequence>> savepoints;
    std::vector<std::pair<Sequence, Sequence>> undone;  ///< What lay between a savepoint and a rollback to it.
    std::map<Sequence, event::Fate> endings;
  };

  std::map<SessionKey, Session> sessions_;
};

}  // namespace backtrail::reporting
