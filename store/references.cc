#include "store/references.h"

#include "base/overloaded.h"

namespace backtrail {

std::optional<Content> content_of(const EventBody& body) {
  using Result = std::optional<Content>;
  return std::visit(Overloaded{
                        [](const event::RunStarted& start) { return start.snapshot; },
                        [](const event::StreamData& data) -> Result { return data.content; },
                        [](const event::Said& said) -> Result { return said.text; },
                        [](const event::Shown& shown) -> Result { return shown.input; },
                        [](const event::Judged& judged) { return judged.reply; },
                        [](const event::Listed& listed) -> Result { return listed.names; },
                        [](const event::Exchanged& exchanged) -> Result { return exchanged.pieces; },
                        [](const event::FileFound& found) { return found.state.content; },
                        [](const event::FileChanged& changed) { return changed.state.content; },
                        [](const auto&) { return Result(); },
                    },
                    body);
}

}  // namespace backtrail
