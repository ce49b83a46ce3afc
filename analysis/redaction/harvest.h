// Telling which bytes of a text are secrets. docs/sharing.md lists what counts.
#pragma once

#include <string_view>

#include "analysis/redaction/secret_set.h"

namespace backtrail::redaction {

/// Whether a text took effect, as a command does, or was only shown, and so may be a manual's example.
enum class Use { executed, shown };

/// From a command, an output, a message or what passed over a connection, and from what is encoded or packed in it.
void harvest_text(SecretSet& secrets, std::string_view text, Use use);
/// Likewise from any file. Less is taken for a secret there, since most files are code.
void harvest_file(SecretSet& secrets, std::string_view path, std::string_view bytes);
/// From NAME=VALUE.
void harvest_variable(SecretSet& secrets, std::string_view entry);

/// What becomes of settings such as DEBUG=true and DB_HOST=db.
enum class HarmlessSettings { kept, masked };

/// From a file that is there to hold secrets: every value, and every line that is no setting.
void harvest_credentials(SecretSet& secrets, std::string_view bytes, HarmlessSettings harmless);
/// Each line is a secret, and is the value of `name` if that is not empty.
void harvest_values(SecretSet& secrets, std::string_view lines, std::string_view name = {});

}  // namespace backtrail::redaction
