// The secrets that are to be masked, their placeholders, and where in a text they are.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "analysis/content/distinction.h"
#include "analysis/content/passage_index.h"
#include "base/digest.h"

namespace backtrail::redaction {

/// Anything shorter would be found everywhere, and is masked only where it follows its name.
constexpr size_t shortest_secret = 4;

/// Whether a text could well hold it by chance, as it could "postgres" or "2024".
bool is_plain_word(std::string_view secret);
/// Whether it is not text.
bool is_raw_bytes(std::string_view bytes);

/// Where a secret, or a telling part of one, is.
struct Occurrence {
  Span place;
  std::string_view mask;  ///< The same part of the secret's placeholder.
  bool is_whole = false;
};

enum class PlainWords { found, ignored };

/// All is added before anything is found.
class SecretSet {
 public:
  /// Whoever lacks `salt` can work nothing out from a placeholder or a blinded hash, nor test a guess against one.
  explicit SecretSet(std::string_view salt) : salt_(sha256(salt)) {}

  /// Wherever it appears. Also adds its hashes, what it holds if it is base64, and its letters and digits alone.
  void add(std::string_view secret);
  /// Only where it follows `context`, which stays as it is.
  void add_in_context(std::string_view context, std::string_view secret);
  /// As md5sum, sha1sum and sha256sum print them.
  void add_hashes_of(std::string_view bytes);
  /// Has the fingerprints of the secrets so far become those of their placeholders, under the key's blinded form.
  void add_fingerprints(std::string_view key);

  /// As long as the secret, so that sizes, offsets, archives and protocols stay whole.
  std::string placeholder(std::string_view secret) const;
  Digest blinded(std::string_view bytes) const;

  /// The longest come first, so that masking in this order leaves a secret within another its own placeholder.
  std::vector<Occurrence> find(std::string_view text, PlainWords plain_words = PlainWords::found);

 private:
  struct Needle {
    std::string mask;        ///< For its end: what comes before is only context.
    bool is_secret = false;  ///< Whether it is one itself, and not a form of one.
    bool is_plain = false;
    bool is_raw = false;
  };
  using Needles = std::map<std::string, Needle, std::less<>>;
  using Entry = Needles::value_type;

  static constexpr size_t ending_slots = size_t{1} << 20;

  void add_form(std::string_view form, std::string mask);
  void add_decoded(std::string_view secret);
  void add_joined(std::string_view secret);
  void seal();
  std::vector<Occurrence> find_wholes(std::string_view text, PlainWords plain_words) const;
  void find_parts(std::string_view text, std::vector<Occurrence>& found);

  Digest salt_;
  Needles needles_;
  bool is_sealed_ = false;
  /// By their last four bytes, in which keys differ more than in their first. The index below may pass over a passage
  /// that is common, and a whole secret must never be.
  std::unordered_multimap<uint32_t, const Entry*> by_ending_;
  std::vector<bool> may_end_;  ///< By slot.
  PassageIndex parts_;
  std::vector<const Entry*> indexed_;  ///< By document.
};

}  // namespace backtrail::redaction
