// The values in a stored SQLite file, whether or not any query returned them.
#pragma once

#include <functional>
#include <string_view>

#include "store/sqlite_rows.h"

namespace backtrail::redaction {

using ColumnChoice = std::function<bool(std::string_view table, std::string_view column)>;
using ColumnValueSink = std::function<void(std::string_view column, std::string_view value)>;

/// Gives `sink` each value of the chosen columns. What is damaged is passed over.
void read_chosen_columns(Store& store, const SqliteFiles& files, const ColumnChoice& is_chosen,
                         const ColumnValueSink& sink);

}  // namespace backtrail::redaction
