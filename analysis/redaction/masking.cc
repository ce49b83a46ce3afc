#include "analysis/redaction/masking.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "analysis/content/views.h"
#include "analysis/redaction/rewriting.h"
#include "analysis/rules/expression.h"
#include "base/text.h"

namespace backtrail::redaction {
namespace {

using namespace std::string_view_literals;
using Layers = std::vector<std::string_view>;

bool has_any_layer(const View& view, std::initializer_list<std::string_view> names) {
  return std::ranges::find_first_of(view.layers, names) != view.layers.end();
}

/// What the views of one text show.
struct Inspection {
  Inspection(SecretSet& secrets, std::string_view bytes, PlainWords plain_words) {
    const bool is_whole = for_each_view(bytes, Side::downstream, [&](const View& view) {
      note_closed_formats(view.bytes);
      if (const std::vector<Occurrence> found = secrets.find(view.bytes, plain_words); !found.empty())
        take(view, found);
    });
    if (!is_whole) obstacle = "it unpacks to more than can be searched";
  }

  void note_closed_formats(std::string_view bytes) {
    if (bytes.find("PACK\0\0\0\2"sv) != std::string_view::npos) obstacle = "it holds a git pack, which is not searched";
    if (bytes.find("7z\xbc\xaf\x27\x1c\0"sv) != std::string_view::npos) {
      obstacle = "it holds a 7z archive, which is not searched";
    }
  }

  void take(const View& view, const std::vector<Occurrence>& found) {
    ways.insert(view.layers);
    // A checksum would tell of what was masked, as would a dump's column of text. And beside an encoded part may lie
    // others that are too short to find.
    const bool is_packed = has_any_layer(view, {"gzip", "zlib", "zip", "zstd", "xz", "bzip2", "dump"});
    const bool is_in_pieces =
        has_any_layer(view, {"base64", "hex"}) && !std::ranges::all_of(found, &Occurrence::is_whole);
    if (obstacle.empty() && (is_packed || is_in_pieces)) obstacle = held_as(view.layers);
  }

  static std::string held_as(const Layers& layers) {
    if (layers.empty()) return "it holds a secret that cannot be masked";
    return fmt::format("it holds a secret, as {}", fmt::join(layers, " of "));
  }

  std::set<Layers> ways;  ///< To the views that show a secret.
  std::string obstacle;
};

/// Masks `text`, which `layers` lead to, and every view below it that shows a secret. Where two readings of the same
/// bytes meet, the plainer one comes last, and decides.
void mask_views(SecretSet& secrets, PlainWords plain_words, const std::set<Layers>& ways, const Layers& layers,
                std::string_view text, std::string& out) {
  std::set<std::string_view> next_layers;
  for (const Layers& way : ways) {
    if (way.size() > layers.size() && std::equal(layers.begin(), layers.end(), way.begin()))
      next_layers.insert(way[layers.size()]);
  }
  for (const std::string_view next : next_layers) {
    Layers below = layers;
    below.push_back(next);
    rewrite(next, text, out, [&](std::string_view decoded, std::string& copy) {
      mask_views(secrets, plain_words, ways, below, decoded, copy);
    });
  }
  for (const Occurrence& found : secrets.find(text, plain_words)) {
    out.replace(found.place.begin, found.place.size(), found.mask);
  }
}

/// Each name on its own, so that it is masked alike in every path and listing that has it.
Outcome mask_names(SecretSet& secrets, std::string& text, char separator) {
  Outcome all;
  const std::string names = text;
  for (const std::string_view name : split(names, separator)) {
    std::string masked(name);
    const Outcome outcome = mask(secrets, masked, PlainWords::ignored);
    if (outcome.is_clean()) continue;
    all.is_masked = true;
    text.replace(name.data() - names.data(), name.size(),
                 outcome.obstacle.empty() ? masked : secrets.placeholder(name));
  }
  return all;
}

/// What is left of a text that cannot be masked.
std::string remains_of(SecretSet& secrets, TextKind kind, std::string_view text) {
  static const rules::Expression name = rules::Expression::regex(R"(\A(\w+=))");
  static const rules::Expression origin = rules::Expression::regex(R"(\A(\w+://[^/]*/).)");
  static const rules::Expression domain = rules::Expression::regex(R"((\.[^.]+\.[^.]+)\z)");
  const auto kept = [&](const rules::Expression& part) {
    const std::vector<std::string_view> found = part.find_all(text);
    std::string bytes(found.empty() ? "" : found.front());
    return mask(secrets, bytes).obstacle.empty() ? bytes : "";
  };
  std::string remains(withheld_text);
  if (kind == TextKind::variable) remains.insert(0, kept(name));
  if (kind == TextKind::url) remains.insert(0, kept(origin));
  if (kind == TextKind::host) remains += kept(domain);
  return remains;
}

}  // namespace

Outcome mask(SecretSet& secrets, std::string& bytes, PlainWords plain_words) {
  const Inspection before(secrets, bytes, plain_words);
  if (before.ways.empty() || !before.obstacle.empty()) return {.obstacle = before.obstacle};
  // Its frames have checksums, and SQLite would silently drop those from the first masked one on.
  if (is_sqlite_log(bytes)) return {.obstacle = "it is SQLite's log, and holds a secret"};
  mask_views(secrets, plain_words, before.ways, {}, std::string(bytes), bytes);
  const Inspection after(secrets, bytes, plain_words);
  if (!after.ways.empty()) return {.obstacle = Inspection::held_as(*after.ways.begin())};
  return {.is_masked = true, .obstacle = after.obstacle};
}

Outcome mask_traffic(SecretSet& secrets, std::string& bytes) {
  static const rules::Expression closed =
      rules::Expression::regex(R"(^(content-encoding: *(br|deflate)|sec-websocket-(key|extensions):))");
  static const rules::Expression packed = rules::Expression::regex(R"(^content-encoding: *(x-)?(gzip|zstd))");
  static const rules::Expression chunked = rules::Expression::regex("^transfer-encoding:.*chunked");
  if (closed.matches(bytes) || (packed.matches(bytes) && chunked.matches(bytes))) {
    return {.obstacle = "it is compressed or framed in a way that is not searched"};
  }
  return mask(secrets, bytes);
}

Outcome mask_or_withhold(SecretSet& secrets, TextKind kind, std::string& text) {
  if (kind == TextKind::path) return mask_names(secrets, text, '/');
  if (kind == TextKind::listing) return mask_names(secrets, text, '\0');
  const std::string original = text;
  Outcome outcome = mask(secrets, text);
  if (!outcome.obstacle.empty()) text = remains_of(secrets, kind, original);
  return outcome;
}

}  // namespace backtrail::redaction
