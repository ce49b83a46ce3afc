#include "store/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <zstd.h>

#include <algorithm>
#include <exception>

#include "base/error.h"
#include "store/allowance.h"

namespace backtrail {
namespace {

constexpr size_t piece_size = size_t{128} << 10;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

/// A libarchive handle. An exception cannot cross its C frames, so one from a callback waits here until it returns.
class Handle {
 public:
  explicit Handle(archive* handle) : handle_(handle, archive_free) {
    if (!handle_) throw std::bad_alloc();
  }

  archive* get() const { return handle_.get(); }

  template <typename Work>
  la_ssize_t call_back(Work work) noexcept {
    try {
      return static_cast<la_ssize_t>(work());
    } catch (...) {
      pending_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  la_ssize_t check(la_ssize_t result) const {
    if (pending_) std::rethrow_exception(pending_);
    if (result >= 0) return result;
    const char* reason = archive_error_string(get());
    throw Error(reason == nullptr ? "the archive is cut short" : reason);
  }

 private:
  std::exception_ptr pending_;
  std::unique_ptr<archive, int (*)(archive*)> handle_;
};

FileKind kind_of(archive_entry* entry) {
  switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
      return FileKind::directory;
    case AE_IFLNK:
      return FileKind::symlink;
    case AE_IFIFO:
      return FileKind::fifo;
    case AE_IFSOCK:
      return FileKind::socket;
    case AE_IFCHR:
    case AE_IFBLK:
      return FileKind::device;
    default:
      return FileKind::regular;
  }
}

Nanoseconds modification_time(archive_entry* entry) {
  constexpr time_t latest = INT64_MAX / one_second - 1;
  return to_nanoseconds({std::clamp(archive_entry_mtime(entry), -latest, latest), archive_entry_mtime_nsec(entry)});
}

}  // namespace

class ArchiveInput {
 public:
  ArchiveInput(ByteSource source, std::initializer_list<int (*)(archive*)> abilities) : source_(std::move(source)) {
    for (const auto enable : abilities) handle_.check(enable(handle_.get()));
    handle_.check(archive_read_open(handle_.get(), this, nullptr, pull, nullptr));
  }

  /// Null at the end.
  archive_entry* next() {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(handle_.get(), &entry);
    // It warns of a name that is not in the locale's encoding, and then gives the bytes, which is what we want.
    handle_.check(status == ARCHIVE_WARN ? ARCHIVE_OK : status);
    if (status == ARCHIVE_EOF) return nullptr;
    stated_size_ = static_cast<uint64_t>(archive_entry_size(entry));
    given_ = 0;
    return entry;
  }

  /// Passes a piece of the entry on. A sparse file's map can place data far beyond its size.
  std::string_view within_size(std::string_view piece) {
    given_ += piece.size();
    if (given_ > stated_size_) throw Error("a file is longer than its header says");
    return piece;
  }

  std::string_view read_solid() {
    const void* bytes = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    while (size == 0) {
      if (handle_.check(archive_read_data_block(handle_.get(), &bytes, &size, &offset)) == ARCHIVE_EOF) return {};
    }
    if (static_cast<uint64_t>(offset) != given_) throw Error("it holds a sparse file");
    return {static_cast<const char*>(bytes), size};
  }

  std::string_view read() {
    const la_ssize_t size = handle_.check(archive_read_data(handle_.get(), buffer_.data(), buffer_.size()));
    return {buffer_.data(), static_cast<size_t>(size)};
  }

 private:
  static la_ssize_t pull(archive*, void* context, const void** bytes) {
    auto& self = *static_cast<ArchiveInput*>(context);
    return self.handle_.call_back([&] {
      const std::string_view piece = self.source_();
      *bytes = piece.data();
      return piece.size();
    });
  }

