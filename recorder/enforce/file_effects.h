// What a system call would do to files, if nothing changed between now and the kernel's turn.
#pragma once

#include <span>

#include "recorder/calls/recording.h"
#include "recorder/calls/table.h"

namespace backtrail::recorder {

struct FileEffects {
  std::vector<policy::attempt::File> attempts;  ///< The gravest first.
  /// If not 0, the call's meaning is not known, so it must fail with this errno and not run.
  int error = 0;
  /// The path at which nothing was found, as far as its text tells.
  std::string missing;
  /// Whose stillness all this rests on.
  Company company = Company::kin;
};

/// Calls that change a file in a way that a recording does not follow. Their handlers only say what kind they are.
std::span<const Trap> unrecorded_file_calls();

enum class FileUse { none, reads, runs, changes };
/// The most that the call can do, to judge by its registers alone.
FileUse file_use_of(const Trap& trap, const Call& call);

FileEffects file_effects_of(Books& books, const Trap& trap, const Call& call, bool is_contained);

/// Devices that hold nothing and that programs expect, which no rule applies to.
std::span<const std::string_view> harmless_devices();

}  // namespace backtrail::recorder
