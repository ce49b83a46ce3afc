// Lends the recorder's gates the analysis that they need.
#pragma once

#include <memory>

#include "recorder/gates/analyst.h"

namespace backtrail {

std::unique_ptr<recorder::gates::Analyst> make_analyst();

}  // namespace backtrail
