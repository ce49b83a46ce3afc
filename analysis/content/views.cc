#include "analysis/content/views.h"

#include <algorithm>
#include <array>
#include <string>

#include "analysis/content/decodings.h"
#include "analysis/content/unpacking.h"

namespace backtrail {
namespace {

constexpr size_t most_layers = 4;

struct Encoding {
  std::string_view name;
  std::string (*decode)(std::string_view);
  bool is_escaping = false;  ///< Whether most of a text stands for itself, so that decoding makes no noise.
};

constexpr std::array encodings{Encoding{"base64", from_base64},
                               Encoding{"hex", from_hex},
                               Encoding{"dump", from_dump},
                               Encoding{"base32", from_base32},
                               Encoding{"numbers", from_numbers},
                               Encoding{"url", from_percent_escapes, true},
                               Encoding{"escapes", from_backslash_escapes, true}};

bool is_tar(std::string_view bytes) { return bytes.size() > 512 && bytes.substr(257).starts_with("ustar"); }

/// Noise is mostly not text.
bool has_text(std::string_view bytes) {
  constexpr size_t shortest = 16;
  size_t run = 0;
  return std::ranges::any_of(bytes, [&](char c) { return (run = c >= ' ' && c < '\x7f' ? run + 1 : 0) >= shortest; });
}

class Peeler {
 public:
  Peeler(Side side, uint64_t room, const std::function<void(const View&)>& sink)
      : side_(side), room_(room), sink_(sink) {}

  void peel(View view) {
    if (is_tar(view.bytes)) view.layers.emplace_back("tar");  // Its members lie in it as they are.
    sink_(view);
    if (view.layers.size() >= most_layers) return;
    unpack_streams(view.bytes, room_,
                   [&](std::string_view format, std::string_view bytes) { peel(below(view, format, bytes, false)); });
    if (view.may_be_noise && !has_text(view.bytes)) return;
    for (const Encoding& encoding : encodings) {
      // One more pass over nearly the same text for each order of escapings would find next to nothing.
      if (encoding.is_escaping && (view.may_be_noise || has_layer(view, encoding.name) || has_layer(view, "reversed")))
        continue;
      descend(view, encoding.name, encoding.decode(view.bytes), view.may_be_noise || !encoding.is_escaping);
    }
    if (side_ == Side::downstream && !has_layer(view, "reversed") && !is_escaped(view)) rearrange(view);
  }

  bool has_room() const { return room_ > 0; }

 private:
  static View below(const View& view, std::string_view layer, std::string_view bytes, bool may_be_noise) {
    View next{bytes, view.layers, may_be_noise};
    next.layers.push_back(layer);
    return next;
  }

  static bool has_layer(const View& view, std::string_view layer) { return std::ranges::count(view.layers, layer) > 0; }
  static bool is_escaped(const View& view) { return has_layer(view, "url") || has_layer(view, "escapes"); }

  bool spend(size_t size) {
    room_ -= std::min<uint64_t>(room_, size);
    return size > 0 && room_ > 0;
  }

  void descend(const View& view, std::string_view layer, const std::string& bytes, bool may_be_noise) {
    if (spend(bytes.size())) peel(below(view, layer, bytes, may_be_noise));
  }

  void rearrange(const View& view) {
    descend(view, "reversed", {view.bytes.rbegin(), view.bytes.rend()}, view.may_be_noise);
    if (view.may_be_noise) return;
    const std::string joined = without_separators(view.bytes);
    if (spend(joined.size())) sink_(below(view, "split", joined, false));
  }

  Side side_;
  uint64_t room_;
  const std::function<void(const View&)>& sink_;
};

}  // namespace

bool for_each_view(std::string_view bytes, Side side, const std::function<void(const View&)>& sink) {
  Peeler peeler(side, (uint64_t{64} << 20) + (uint64_t{8} * bytes.size()), sink);
  peeler.peel({bytes});
  return peeler.has_room();
}

}  // namespace backtrail
