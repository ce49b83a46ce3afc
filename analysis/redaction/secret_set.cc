#include "analysis/redaction/secret_set.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <utility>

#include "analysis/content/decodings.h"
#include "analysis/rules/expression.h"
#include "base/text.h"
#include "store/bundle/redaction.h"
#include "store/fingerprint.h"

namespace backtrail::redaction {
namespace {

constexpr size_t shortest_distinct = 6;

bool is_word_part(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }

uint32_t ending_at(std::string_view text, size_t end) {
  uint32_t ending = 0;
  static_assert(sizeof ending == shortest_secret);
  std::memcpy(&ending, text.data() + end - sizeof ending, sizeof ending);
  return ending;
}

size_t slot_of_ending(uint32_t ending) { return (ending * 0x9e3779b1U) >> 12; }

/// A word may follow an option, as in -psunshine.
bool stands_alone(std::string_view text, Span place) {
  const bool follows_an_option = place.begin >= 2 && text[place.begin - 2] == '-';
  return (place.begin == 0 || !is_word_part(text[place.begin - 1]) || follows_an_option) &&
         (place.end == text.size() || !is_word_part(text[place.end]));
}

/// Whether a part says something of the secret, and is not the prefix or the address that many others share.
bool is_telling(std::string_view secret, bool is_raw, Span part) {
  constexpr size_t long_text = 16;
  constexpr size_t long_bytes = 32;
  if (is_raw) return part.size() >= long_bytes && bits_of(part.of(secret)) >= 2 * long_bytes;
  if (distinction_of(secret, part).has_token) return true;
  if (part.size() < long_text || secret.find("://") != std::string_view::npos) return false;
  return 2 * part.size() >= secret.size() || secret.find(' ') == std::string_view::npos;
}

}  // namespace

bool is_plain_word(std::string_view secret) {
  static const rules::Expression word = rules::Expression::regex(R"(\A([a-z]{1,15}|\d{1,11})\z)");
  return secret.size() < shortest_distinct || (word.matches(secret) && tokens_in(secret).empty());
}

bool is_raw_bytes(std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(utf8_length(bytes))) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    if (utf8_length(bytes) == 0 || (byte < ' ' && std::isspace(byte) == 0)) return true;
  }
  return false;
}

Digest SecretSet::blinded(std::string_view bytes) const {
  return Hasher().update(salt_.raw()).update(sha256(bytes).raw()).finish();
}

/// Digits and letters alternate. So it looks as random as a key does, and tracing follows it as one.
std::string SecretSet::placeholder(std::string_view secret) const {
  constexpr size_t least_random = 4;
  std::string text = "R";
  if (secret.size() >= 2 * least_random) text = "RED-";
  if (secret.size() >= placeholder_prefix.size() + least_random) text = placeholder_prefix;
  for (Digest block = blinded(secret); text.size() < secret.size();) {
    block = blinded(block.raw());
    for (size_t at = 0; at < block.bytes.size(); at += 2) {
      text += static_cast<char>('0' + (block.bytes[at] % 10));
      text += static_cast<char>('a' + (block.bytes[at + 1] % 26));
    }
  }
  text.resize(secret.size());
  return text;
}

void SecretSet::add(std::string_view secret) {
  if (secret.size() < shortest_secret || secret.starts_with(placeholder_prefix)) return;
  Needle& needle = needles_[std::string(secret)];
  if (needle.is_secret) return;
  needle = {.mask = placeholder(secret),
            .is_secret = true,
            .is_plain = is_plain_word(secret),
            .is_raw = is_raw_bytes(secret)};
  add_hashes_of(secret);
  add_hashes_of(std::string(secret) + '\n');
  if (needle.is_plain || needle.is_raw) return;
  add_decoded(secret);
  add_joined(secret);
}

void SecretSet::add_form(std::string_view form, std::string mask) {
  if (form.size() >= shortest_secret) needles_.try_emplace(std::string(form), Needle{std::move(mask)});
}

/// As a Basic credential, a Kubernetes secret and each line of a private key are.
void SecretSet::add_decoded(std::string_view secret) {
  static const rules::Expression base64 = rules::Expression::regex(R"(\A[a-z0-9+/]{8,}={0,2}\z)");
  constexpr size_t shortest_raw = 12;
  if (secret.size() % 4 != 0 || !base64.matches(secret)) return;
  const std::string bytes = from_base64(secret).substr(0, std::min(secret.find('='), secret.size()) * 3 / 4);
  if (is_raw_bytes(bytes)) {
    if (bytes.size() >= shortest_raw && bits_of(bytes) >= 2 * shortest_raw) add_form(bytes, placeholder(bytes));
    return;
  }
  const std::string_view text = without_blanks(bytes);
  add(text.substr(text.find(':') + 1));  // After the user's name, if there is one.
}

