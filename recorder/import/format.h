// What a transcript format must supply, and what it is given. Each has one file in formats/, and one row in the table
// in reading.cc.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "recorder/import/import.h"
#include "recorder/import/input.h"
#include "recorder/import/json_file.h"
#include "recorder/import/transcript.h"

namespace backtrail::transcripts {

/// The reading of one file.
class Reading {
 public:
  using Sink = std::function<void(Transcript&)>;

  /// Notes in `report` what was skipped and what is damaged.
  Reading(const ImportSource& source, ImportReport& report, const ImportProgress& progress);

  /// Finds the format, and gives each run as soon as it has been read. Throws if the file is no transcript.
  void read_runs(const Sink& sink);

  // The rest is for the formats.

  const std::string& path() const { return path_; }
  const Input& input() const { return input_; }
  JsonFile& json() { return json_; }

  /// Counts memory that a format holds beside its runs, where the file's bytes do not bound it.
  void spend(uint64_t bytes) { allowance_.spend(bytes); }

  Transcript begin_run();
  /// Damage that was met since the latest `begin_run` becomes a gap in the run.
  void end_run(Transcript& run);
  /// For a run whose parts may lie anywhere in the file, so that any damage is a gap in it.
  void end_scattered_run(Transcript& run);
  /// Counts something that has no place in a run.
  void skip(std::string_view what);
  /// Reads another file as part of `run`, unless that has been done or there is no such file.
  void take_in(const std::string& path, Transcript& run, const JsonRegion::Visitor& visit_record);

 private:
  void report_damage(const std::string& path, JsonFile& json, const Input& input);
  [[noreturn]] void refuse_unknown();

  std::string path_;
  ImportReport& report_;
  Input input_;
  JsonFile json_;
  Allowance allowance_{input_.packed_size};  ///< For all that its runs hold.
  std::string_view format_;
  Sink sink_;
  std::weak_ptr<Spool> spool_;  ///< Shared by the runs that are open at once.
  size_t losses_before_run_ = 0;
  size_t runs_ = 0;
};

struct TranscriptFormat {
  std::string_view name;
  /// Whether one of a file's first records is a sure sign of the format.
  bool (*recognises)(const JsonRegion& record);
  /// Throws an Error that says how, if the file is too damaged to go on. The caller adds the file's name.
  void (*read)(Reading&);
};

TranscriptFormat atif_format();
TranscriptFormat claude_code_format();
TranscriptFormat codex_format();
TranscriptFormat inspect_format();
TranscriptFormat messages_format();
TranscriptFormat mini_swe_agent_format();
TranscriptFormat openhands_format();
TranscriptFormat otel_format();
TranscriptFormat swe_agent_format();

}  // namespace backtrail::transcripts
