// The texts that events hold as contents. One may lie in many, and a secret can lie across two of those.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "store/exchange.h"
#include "store/store.h"

namespace backtrail::redaction {

/// One stream of an action, one connection, one message, or a monitor's prompt or reply.
class PiecedText {
 public:
  /// Only a connection has anything on the second.
  static constexpr std::array sides{PieceKind::client, PieceKind::server};

  /// They point into `events`.
  static std::vector<PiecedText> all_in(std::vector<Event>& events);

  ActionIndex action() const { return action_; }
  bool is_traffic() const { return is_traffic_; }
  /// A word for it, such as "output".
  std::string_view what() const { return what_; }

  /// False if it is too large to search. It then has one byte on each side, to be replaced.
  bool read(Store& store);
  std::string joined(PieceKind side) const;
  /// Bytes of the same size are cut at the same places. Any others become the side's first piece.
  void replace(PieceKind side, std::string_view bytes);
  /// Has the events name what `put` makes of the pieces.
  void write(const std::function<Content(std::string_view)>& put) const;

 private:
  ActionIndex action_ = 0;
  bool is_traffic_ = false;
  std::string_view what_;
  std::vector<Content*> contents_;
  std::vector<std::vector<Piece>> pieces_;  ///< By content.
};

}  // namespace backtrail::redaction
