#include "recorder/gateway/taps.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

#include "base/files.h"
#include "recorder/gates/inspection.h"
#include "recorder/gateway/wire.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr size_t longest_early_answer = 1 << 20;

enum class Shape { plain, vector, message, messages, elsewhere };

/// A call that moves a socket's bytes.
struct Transfer {
  int number = 0;
  Side sender = Side::client;
  Shape shape = Shape::plain;
  int8_t flags = Signature::none;
  int8_t fd = 0;
};

constexpr auto transfers = std::to_array<Transfer>({
    {SYS_write, Side::client, Shape::plain},
    {SYS_sendto, Side::client, Shape::plain},
    {SYS_writev, Side::client, Shape::vector},
    {SYS_pwritev2, Side::client, Shape::vector},
    {SYS_sendmsg, Side::client, Shape::message},
    {SYS_sendmmsg, Side::client, Shape::messages},
    {SYS_sendfile, Side::client, Shape::elsewhere},
    {SYS_splice, Side::client, Shape::elsewhere, Signature::none, 2},
    {SYS_read, Side::server, Shape::plain},
    {SYS_recvfrom, Side::server, Shape::plain, 3},
    {SYS_readv, Side::server, Shape::vector},
    {SYS_preadv2, Side::server, Shape::vector},
    {SYS_recvmsg, Side::server, Shape::message, 2},
    {SYS_recvmmsg, Side::server, Shape::messages, 3},
    {SYS_splice, Side::server, Shape::elsewhere},
});

/// The buffers of one message, and how many bytes of them were moved.
struct Message {
  std::vector<iovec> buffers;
  size_t size = 0;
};

std::vector<iovec> read_buffers(const Task& task, Address address, size_t count) {
  std::vector<iovec> buffers(std::min<size_t>(count, IOV_MAX));
  task.read(address, {reinterpret_cast<char*>(buffers.data()), buffers.size() * sizeof(iovec)});
  return buffers;
}

std::vector<Message> messages_of(const Call& call, Shape shape, size_t result) {
  const Task& task = call.thread.task;
  const Address address = call.arguments[1];
  if (shape == Shape::plain) return {{{{reinterpret_cast<void*>(address), call.arguments[2]}}, result}};
  if (shape == Shape::vector) return {{read_buffers(task, address, call.arguments[2]), result}};
  std::vector<Message> messages;
  for (size_t index = 0; index < (shape == Shape::message ? 1 : result); ++index) {
    const Address place = address + index * sizeof(mmsghdr);
    const msghdr header = task.read<msghdr>(place).value_or(msghdr{});
    messages.push_back({read_buffers(task, reinterpret_cast<Address>(header.msg_iov), header.msg_iovlen),
                        shape == Shape::message ? result : task.read<unsigned>(place + sizeof header).value_or(0)});
  }
  return messages;
}

/// Gives the message's bytes in pieces, each of which can hold any datagram. Returns whether all could be read.
bool read_message(const Task& task, const Message& message, const ByteSink& sink) {
  const std::span<char> piece = read_buffer();
  size_t filled = 0;
  size_t left = message.size;
  for (const iovec& buffer : message.buffers) {
    for (size_t done = 0; done < buffer.iov_len && left > 0;) {
      const size_t size = std::min({buffer.iov_len - done, left, piece.size() - filled});
      if (!task.read(reinterpret_cast<Address>(buffer.iov_base) + done, piece.subspan(filled, size))) return false;
      done += size;
      left -= size;
      filled += size;
      if (filled == piece.size()) sink({piece.data(), std::exchange(filled, 0)});
    }
  }
  if (filled > 0) sink({piece.data(), filled});
  return left == 0;
}

}  // namespace

