// Turning what a survey found into what it wants.
#pragma once

#include "recorder/undo/survey.h"

namespace backtrail::undo {

/// What was moved is moved back, and what was edited in place is rewritten in place, so other names, open descriptors
/// and unrecorded contents survive. Wherever it is cut short, a resumed survey recognises what it left. It goes on
/// after an error, and returns the message of each.
std::vector<std::string> put_back(Workspace& workspace, const Survey& survey, Contents& contents);

}  // namespace backtrail::undo
