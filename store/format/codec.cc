#include "store/format/codec.h"

#include <capnp/serialize.h>

#include <algorithm>

#include "store/format/compression.h"
#include "store/format/event_codec.h"
#include "store/format/message.h"

namespace backtrail {
namespace {

constexpr size_t roomy_batch = size_t{4} << 20;
constexpr size_t entries_in_page = 1024;
constexpr uint64_t most_visits_of_a_word = 4;

size_t size_of(capnp::MessageBuilder& message) {
  return capnp::computeSerializedSizeInWords(message) * sizeof(capnp::word);
}

std::string pack(capnp::MessageBuilder& message) {
  if (size_of(message) > largest_message) {
    throw Error(fmt::format("cannot store a record of {} bytes: the limit is {}", size_of(message), largest_message));
  }
  kj::VectorOutputStream output;
  capnp::writePackedMessage(output, message);
  return std::string(as_view(output.getArray()));
}

/// Gives the next packed message to `decode`. Pointers can share their target and a list's items can have no size, so
/// a few words can stand for millions: a reader is stopped at a few times the message's own size.
template <typename Root, typename Decode>
auto unpack_next(kj::BufferedInputStream& input, const Weigher& weigh, Decode decode) {
  capnp::PackedMessageReader packed(input, reader_limits);
  std::vector<kj::ArrayPtr<const capnp::word>> segments;
  uint64_t words = 0;
  for (auto segment = packed.getSegment(0); segment.size() > 0; segment = packed.getSegment(segments.size())) {
    segments.push_back(segment);
    words += segment.size();
  }
  if (weigh) weigh(words * sizeof(capnp::word));
  capnp::ReaderOptions limits = reader_limits;
  limits.traversalLimitInWords = std::min(limits.traversalLimitInWords, most_visits_of_a_word * words);
  capnp::SegmentArrayMessageReader message({segments.data(), segments.size()}, limits);
  return decode(message.getRoot<Root>());
}

/// Gives the one packed message in `bytes` to `decode`.
template <typename Root, typename Decode>
auto unpack(std::string_view what, std::string_view bytes, Decode decode, const Weigher& weigh = {}) {
  return decoding(what, [&] {
    kj::ArrayInputStream input(as_data(bytes));
    return unpack_next<Root>(input, weigh, decode);
  });
}

void write_batch(schema::Batch::Builder out, std::span<const Event> events) {
  out.setFirst(events.front().sequence);
  auto list = out.initEvents(events.size());
  for (unsigned index = 0; index < events.size(); ++index) {
    write(list[index], events[index], index == 0 ? 0 : events[index - 1].time);
  }
}

void write_page(schema::SnapshotPage::Builder out, std::span<const SnapshotEntry> entries) {
  auto list = out.initEntries(entries.size());
  for (unsigned index = 0; index < entries.size(); ++index) {
    list[index].setPath(as_data(entries[index].path));
    list[index].setFile(entries[index].file);
    write(list[index].initState(), entries[index].state);
    list[index].setIncomplete(entries[index].incomplete);
  }
}

void read_page(schema::SnapshotPage::Reader in, const Weigher& weigh, Snapshot& snapshot) {
  const auto entries = in.getEntries();
  if (entries.size() > entries_in_page) throw Error("a snapshot is damaged: a page is too long");
  weigh(entries.size() * sizeof(SnapshotEntry));
  for (const schema::SnapshotEntry::Reader entry : entries) {
    snapshot.push_back({.path = as_string(entry.getPath()),
                        .file = entry.getFile(),
                        .state = read(entry.getState()),
                        .incomplete = entry.getIncomplete()});
  }
}

}  // namespace

EncodedBatch encode_batch(std::span<const Event> events) {
  for (size_t count = std::min(events.size(), most_events_in_batch);; count /= 2) {
    capnp::MallocMessageBuilder message;
    write_batch(message.initRoot<schema::Batch>(), events.first(count));
    if (count == 1 || size_of(message) <= roomy_batch) return {compress(pack(message)), count};
  }
}

std::vector<Event> decode_batch(std::string_view bytes, const Weigher& weigh) {
  const auto read_events = [&](schema::Batch::Reader in) {
    const auto list = in.getEvents();
    if (list.size() == 0 || list.size() > most_events_in_batch) {
      throw Error(fmt::format("a batch is damaged: it claims {} events", list.size()));
    }
    if (weigh) weigh(list.size() * sizeof(Event));
    std::vector<Event> events;
    events.reserve(list.size());
    for (const schema::Event::Reader event : list) {
      events.push_back(read(event, in.getFirst() + events.size(), events.empty() ? 0 : events.back().time));
    }
    return events;
  };
  // Packing can add a little to bytes that have no zeros.
  return unpack<schema::Batch>("a batch", decompress(bytes, 2 * largest_message), read_events, weigh);
}

std::string encode_snapshot(const Snapshot& snapshot) {
  std::string bytes;
  for (size_t done = 0; done < snapshot.size(); done += entries_in_page) {
    capnp::MallocMessageBuilder message;
    write_page(message.initRoot<schema::SnapshotPage>(),
               std::span(snapshot).subspan(done, std::min(entries_in_page, snapshot.size() - done)));
    bytes += pack(message);
  }
  return bytes;
}

Snapshot decode_snapshot(std::string_view bytes, const Weigher& weigh) {
  // A real file's entry takes about four times its stored bytes. One with every field zero takes forty.
  const uint64_t heaviest = largest_message + 32 * bytes.size();
  uint64_t weight = 0;
  const Weigher add_weight = [&](uint64_t more) {
    weight += more;
    if (weight > heaviest) throw Error("a snapshot is damaged: it claims more files than its bytes can describe");
    if (weigh) weigh(more);
  };
  return decoding("a snapshot", [&] {
    Snapshot snapshot;
    kj::ArrayInputStream input(as_data(bytes));
    while (input.tryGetReadBuffer().size() > 0) {
      unpack_next<schema::SnapshotPage>(
          input, add_weight, [&](schema::SnapshotPage::Reader page) { read_page(page, add_weight, snapshot); });
    }
    return snapshot;
  });
}

std::string encode_last_snapshot(const LastSnapshot& last) {
  capnp::MallocMessageBuilder message;
  auto out = message.initRoot<schema::LastSnapshot>();
  write(out.initSnapshot(), last.snapshot);
  out.setBegan(last.began);
  return pack(message);
}

LastSnapshot decode_last_snapshot(std::string_view bytes) {
  return unpack<schema::LastSnapshot>("the note of a snapshot", bytes, [](schema::LastSnapshot::Reader in) {
    return LastSnapshot{.snapshot = read(in.getSnapshot()), .began = in.getBegan()};
  });
}

std::string encode_head(const RunHead& head) {
  capnp::MallocMessageBuilder message;
  auto out = message.initRoot<schema::RunHead>();
  out.setAdded(head.added);
  out.setEvents(head.events);
  out.setActions(head.actions);
  out.setEnded(head.ended);
  out.setBatches(head.tree.size());
  auto subtrees = out.initSubtrees(head.tree.subtrees().size());
  for (unsigned index = 0; index < subtrees.size(); ++index) {
    subtrees.set(index, as_data(head.tree.subtrees()[index].raw()));
  }
  out.setCheckpoint(as_data(head.checkpoint));
  out.setSigner(as_data(head.signer));
  out.setReceipt(as_data(head.receipt));
  return pack(message);
}

RunHead decode_head(std::string_view bytes) {
  return unpack<schema::RunHead>("a run's summary", bytes, [](schema::RunHead::Reader in) {
    std::vector<Digest> subtrees;
    for (const capnp::Data::Reader hash : in.getSubtrees()) subtrees.push_back(Digest::from_raw(as_view(hash)));
    return RunHead{.added = in.getAdded(),
                   .events = in.getEvents(),
                   .actions = in.getActions(),
                   .ended = in.getEnded(),
                   .tree = MerkleTree(in.getBatches(), std::move(subtrees)),
                   .checkpoint = as_string(in.getCheckpoint()),
                   .signer = as_string(in.getSigner()),
                   .receipt = as_string(in.getReceipt())};
  });
}

std::string encode_content(const Content& content) {
  capnp::MallocMessageBuilder message;
  write(message.initRoot<schema::Content>(), content);
  return pack(message);
}

Content decode_content(std::string_view bytes) {
  return unpack<schema::Content>("a content's address", bytes, [](schema::Content::Reader in) { return read(in); });
}

}  // namespace backtrail
