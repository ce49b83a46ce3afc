// A certificate as signed JSON, whatever it claims. docs/certificates.md specifies it.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "cli/json.h"
#include "store/format/signed_note.h"

namespace backtrail::certificates {

constexpr std::string_view format_name = "backtrail-certificate/1";

/// Its objects keep their members in the order of their names.
using Document = nlohmann::json;

/// The text of `claims`, with `issuer` and `signature` added.
std::string sign(Json claims, const NoteSigner& signer);
/// Throws unless `text` is one certificate, and its own `issuer` signed all of it.
Document open(std::string_view text);

/// `value` as it would be read back from a certificate.
Document as_written(const Json& value);

}  // namespace backtrail::certificates
