#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/files.h"
#include "recorder/import/format.h"
#include "store/file_state.h"

namespace backtrail::transcripts {
namespace {

/// In the order that they are tried. The last is what several others look like at first.
const auto& known_formats() {
  static const std::array formats{inspect_format(),        atif_format(),        otel_format(),
                                  mini_swe_agent_format(), swe_agent_format(),   openhands_format(),
                                  codex_format(),          claude_code_format(), messages_format()};
  return formats;
}

/// Null if it is none.
const TranscriptFormat* detect_format(const Input& input, JsonFile& json) {
  if (input.is_zip) {
    const bool is_log = input.members.contains("header.json") || input.members.contains("_journal/start.json");
    return is_log ? &known_formats().front() : nullptr;
  }
  const TranscriptFormat* detected = nullptr;
  size_t records_left = 1000;
  json.each_record_while([&](const JsonRegion& record) {
    const auto* found = std::ranges::find_if(known_formats(), [&](auto& format) { return format.recognises(record); });
    if (found == known_formats().end()) return --records_left > 0;
    detected = found;
    records_left = std::min<size_t>(records_left, 20);
    return detected == &known_formats().back() && --records_left > 0;
  });
  return detected;
}

event::Gap damage_gap() {
  return {.kind = "damaged-transcript", .detail = "part of the transcript is cut off or could not be read"};
}

}  // namespace

Reading::Reading(const ImportSource& source, ImportReport& report, const ImportProgress& progress)
    : path_(source.path),
      report_(report),
      input_(read_inputs(source.files)),
      json_(input_.bytes, [this, progress](uint64_t done) { progress(done, input_.bytes.size()); }) {}

void Reading::read_runs(const Sink& sink) {
  const auto naming_the_file = [&](const auto& step) {
    try {
      return step();
    } catch (const Error& error) {
      throw Error(fmt::format("cannot import {}: {}", path_, error.what()), error.hint());
    }
  };
  const TranscriptFormat* format = naming_the_file([&] { return detect_format(input_, json_); });
  if (format == nullptr) refuse_unknown();
  json_.forget_damage();
  format_ = format->name;
  report_.format = format_;
  sink_ = sink;
  naming_the_file([&] { format->read(*this); });
  report_damage(path_, json_, input_);
  if (runs_ == 0) {
    throw NoTranscript(fmt::format("{} is in the format of {}, but holds no whole run", path_, format_),
                       "check that the agent finished writing it");
  }
}

void Reading::refuse_unknown() {
  if (!input_.problem.empty()) {
    throw Error(fmt::format("{} cannot be unpacked: {}", path_, input_.problem), "check that it was copied whole");
  }
  if (input_.is_zip)
    throw NoTranscript(path_ + " is a zip archive, but no Inspect log", "unpack it, and import the folder");
  bool has_records = false;
  json_.each_document([&](const JsonRegion&) { has_records = true; });
  if (!has_records && json_.damage().empty()) {
    throw NoTranscript(path_ + " is empty", "check that the agent finished writing it");
  }
  if (has_records && !json_.damage().empty()) {
    const auto& [offset, problem] = *json_.damage().begin();
    throw NoTranscript(
        fmt::format("{} is damaged or no transcript: line {}: {}", path_, json_.line_of(offset), problem),
        "check that it was copied whole");
  }
  std::string names;
  for (const TranscriptFormat& format : known_formats()) (names += names.empty() ? "" : ", ") += format.name;
  throw NoTranscript(path_ + " is not a transcript in a known format", "backtrail imports: " + names);
}

void Reading::report_damage(const std::string& path, JsonFile& json, const Input& input) {
  if (!input.problem.empty()) {
    report_.warnings.push_back(fmt::format("{}: only part of it could be unpacked: {}", path, input.problem));
  }
  constexpr size_t most_named = 5;
  size_t named = 0;
  for (const auto& [offset, problem] : json.damage()) {
    if (named++ == most_named) {
      report_.warnings.push_back(
          fmt::format("{}: at least {} more places are damaged", path, json.damage().size() - most_named));
      break;
    }
    const std::string place = input.is_zip ? "" : fmt::format(", line {}", json.line_of(offset));
    report_.warnings.push_back(fmt::format("{}{}: {}", path, place, problem));
  }
}

Transcript Reading::begin_run() {
  std::shared_ptr<Spool> spool = spool_.lock();
  if (!spool) spool_ = spool = std::make_shared<Spool>();
  losses_before_run_ = json_.losses();
  Transcript run(std::move(spool), allowance_);
  run.format = format_;
  return run;
}

void Reading::end_run(Transcript& run) {
  const bool is_damaged = json_.losses() > losses_before_run_;
  if (is_damaged && run.size() == 0) return;
  if (is_damaged) run.gaps = {damage_gap()};
  // What a file says once of all its runs is kept for each.
  spend(run.name.size() + run.directory.size());
  for (const auto& [key, value] : run.labels) spend(key.size() + value.size());
  ++runs_;
  sink_(run);
}

void Reading::end_scattered_run(Transcript& run) {
  losses_before_run_ = 0;
  end_run(run);
}

void Reading::skip(std::string_view what) {
  // The kinds come from the file, which could have any number of them.
  constexpr size_t most_kinds = 100;
  const std::string kind(what.substr(0, 80));
  ++report_.skipped[report_.skipped.size() < most_kinds || report_.skipped.contains(kind) ? kind : "other"];
}

void Reading::take_in(const std::string& path, Transcript& run, const JsonRegion::Visitor& visit_record) {
  // The transcript chose the name, and a link there could lead to a device or a FIFO that never ends.
  const std::optional<FileState> file = stat_file(AT_FDCWD, path, true);
  if (!file || file->kind != FileKind::regular || !report_.taken_in.insert(real_path(path)).second) return;
  Input input = read_input(path);
  allowance_.earn(input.packed_size);
  JsonFile json(input.bytes);
  json.each_record(visit_record);
  report_damage(path, json, input);
  if (json.losses() > 0) run.gaps = {damage_gap()};
}

}  // namespace backtrail::transcripts
