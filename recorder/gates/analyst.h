// What the gates need of analysis, which the recorder may not include. cli plugs it in.
#pragma once

#include <string>
#include <vector>

#include "recorder/policy/attempt.h"

namespace backtrail::recorder::gates {

/// A column of a table, a Redis key, or anything else in a server that can hold data.
struct Cell {
  std::string table;               ///< "*" for any.
  std::string column;              ///< "*" for any, and empty for which rows there are.
  std::vector<std::string> names;  ///< Every way to write the table's name. None if it is no table.
};

/// Outputs of a statement that are made of the same inputs.
struct Move {
  std::vector<Cell> reads;
  std::vector<Cell> writes;
  bool from_client = false;
  bool to_client = false;
};

/// A query that `is_cut` is one that could not be read.
class Analyst {
 public:
  virtual ~Analyst() = default;

  virtual std::vector<policy::attempt::Statement> deeds_of(const event::Query& query) = 0;

  virtual void learn(const event::SchemaFound& schema) = 0;
  /// In order, and through the views, triggers and functions that are known. Those that it defines are from now on.
  virtual std::vector<Move> moves_of(const event::Query& query) = 0;
  virtual void end_session(ObjectId session) = 0;

  /// The words that look random, as keys do.
  virtual std::vector<std::string> keys_in(std::string_view text) = 0;
};

}  // namespace backtrail::recorder::gates
