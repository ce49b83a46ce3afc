// Tar archives as streams, for bundles and images. libarchive's types stop here.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "store/event.h"

namespace backtrail {

/// Gives a stream's next piece, which is valid until the next call. An empty piece is the end.
using ByteSource = std::function<std::string_view()>;

/// The rest of `fd`, which must outlive the result.
ByteSource bytes_of_file(int fd);
/// What `source` holds, whether it is plain or compressed with gzip or zstd. Reading throws if it is damaged, or
/// expands as only layers of compression, one inside another, can.
ByteSource decompressed(ByteSource source);
/// The members of a zip archive, one after another, or else what a zstd, xz or bzip2 stream holds. Throws likewise.
ByteSource unpacked_members(ByteSource source);
/// Gives the hasher each piece as it passes.
ByteSource hashed(ByteSource source, Hasher& hasher);
void drain(const ByteSource& source, const ByteSink& sink = {});

struct TarEntry {
  std::string path;       ///< As the archive spells it, and so not to be trusted.
  FileState state;        ///< Its kind, mode, owner, size, modification time and target.
  std::string same_file;  ///< For a hard link, the path of an earlier entry.
};

class ArchiveInput;

/// Reading throws if the archive is damaged or cut short, and passes on what the source throws.
class TarReader {
 public:
  explicit TarReader(ByteSource source);
  ~TarReader();

  std::optional<TarEntry> next();
  /// The bytes of the latest entry, and never more than its size.
  ByteSource content();
  /// Likewise, but throws at a sparse file's first hole. Holes cost an archive nothing, however long they are.
  ByteSource solid_content();

 private:
  std::unique_ptr<ArchiveInput> input_;
};

/// Writes regular files of mode 0600 into one zstd frame with a checksum. The same files give the same bytes.
class CompressedTarWriter {
 public:
  explicit CompressedTarWriter(ByteSink sink);
  ~CompressedTarWriter();

  /// Exactly `size` bytes must then be written.
  void begin(const std::string& path, uint64_t size);
  void write(std::string_view bytes);
  void add(const std::string& path, std::string_view bytes);
  void finish();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace backtrail
