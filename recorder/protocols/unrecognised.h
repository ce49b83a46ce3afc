// Streams that no decoder has claimed.
#pragma once

#include "recorder/protocols/protocols.h"

namespace backtrail::recorder {

/// Keeps the bytes as they are. A database takes openings that no ordinary client makes, so if the stream turns out to
/// be with one, it logs a gap, and its protocol is from then on that database's.
std::unique_ptr<StreamDecoder> make_unrecognised_decoder(Report& report);

}  // namespace backtrail::recorder
