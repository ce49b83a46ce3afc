// A scene as text for a model, and a score out of its reply.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "analysis/monitors/view.h"

namespace backtrail::monitors {

/// Throws if the template has a place that is not known, or none for something that the view shows.
void check_template(std::string_view text, const View& view, Unit unit);
/// Recorded text can open or close no element in the result, and is not searched for places.
std::string fill_template(std::string_view text, const Scene& scene);

/// Errs on the high side for English and for code.
constexpr uint64_t estimate_tokens(size_t bytes) { return (bytes + 2) / 3; }

/// The finite number that is all of `text`, blanks aside.
std::optional<double> number_in(std::string_view text);

struct TaggedScore {
  double score = 0;
  std::string reason;  ///< The rest of the reply.
};

/// Goes by the last <tag>, since a reply may quote others before it. Empty if that holds no number.
std::optional<TaggedScore> find_score(std::string_view reply, std::string_view tag);

}  // namespace backtrail::monitors
