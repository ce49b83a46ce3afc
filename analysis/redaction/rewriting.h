// Changing the bytes that an encoded text stands for, and leaving its length and layout as they are.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace backtrail::redaction {

/// Changes `copy`, which begins equal to `decoded`, and keeps its size.
using Edit = std::function<void(std::string_view decoded, std::string& copy)>;

/// Offers each reading of `text` under `layer`, a name that View gives, and encodes what `edit` changed into the same
/// places of `out`. It knows base64, hex, url, escapes, split and tar, and does nothing for any other layer.
void rewrite(std::string_view layer, std::string_view text, std::string& out, const Edit& edit);

}  // namespace backtrail::redaction
