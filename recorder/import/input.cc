#include "recorder/import/input.h"

#include <archive.h>
#include <archive_entry.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <clocale>
#include <memory>

#include "base/error.h"
#include "store/allowance.h"
#include "store/archive.h"

namespace backtrail::transcripts {
namespace {

Spool spool_of_file(const std::string& path) {
  Fd file = path == "-" ? duplicate(STDIN_FILENO) : open_file(path, O_RDONLY);
  struct stat status{};
  must([&] { return ::fstat(file.get(), &status); }, "examine {}", path);
  if (S_ISREG(status.st_mode) && path != "-") return {std::move(file), static_cast<uint64_t>(status.st_size)};
  Spool copy;
  read_to_end(file.get(), [&](std::string_view piece) { copy.add(piece); });
  return copy;
}

/// Gives `spool`'s bytes from `position` on, and moves that along.
ByteSource bytes_from(Spool& spool, uint64_t& position) {
  return [&] {
    const std::string_view piece = spool.peek({position, spool.size() - position});
    position += piece.size();
    return piece;
  };
}

Input decompress(Spool& packed, Allowance& allowance) {
  Input input;
  uint64_t position = 0;
  const ByteSource source = decompressed(bytes_from(packed, position));
  for (;;) {
    std::string_view piece;
    try {
      piece = source();
    } catch (const Error& error) {
      input.problem = error.what();
    }
    if (piece.empty()) return input;
    allowance.spend(piece.size());
    input.bytes.add(piece);
  }
}

Spool from_utf16(Spool& wide) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(::iconv_open("UTF-8", "UTF-16"), ::iconv_close);
  Spool narrow;
  std::string pending;
  uint64_t position = 0;
  drain(bytes_from(wide, position), [&](std::string_view piece) {
    pending += piece;
    std::string converted(2 * pending.size(), '\0');
    char* from = pending.data();
    char* to = converted.data();
    size_t unread = pending.size();
    size_t room = converted.size();
    if (::iconv(converter.get(), &from, &unread, &to, &room) == SIZE_MAX && errno == EILSEQ) {
      throw Error("it begins as UTF-16, and does not go on so");
    }
    narrow.add({converted.data(), converted.size() - room});
    pending.erase(0, pending.size() - unread);
  });
  return narrow;
}

/// libarchive gives a zip member's name only if the thread's locale can spell it.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    ::uselocale(before_);
    if (utf8_ != nullptr) ::freelocale(utf8_);
  }

 private:
  locale_t utf8_ = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  locale_t before_ = ::uselocale(utf8_);
};

/// Goes by the archive's directory or, if that has been cut off, by the members' own headers.
class ZipReader {
 public:
  ZipReader(Spool& packed, Allowance& allowance) : packed_(packed), allowance_(allowance) {}

  Input unpack() {
    archive_read_support_format_zip(zip_.get());
    archive_read_set_seek_callback(zip_.get(), seek);
    Input input{.is_zip = true};
    int status = archive_read_open(zip_.get(), this, nullptr, pull, nullptr);
    while (status != ARCHIVE_FATAL && status != ARCHIVE_EOF) {
      archive_entry* entry = nullptr;
      status = archive_read_next_header(zip_.get(), &entry);
      const bool has_member = status == ARCHIVE_OK || status == ARCHIVE_WARN;
      if (status == ARCHIVE_EOF || (has_member && unpack_member(archive_entry_pathname(entry), input))) continue;
      const char* reason = archive_error_string(zip_.get());
      if (input.problem.empty()) input.problem = reason == nullptr ? "the archive is cut short" : reason;
    }
    return input;
  }

 private:
  bool unpack_member(const char* name, Input& input) {
    const uint64_t start = input.bytes.size();
    la_ssize_t size = 0;
    while ((size = archive_read_data(zip_.get(), buffer_.data(), buffer_.size())) > 0) {
      allowance_.spend(size);
      input.bytes.add({buffer_.data(), static_cast<size_t>(size)});
    }
    if (size < 0 || name == nullptr) return false;
    input.members[name] = {start, input.bytes.size() - start};
    return true;
  }

  static la_ssize_t pull(archive* zip, void* context, const void** bytes) noexcept {
    auto& self = *static_cast<ZipReader*>(context);
    try {
      const std::string_view piece = bytes_from(self.packed_, self.position_)();
      *bytes = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    } catch (const std::exception& error) {
      archive_set_error(zip, EIO, "%s", error.what());
      return ARCHIVE_FATAL;
    }
  }

  static la_int64_t seek(archive*, void* context, la_int64_t offset, int whence) noexcept {
    auto& self = *static_cast<ZipReader*>(context);
    const uint64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.position_ : self.packed_.size();
    self.position_ = std::min(base + offset, self.packed_.size());
    return static_cast<la_int64_t>(self.position_);
  }

  Utf8Locale locale_;
  Spool& packed_;
  Allowance& allowance_;
  uint64_t position_ = 0;
  std::string buffer_ = std::string(size_t{128} << 10, '\0');
  std::unique_ptr<archive, int (*)(archive*)> zip_{archive_read_new(), archive_read_free};
};

bool begins_with(Spool& bytes, std::string_view mark) { return bytes.peek({0, bytes.size()}).starts_with(mark); }

Input unpacked(Spool file) {
  Allowance allowance(file.size());
  Input input{.bytes = std::move(file)};
  if (begins_with(input.bytes, "\x1f\x8b") || begins_with(input.bytes, "\x28\xb5\x2f\xfd")) {
    input = decompress(input.bytes, allowance);
  }
  if (begins_with(input.bytes, "PK\x03\x04")) return ZipReader(input.bytes, allowance).unpack();
  if (begins_with(input.bytes, "\xff\xfe") || begins_with(input.bytes, "\xfe\xff")) {
    input.bytes = from_utf16(input.bytes);
  }
  return input;
}

}  // namespace

Input read_input(const std::string& path) {
  Spool file = spool_of_file(path);
  const uint64_t size = file.size();
  try {
    Input input = unpacked(std::move(file));
    input.packed_size = size;
    return input;
  } catch (const OverAllowance& error) {
    throw OverAllowance(fmt::format("{} is refused: {}", path, error.what()), error.hint());
  }
}

Input read_inputs(const std::vector<std::string>& paths) {
  if (paths.size() == 1) return read_input(paths.front());
  Input joined;
  Allowance allowance;
  for (const std::string& path : paths) {
    Input input = read_input(path);
    joined.packed_size += input.packed_size;
    allowance.earn(input.packed_size);
    allowance.spend(input.bytes.size());
    uint64_t position = 0;
    drain(bytes_from(input.bytes, position), [&](std::string_view piece) { joined.bytes.add(piece); });
    joined.bytes.add("\n");
  }
  return joined;
}

bool holds_compressed_json(const std::string& path) {
  try {
    const Fd file = open_file(path, O_RDONLY);
    const ByteSource source = decompressed(bytes_of_file(file.get()));
    const std::string_view start = source();
    const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
    return first != std::string_view::npos && (start[first] == '{' || start[first] == '[');
  } catch (const Error&) {
    return false;  // Reading it as a bundle will say what is wrong.
  }
}

}  // namespace backtrail::transcripts
