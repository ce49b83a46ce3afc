#include "recorder/tracer/task.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace backtrail::recorder {
namespace {

constexpr size_t page_size = 4096;

/// The last number on the line of a "Name:<blanks>numbers" listing.
uint64_t field(std::string_view listing, std::string_view name, int base = 10) {
  const size_t start = listing.find(name);
  if (start == std::string_view::npos) return 0;
  std::string_view line = listing.substr(start + name.size());
  line = line.substr(0, line.find('\n'));
  line.remove_prefix(line.find_last_of(" \t") + 1);
  uint64_t value = 0;
  std::from_chars(line.data(), line.data() + line.size(), value, base);
  return value;
}

}  // namespace

std::vector<uint64_t> numbers_after(std::string_view listing, std::string_view name) {
  const size_t start = listing.find(name);
  std::vector<uint64_t> numbers;
  if (start == std::string_view::npos) return numbers;
  for (std::string_view rest = listing.substr(start + name.size());;) {
    take_front(rest, rest.find_first_not_of(" \t"));
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc()) return numbers;
    numbers.push_back(number);
    rest.remove_prefix(end - rest.data());
  }
}

Task::Task(pid_t id)
    : id_(id), directory_(std::make_shared<Fd>(try_open_at(AT_FDCWD, fmt::format("/proc/{}", id), O_PATH))) {}

bool Task::exists() const { return ::faccessat(directory_->get(), "stat", F_OK, 0) == 0; }

bool Task::read(Address address, std::span<char> bytes) const { return read_some(address, bytes) == bytes.size(); }

size_t Task::read_some(Address address, std::span<char> bytes) const {
  const iovec ours{bytes.data(), bytes.size()};
  const iovec theirs{reinterpret_cast<void*>(address), bytes.size()};
  return std::max<ssize_t>(::process_vm_readv(id_, &ours, 1, &theirs, 1, 0), 0);
}

bool Task::write(Address address, std::string_view bytes) const {
  const iovec ours{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec theirs{reinterpret_cast<void*>(address), bytes.size()};
  return ::process_vm_writev(id_, &ours, 1, &theirs, 1, 0) == std::ssize(bytes);
}

std::optional<std::string> Task::read_path(Address address) const {
  std::string path;
  std::array<char, 256> piece;
  while (path.size() < PATH_MAX) {
    const Address next = address + path.size();
    const size_t size = std::min(piece.size(), page_size - next % page_size);  // The next page may not exist.
    if (!read(next, {piece.data(), size})) return std::nullopt;
    const size_t length = ::strnlen(piece.data(), size);
    path.append(piece.data(), length);
    if (length < size) return path;
  }
  errno = ENAMETOOLONG;
  return std::nullopt;
}

std::vector<iovec> Task::read_buffers(Address address, size_t count) const {
  std::vector<iovec> buffers(std::min<size_t>(count, IOV_MAX));
  if (!read(address, {reinterpret_cast<char*>(buffers.data()), buffers.size() * sizeof(iovec)})) buffers.clear();
  return buffers;
}

std::string Task::entry(const std::string& name) const {
  const Fd file = try_open_at(directory_->get(), name, O_RDONLY);
  std::string text;
  std::array<char, 16384> buffer;
  for (ssize_t count = 0; file && (count = ::read(file.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), count);
  }
  return text;
}

std::vector<std::string> Task::words(const std::string& name) const {
  const std::string text = entry(name);
  std::vector<std::string> words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1) words.emplace_back(&text[start]);
  return words;
}

std::optional<TaskStatus> Task::status() const {
  const std::string text = entry("status");  // The kernel escapes newlines in the one field that a program sets.
  if (text.empty()) return std::nullopt;
  return TaskStatus{.process = static_cast<pid_t>(field(text, "\nTgid:")),
                    .parent = static_cast<pid_t>(field(text, "\nPPid:")),
                    .tracer = static_cast<pid_t>(field(text, "\nTracerPid:")),
                    .inner_id = static_cast<pid_t>(field(text, "\nNSpid:")),
                    .ignored_signals = field(text, "\nSigIgn:", 16),
                    .caught_signals = field(text, "\nSigCgt:", 16)};
}

std::string Task::executed_name() const {
  const std::string vector = entry("auxv");
  for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector.size(); at += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t item{};
    std::memcpy(&item, &vector[at], sizeof item);
    if (item.a_type == AT_EXECFN) return read_path(item.a_un.a_val).value_or("");
  }
  return {};
}

char Task::state() const {
  const std::string stat = entry("stat");
  const size_t name_end = stat.rfind(") ");
  return name_end == std::string::npos ? 'X' : stat[name_end + 2];
}

std::optional<Traffic> Task::traffic() {
  if (final_traffic_) return final_traffic_;
  // The thread's own file: the process's would add in every child that it has waited for.
  if (!traffic_) traffic_ = try_open_at(directory_->get(), fmt::format("task/{}/io", id_), O_RDONLY);
  std::array<char, 256> buffer;
  const ssize_t count = ::pread(traffic_.get(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return std::nullopt;
  const std::string_view text(buffer.data(), count);
  return Traffic{.read = field(text, "rchar:"), .written = field(text, "wchar:")};
}

std::optional<int> Task::open_flags(int fd) const {
  const std::string description = entry(fmt::format("fdinfo/{}", fd));
  return description.empty() ? std::nullopt : std::optional(static_cast<int>(field(description, "flags:", 8)));
}

bool Task::is_byte_stream(int fd) const {
  const std::string link = fmt::format("/proc/self/fd/{}/fd/{}", directory_->get(), fd);
  struct stat status{};
  if (::stat(link.c_str(), &status) != 0) return false;
  if (S_ISCHR(status.st_mode)) return read_link(AT_FDCWD, link).value_or("").starts_with("/dev/pt");
  if (!S_ISSOCK(status.st_mode)) return S_ISFIFO(status.st_mode);
  std::array<char, 32> name{};
  ::getxattr(link.c_str(), "system.sockprotoname", name.data(), name.size() - 1);
  const std::string_view protocol(name.data());
  return protocol.starts_with("TCP") || protocol == "UNIX-STREAM";
}

uint64_t Task::position(int fd) const { return field(entry(fmt::format("fdinfo/{}", fd)), "pos:"); }

std::vector<std::string> Task::mapped_paths() const {
  const std::string maps = entry("maps");
  std::vector<std::string> paths;
  for (const std::string_view line : split(maps, '\n')) {
    const size_t start = line.find('/');
    if (start != std::string_view::npos && (paths.empty() || paths.back() != line.substr(start))) {
      paths.emplace_back(line.substr(start));
    }
  }
  return paths;
}

bool Task::maps_inode(uint64_t inode) const {
  return entry("maps").find(fmt::format(" {} ", inode)) != std::string::npos;
}

bool Task::has_to_itself(Address address, size_t size) const {
  constexpr uint64_t is_present = uint64_t{1} << 63;
  constexpr uint64_t is_file_or_shared = uint64_t{1} << 61;
  const Fd pages = try_open_at(directory_->get(), "pagemap", O_RDONLY);
  for (Address page = address / page_size; page * page_size < address + size; ++page) {
    uint64_t bits = 0;
    if (::pread(pages.get(), &bits, sizeof bits, static_cast<off_t>(page * sizeof bits)) != sizeof bits) return false;
    if ((bits & (is_present | is_file_or_shared)) != is_present) return false;
  }
  return true;
}

}  // namespace backtrail::recorder