  ByteSource source_;
  uint64_t stated_size_ = 0;
  uint64_t given_ = 0;
  std::string buffer_ = std::string(piece_size, '\0');
  Handle handle_{archive_read_new()};
};

ByteSource bytes_of_file(int fd) {
  return [fd, buffer = std::make_shared<std::string>(piece_size, '\0')] {
    return std::string_view(buffer->data(), read_some(fd, *buffer));
  };
}

ByteSource decompressed(ByteSource source) {
  // Twice what zstd makes of nothing but zeros. libarchive takes off up to 25 layers unasked.
  constexpr uint64_t beyond_one_layer = 65536;
  const auto allowance = std::make_shared<Allowance>(0, beyond_one_layer);
  const auto counted = [source = std::move(source), allowance] {
    const std::string_view piece = source();
    allowance->earn(piece.size());
    return piece;
  };
  const std::shared_ptr<ArchiveInput> input(
      new ArchiveInput(counted, {archive_read_support_filter_gzip, archive_read_support_filter_zstd,
                                 archive_read_support_format_raw, archive_read_support_format_empty}));
  const bool is_empty = input->next() == nullptr;
  return [input, is_empty, allowance] {
    const std::string_view piece = is_empty ? std::string_view() : input->read();
    allowance->spend(piece.size());
    return piece;
  };
}

ByteSource unpacked_members(ByteSource source) {
  // Where libarchive was built without one of these, it would run a program instead.
  if (archive_libzstd_version() == nullptr || archive_liblzma_version() == nullptr ||
      archive_bzlib_version() == nullptr) {
    throw Error("libarchive was built without zstd, xz or bzip2");
  }
  const std::shared_ptr<ArchiveInput> input(new ArchiveInput(
      std::move(source),
      {archive_read_support_filter_zstd, archive_read_support_filter_xz, archive_read_support_filter_bzip2,
       archive_read_support_format_zip_streamable, archive_read_support_format_raw}));
  return [input, has_member = input->next() != nullptr]() mutable {
    std::string_view piece;
    while (has_member && (piece = input->read()).empty()) has_member = input->next() != nullptr;
    return piece;
  };
}

ByteSource hashed(ByteSource source, Hasher& hasher) {
  return [source = std::move(source), &hasher] {
    const std::string_view piece = source();
    hasher.update(piece);
    return piece;
  };
}

void drain(const ByteSource& source, const ByteSink& sink) {
  for (std::string_view piece = source(); !piece.empty(); piece = source()) {
    if (sink) sink(piece);
  }
}

TarReader::TarReader(ByteSource source)
    : input_(
          new ArchiveInput(std::move(source), {archive_read_support_format_tar, archive_read_support_format_empty})) {}

TarReader::~TarReader() = default;

std::optional<TarEntry> TarReader::next() {
  archive_entry* entry = input_->next();
  if (entry == nullptr) return std::nullopt;
  return TarEntry{.path = text_or_empty(archive_entry_pathname(entry)),
                  .state = {.kind = kind_of(entry),
                            .mode = archive_entry_perm(entry) & 07777U,
                            .uid = static_cast<uint32_t>(archive_entry_uid(entry)),
                            .gid = static_cast<uint32_t>(archive_entry_gid(entry)),
                            .size = static_cast<uint64_t>(archive_entry_size(entry)),
                            .modified = modification_time(entry),
                            .target = text_or_empty(archive_entry_symlink(entry))},
                  .same_file = text_or_empty(archive_entry_hardlink(entry))};
}

ByteSource TarReader::content() {
  return [this] { return input_->within_size(input_->read()); };
}

ByteSource TarReader::solid_content() {
  return [this] { return input_->within_size(input_->read_solid()); };
}

// libarchive's own zstd filter writes no checksum, so damage to the padding between entries would go unnoticed.
class CompressedTarWriter::Impl {
 public:
  explicit Impl(ByteSink sink) : sink_(std::move(sink)) {
    ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_checksumFlag, 1);
    handle.check(archive_write_set_format_pax_restricted(handle.get()));
    handle.check(archive_write_set_bytes_per_block(handle.get(), 0));
    handle.check(archive_write_open(handle.get(), this, nullptr, push, nullptr));
  }

  /// Otherwise freeing the handle would pad an abandoned entry, and close the archive as if it were whole.
  ~Impl() { sink_ = nullptr; }

  void compress(std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool done = false; !done;) {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      const size_t left = ZSTD_compressStream2(compressor_.get(), &out, &in, directive);
      if (ZSTD_isError(left) != 0) throw Error(fmt::format("cannot compress: {}", ZSTD_getErrorName(left)));
      if (out.pos > 0) sink_({buffer_.data(), out.pos});
      done = directive == ZSTD_e_end ? left == 0 : in.pos == in.size;
    }
  }

 private:
  static la_ssize_t push(archive*, void* context, const void* bytes, size_t size) {
    auto& self = *static_cast<Impl*>(context);
    if (!self.sink_) return ARCHIVE_FATAL;
    return self.handle.call_back([&] {
      self.compress({static_cast<const char*>(bytes), size}, ZSTD_e_continue);
      return size;
    });
  }

  ByteSink sink_;
  std::string buffer_ = std::string(piece_size, '\0');
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor_{ZSTD_createCCtx(), ZSTD_freeCCtx};

 public:
  Handle handle{archive_write_new()};  ///< Last, because freeing it calls back.
};

CompressedTarWriter::CompressedTarWriter(ByteSink sink) : impl_(std::make_unique<Impl>(std::move(sink))) {}

CompressedTarWriter::~CompressedTarWriter() = default;

void CompressedTarWriter::begin(const std::string& path, uint64_t size) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | 0600);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
  impl_->handle.check(archive_write_header(impl_->handle.get(), entry.get()));
}

void CompressedTarWriter::write(std::string_view bytes) {
  if (!bytes.empty()) impl_->handle.check(archive_write_data(impl_->handle.get(), bytes.data(), bytes.size()));
}

void CompressedTarWriter::add(const std::string& path, std::string_view bytes) {
  begin(path, bytes.size());
  write(bytes);
}

void CompressedTarWriter::finish() {
  impl_->handle.check(archive_write_close(impl_->handle.get()));
  impl_->compress({}, ZSTD_e_end);
}

}  // namespace backtrail
