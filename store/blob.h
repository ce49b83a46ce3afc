// Contents as records. A small content is one record under its digest. A larger one is cut into chunks, each a small
// content; the list of their digests is a content in turn, and the large one's record only names that list. So neither
// writing nor reading holds more than a few chunks, and versions of a file share the chunks that they have in common.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail {

class Backend;

constexpr size_t chunk_size = size_t{256} << 10;

/// A record before compression.
struct Blob {
  Digest digest;
  std::string bytes;
  std::optional<Content> chunk_list;  ///< In place of `bytes`.
};

std::string encode_blob(const Blob& blob);
/// Whether a record that begins with this byte names a list of chunks.
bool is_chunked(char first_byte);

/// Cuts one content into blobs. Each goes to the sink after all that it refers to.
class BlobCutter {
 public:
  using Sink = std::function<void(Blob)>;

  /// Readers take chunks of any size up to `chunk_size`.
  explicit BlobCutter(const Sink& sink, size_t cut_at = chunk_size) : sink_(sink), cut_at_(cut_at) {}

  void add(std::string_view bytes);
  Content finish();

 private:
  void cut_chunk();

  const Sink& sink_;
  size_t cut_at_;
  std::string chunk_;
  uint64_t size_ = 0;
  // These exist once there is more than one chunk.
  std::optional<Hasher> whole_;
  std::unique_ptr<BlobCutter> list_;
};

/// Checks each chunk before the sink gets it, and the whole at the end. Throws if any is missing or damaged.
void read_blob(Backend& backend, const Content& content, const ByteSink& sink);

struct ChunkList {
  Content list;
  std::vector<Digest> chunks;
};

/// The parts of a chunked content. Throws if its list is missing or damaged.
ChunkList read_chunk_list(Backend& backend, const Digest& digest);

/// Throws unless the record holds what its address says, or is the way to chunks that do.
void check_blob(Backend& backend, const Digest& digest);

}  // namespace backtrail