/// This is what is left of it in UTF-16, in quotes of any language, or with something between its parts.
void SecretSet::add_joined(std::string_view secret) {
  const std::string whole = placeholder(secret);
  std::string mask;
  for (size_t at = 0; at < secret.size(); ++at) {
    if (is_word_part(secret[at])) mask += whole[at];
  }
  if (mask.size() >= PassageIndex::shortest_passage) add_form(without_separators(secret), std::move(mask));
}

void SecretSet::add_in_context(std::string_view context, std::string_view secret) {
  if (secret.empty() || secret.starts_with(placeholder_prefix)) return;
  add_form(std::string(context).append(secret), placeholder(secret));
}

void SecretSet::add_hashes_of(std::string_view bytes) {
  for (const EVP_MD* kind : {EVP_md5(), EVP_sha1(), EVP_sha256()}) {
    std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
    unsigned size = 0;
    // It fails where the host's policy forbids that kind, to the run's programs too.
    if (EVP_Digest(bytes.data(), bytes.size(), hash.data(), &size, kind, nullptr) != 1) continue;
    const std::string hex = to_hex({reinterpret_cast<const char*>(hash.data()), size});
    add_form(hex, placeholder(hex));
  }
}

void SecretSet::add_fingerprints(std::string_view key) {
  const Digest new_key = blinded(key);
  for (const auto& [secret, needle] : needles_) {
    if (!needle.is_secret) continue;
    add_form(credential_fingerprint(key, secret), credential_fingerprint(new_key.raw(), needle.mask));
  }
}

void SecretSet::seal() {
  may_end_.resize(ending_slots);
  for (const Entry& entry : needles_) {
    const auto& [bytes, needle] = entry;
    const uint32_t ending = ending_at(bytes, bytes.size());
    by_ending_.emplace(ending, &entry);
    may_end_[slot_of_ending(ending)] = true;
    if (!needle.is_secret || needle.is_plain) continue;
    parts_.add(bytes);
    indexed_.push_back(&entry);
  }
  parts_.seal();
}

std::vector<Occurrence> SecretSet::find_wholes(std::string_view text, PlainWords plain_words) const {
  // In a database's file or on its wire, one value follows another with nothing between.
  const bool has_words = text.find('\0') == std::string_view::npos;
  std::vector<Occurrence> found;
  for (size_t end = shortest_secret; end <= text.size(); ++end) {
    const uint32_t ending = ending_at(text, end);
    if (!may_end_[slot_of_ending(ending)]) continue;
    for (auto [entry, last] = by_ending_.equal_range(ending); entry != last; ++entry) {
      const auto& [bytes, needle] = *entry->second;
      if (!text.substr(0, end).ends_with(bytes) || (needle.is_plain && plain_words == PlainWords::ignored)) continue;
      const Span place{end - needle.mask.size(), end};
      const bool must_stand_alone = needle.is_plain && (has_words || bytes.size() < shortest_distinct);
      if (!must_stand_alone || stands_alone(text, place)) found.push_back({place, needle.mask, true});
    }
  }
  return found;
}

/// Adds those that lie within no whole secret.
void SecretSet::find_parts(std::string_view text, std::vector<Occurrence>& found) {
  std::ranges::sort(found, {}, [](const Occurrence& whole) { return whole.place.begin; });
  std::vector<Span> reach;  // By the beginning of each whole, the furthest end so far.
  reach.reserve(found.size());
  for (const Occurrence& whole : found) {
    reach.push_back({whole.place.begin, std::max(whole.place.end, reach.empty() ? 0 : reach.back().end)});
  }
  parts_.find(text, [&](const PassageIndex::Overlap& overlap) {
    const auto later = std::ranges::upper_bound(reach, overlap.scanned.begin, {}, &Span::begin);
    if (later != reach.begin() && std::prev(later)->contains(overlap.scanned)) return;
    const auto& [secret, needle] = *indexed_[overlap.document];
    if (is_telling(secret, needle.is_raw, overlap.indexed))
      found.push_back({overlap.scanned, overlap.indexed.of(needle.mask)});
  });
}

std::vector<Occurrence> SecretSet::find(std::string_view text, PlainWords plain_words) {
  if (needles_.empty()) return {};
  if (!std::exchange(is_sealed_, true)) seal();
  std::vector<Occurrence> found = find_wholes(text, plain_words);
  find_parts(text, found);
  std::ranges::sort(found, {},
                    [](const Occurrence& each) { return std::pair(SIZE_MAX - each.place.size(), each.mask); });
  return found;
}

}  // namespace backtrail::redaction
