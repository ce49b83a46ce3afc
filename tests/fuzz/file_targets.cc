// The files that people bring: transcripts, scripts, images, certificates and settings.
#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/monitors/definition.h"
#include "analysis/monitors/prompt.h"
#include "analysis/rules/rule_file.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/certificate/certificate.h"
#include "cli/mcp/raw_json.h"
#include "cli/monitors/csv_file.h"
#include "cli/profile/compose.h"
#include "cli/profile/profile.h"
#include "recorder/image/manifest.h"
#include "recorder/import/format.h"
#include "recorder/import/script.h"
#include "recorder/policy/policy.h"
#include "store/format/compression.h"
#include "store/format/signed_note.h"
#include "tests/fuzz/target.h"
#include "tools/editing/lines.h"

namespace backtrail::fuzz {
namespace {

void check_transcript(std::string_view input) {
  const std::string path = scratch_file("transcript", input);
  ImportReport report;
  transcripts::Reading reading({.path = path, .files = {path}}, report, [](uint64_t, uint64_t) {});
  reading.read_runs([](transcripts::Transcript& run) {
    size_t started = 0;
    size_t ended = 0;
    run.give_events([](std::string_view text) { return Content{.size = text.size()}; },
                    [&](const Event& event) {
                      started += event.as<event::ActionStarted>() != nullptr ? 1 : 0;
                      ended += event.as<event::ActionEnded>() != nullptr ? 1 : 0;
                    });
    expect(started == run.calls() && ended == started, "each call begins and ends once");
  });
}

/// Our two readers of JSON, against each other.
void check_json(std::string_view input) {
  const JsonDocument document(input);
  const std::string_view text = mcp::without_byte_order_mark(input);
  const bool is_sound = !mcp::find_json_fault(text);
  expect(is_sound || !document.problem().empty(), "the proxy takes whatever simdjson does");
  if (!is_sound) return;
  const mcp::RawJson raw(text);
  raw.key();
  const size_t members = raw.members().size();
  expect(!document.root().is_object() || members == document.root().members().size(), "both find the same members");
  expect(!document.root().is_array() || raw.items().size() == document.root().items().size(), "and the same items");
}

void check_script(std::string_view input) {
  expect(!read_script(scratch_file("script", input)).empty(), "a script has a command");
}

/// The first part is both index.json and manifest.json. The others are blobs, and @N stands for the digest of part N.
void check_image_manifest(std::string_view input) {
  const std::string layout = join_path(scratch_folder(), "layout");
  remove_tree(layout);
  make_directories(join_path(layout, "blobs/sha256"));
  Inputs parts = parts_of(input);
  parts.resize(std::min<size_t>(parts.size(), 6));
  for (; parts.size() > 1; parts.pop_back()) {
    const std::string digest = sha256(parts.back()).hex();
    scratch_file("layout/blobs/sha256/" + digest, parts.back());
    for (std::string& part : parts) part = tools::replace_every(part, fmt::format("@{}", parts.size() - 1), digest);
  }
  scratch_file("layout/index.json", parts[0]);
  scratch_file("layout/manifest.json", parts[0]);
  const recorder::Manifest manifest = recorder::read_manifest(open_file(layout, O_RDONLY | O_DIRECTORY).get(), "");
  expect(recorder::is_sha256(manifest.id), "an image's id is safe in a path");
}

/// Anyone can make a key, so each input is signed here. That holds if it is still in canonical form.
void check_certificate(std::string_view input) {
  static const NoteSigner signer(NoteSigner::generate_key());
  const std::string batch = compress(packed_sample_batch());
  const std::string leaf = to_base64(leaf_hash(batch).raw());
  const std::string checkpoint = json_quoted(signer.sign(fmt::format("backtrail/run/r\n1\n{}\n", leaf)));
  std::string text = tools::replace_every(input, "@key", signer.verifier().encode());
  text = tools::replace_every(tools::replace_every(text, "@leaf", leaf), "@batch", to_base64(batch));
  text = tools::replace_every(text, "@checkpoint", checkpoint);
  const std::string note = signer.sign(fmt::format("backtrail-certificate/1\n{}\n", to_base64(sha256(text).raw())));
  const std::string_view signature = without_blanks(std::string_view(note).substr(note.rfind(' ')));
  text.insert(std::min<size_t>(text.size(), 1), fmt::format(R"("signature":"{}",)", signature));
  expect(certificates::check(scratch_file("certificate", text)).run == "r", "it speaks only of the checkpoint's run");
}

void check_csv(std::string_view input) {
  const CsvFile table(scratch_file("table.csv", input), {"run"});
  for (const CsvFile::Row& row : table.rows()) {
    expect(row.cells.size() == table.headings().size(), "a row has a cell for each heading");
    if (const std::optional<size_t> column = table.column({"score"})) table.number(row, *column);
  }
}

std::optional<std::string> look_up_port(std::string_view name) {
  return name == "PORT" ? std::optional<std::string>("5432") : std::nullopt;
}

void check_dotenv(std::string_view input) { profile::read_dotenv(input, look_up_port); }

void check_compose(std::string_view input) { profile::read_compose(std::string(input), look_up_port); }

/// Profiles and monitors name files that are then opened, and those must be the scratch folder's.
bool may_name_a_host_file(std::string_view input) {
  return std::ranges::any_of(std::array{"\"/", "'/", " /", "\t/", "\n/", "..", "~", "\\"},
                             [&](const char* mark) { return input.find(mark) != std::string_view::npos; });
}

void check_profile(std::string_view input) {
  if (may_name_a_host_file(input)) return;
  profile::parse(input, {"profile.toml", scratch_folder(), join_path(scratch_folder(), "workspace")});
}

void check_monitor(std::string_view input) {
  if (!may_name_a_host_file(input)) monitors::load_monitor(scratch_file("monitor.toml", input));
}

void check_monitor_reply(std::string_view input) {
  const std::optional<monitors::TaggedScore> found = monitors::find_score(input, "score");
  expect(!found || std::isfinite(found->score), "a score is a finite number");
}

void check_policy(std::string_view input) { policy::parse_policy(input, {"policy.toml", "/work", "/home/user"}); }

void check_rules(std::string_view input) { rules::load_rules(input, "rules.toml"); }

}  // namespace

Targets file_targets() {
  using enum Refusal;
  return {
      {"transcript", by_error, check_transcript},
      {"json", never, check_json},
      {"script", by_error, check_script},
      {"image-manifest", by_error, check_image_manifest, nullptr, 4},
      {"certificate", by_error, check_certificate, nullptr, 4},
      {"csv", by_error, check_csv},
      {"dotenv", never, check_dotenv},
      {"compose", by_error, check_compose},
      {"profile", by_error, check_profile},
      {"monitor", by_error, check_monitor},
      {"monitor-reply", never, check_monitor_reply},
      {"policy", by_error, check_policy},
      {"rules", by_error, check_rules, nullptr, 4},
  };
}

}  // namespace backtrail::fuzz