std::vector<std::string> messages_to_send(const Call& call) {
  constexpr size_t most_messages = 1024;
  constexpr size_t most_bytes = size_t{64} << 20;  // More than any socket takes at once without blocking.
  const Shape shape = std::ranges::find(transfers, call.number, &Transfer::number)->shape;
  std::vector<std::string> texts;
  size_t room = most_bytes;
  for (Message& message : messages_of(call, shape, std::min<size_t>(call.arguments[2], most_messages))) {
    message.size = room;
    std::string& text = texts.emplace_back();
    read_message(call.thread.task, message, [&](std::string_view bytes) { text += bytes; });
    room -= text.size();
  }
  return texts;
}

void Taps::add(Process& process, int fd, const Socket& socket, std::shared_ptr<Conversation> conversation,
               std::shared_ptr<gates::Inspection> inspection) {
  taps_.push_back(
      std::make_shared<Tap>(Tap{socket.inode, socket.is_datagram(), std::move(conversation), std::move(inspection)}));
  tables_[process.author.process][fd] = taps_.back();
  update(process);
}

void Taps::rescan(Process& process) {
  if (taps_.empty() && !process.is_tapped) return;
  Table table;
  const Fd directory = try_open_at(process.witness->task.directory()->get(), "fd", O_RDONLY | O_DIRECTORY);
  for (const std::string& name : directory ? list_directory(directory.get()) : std::vector<std::string>{}) {
    const std::optional<FileState> state = stat_file(directory.get(), name, true);
    if (!state || state->kind != FileKind::socket) continue;
    const auto tap = std::ranges::find_if(taps_, [&](const auto& each) { return each->inode == state->inode; });
    if (tap != taps_.end()) table[std::stoi(name)] = *tap;
  }
  tables_[process.author.process] = std::move(table);
  update(process);
}

void Taps::on_exit(Process& process) { tables_.erase(process.author.process); }

void Taps::update(Process& process) {
  Table& table = tables_[process.author.process];
  std::erase_if(table, [](const auto& entry) { return !entry.second->conversation; });
  if (!table.empty() && !process.is_tapped) process.needs_rousing = true;
  process.is_tapped = !table.empty();
}

std::shared_ptr<Taps::Tap> Taps::tap_of(const Process& process, int fd) const {
  const Table& table = tables_.at(process.author.process);
  const auto found = table.find(fd);
  return found == table.end() || !found->second->conversation ? nullptr : found->second;
}

std::optional<int> Taps::on_entry(const Call& call) {
  for (const auto& [fd, tap] : tables_.at(call.author().process)) tap->senders.erase(call.thread.task.id());
  const auto* transfer = std::ranges::find(transfers, call.number, &Transfer::number);
  if (transfer == transfers.end() || transfer->sender != Side::client) return std::nullopt;
  const int fd = call.integer(transfer->fd);
  const std::shared_ptr<Tap> tap = tap_of(call.process(), fd);
  if (!tap) return std::nullopt;
  tap->senders.insert(call.thread.task.id());
  return !tap->inspection || may_send(*tap, call, transfer->shape != Shape::elsewhere) ? std::nullopt
                                                                                       : std::optional(fd);
}

// A call cannot be held here, so what would have to wait is refused.
bool Taps::may_send(Tap& tap, const Call& call, bool is_seen) {
  gates::Inspection& inspection = *tap.inspection;
  std::string bytes;
  for (const std::string& message : is_seen ? messages_to_send(call) : std::vector<std::string>()) {
    if (tap.is_datagram && inspection.ask_about_datagram(message) != policy::Answer::Kind::allow) return false;
    bytes += message;
  }
  if (tap.is_datagram) return is_seen;
  // A call that sent only a part comes again with the rest.
  if (bytes.starts_with(tap.cleared)) {
    inspection.hear_client(std::string_view(bytes).substr(tap.cleared.size()));
    tap.cleared = std::move(bytes);
  } else if (!tap.cleared.starts_with(bytes)) {
    is_seen = false;
    tap.cleared.clear();
  }
  if (!is_seen) inspection.lose_sight();
  inspection.release(call.author());
  return !inspection.refusal() && !inspection.is_waiting();
}

