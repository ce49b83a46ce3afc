// Every text that an event holds within itself.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "store/event.h"

namespace backtrail::redaction {

enum class TextKind {
  prose,
  variable,  ///< NAME=VALUE.
  path,
  listing,  ///< Names, each ended by a zero byte.
  host,
  url,
};

/// May change `text`. `what` is a word for it, such as "command".
using TextSink = std::function<void(TextKind kind, std::string_view what, std::string& text)>;

/// Leaves out the ids of runs, the run's own keys and the words that only backtrail chooses.
void for_each_text(EventBody& body, const TextSink& sink);

}  // namespace backtrail::redaction