void Taps::on_result(const Call& call, int64_t result) {
  for (const Transfer& transfer : transfers) {
    const auto tap = transfer.number == call.number ? tap_of(call.process(), call.integer(transfer.fd)) : nullptr;
    if (!tap) continue;
    const bool peeks = transfer.flags != Signature::none && (call.integer(transfer.flags) & MSG_PEEK) != 0;
    const auto sink = [&](std::string_view bytes) { feed(*tap, transfer.sender, bytes); };
    bool is_seen = result <= 0 || transfer.shape != Shape::elsewhere;
    if (result > 0 && is_seen && !peeks) {
      if (transfer.sender == Side::client) tap->conversation->set_author(call.author());
      for (const Message& message : messages_of(call, transfer.shape, result)) {
        is_seen = read_message(call.thread.task, message, sink) && is_seen;
      }
    }
    tap->senders.erase(call.thread.task.id());
    if (tap->senders.empty()) release_answer(*tap);
    const bool wanted_bytes = transfer.shape != Shape::plain || call.arguments[2] > 0;
    if (transfer.sender == Side::server && result == 0 && wanted_bytes && !tap->is_datagram &&
        !std::exchange(tap->server_closed, true)) {
      tap->conversation->mark(PieceKind::server_closed);
    }
    if (!is_seen) {
      tap->conversation->log(event::Gap{"undecoded", "bytes moved without passing through the client's memory"});
    }
    const std::string_view protocol = tap->conversation->protocol();
    if (tap->inspection && tap->inspection->is_needed()) continue;
    if (!is_seen || (!tap->conversation->is_outside() && (protocol == "unknown" || protocol == "tls"))) take_off(*tap);
  }
  follow_descriptors(call, result);
  update(call.process());
}

void Taps::feed(Tap& tap, Side side, std::string_view bytes) {
  if (tap.inspection && side == Side::server) tap.inspection->hear_server(bytes);
  if (side == Side::client) tap.cleared.erase(0, bytes.size());
  const bool is_early = side == Side::server && !tap.is_datagram && !tap.senders.empty();
  if (is_early && tap.early_answer.size() < longest_early_answer) {
    tap.early_answer += bytes;
    return;
  }
  if (side == Side::server) release_answer(tap);
  tap.conversation->feed(side, bytes);
}

void Taps::release_answer(Tap& tap) {
  if (!tap.early_answer.empty()) tap.conversation->feed(Side::server, std::exchange(tap.early_answer, {}));
}

void Taps::take_off(Tap& tap) {
  if (!tap.conversation) return;
  release_answer(tap);
  std::exchange(tap.conversation, nullptr)->finish();
}

void Taps::follow_descriptors(const Call& call, int64_t result) {
  Table& table = tables_.at(call.author().process);
  const int command = call.number == SYS_fcntl ? call.integer(1) : -1;
  const bool duplicates = call.number == SYS_dup || call.number == SYS_dup2 || call.number == SYS_dup3 ||
                          command == F_DUPFD || command == F_DUPFD_CLOEXEC;
  if (duplicates && result >= 0) {
    const std::shared_ptr<Tap> tap = tap_of(call.process(), call.integer(0));
    table.erase(static_cast<int>(result));
    if (tap) table[static_cast<int>(result)] = tap;
  }
  // Another thread may have been given the number again before the close was reported, so the kernel is asked.
  const bool closes = call.number == SYS_close_range || (call.number == SYS_close && table.contains(call.integer(0)));
  if (closes) rescan(call.process());
}

void Taps::advance() {
  std::erase_if(taps_, [](const std::shared_ptr<Tap>& tap) {
    if (tap.use_count() == 1) take_off(*tap);
    return !tap->conversation;
  });
}

}  // namespace backtrail::recorder
