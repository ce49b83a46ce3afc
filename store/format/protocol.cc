#include "store/format/protocol.h"

#include <capnp/serialize.h>
#include <sys/socket.h>

#include <charconv>

#include "base/fd.h"
#include "store/format/fields.h"
#include "store/format/message.h"
#include "store/service.capnp.h"

namespace backtrail {
namespace {

std::string flatten(capnp::MessageBuilder& message) {
  std::string bytes(capnp::computeSerializedSizeInWords(message) * sizeof(capnp::word), '\0');
  kj::ArrayOutputStream output(kj::arrayPtr(bytes.data(), bytes.size()).asBytes());
  capnp::writeMessage(output, message);
  return bytes;
}

template <typename Root, typename Decode>
auto unflatten(std::string_view what, std::string_view bytes, Decode decode) {
  return decoding(what, [&] {
    kj::ArrayInputStream input(as_data(bytes));  // Copies, because received bytes need not be aligned.
    capnp::InputStreamMessageReader message(input, reader_limits);
    return decode(message.getRoot<Root>());
  });
}

void write(capnp::List<wire::Record>::Builder out, const std::vector<KeyValue>& records) {
  for (unsigned index = 0; index < records.size(); ++index) {
    out[index].setKey(as_data(records[index].key));
    out[index].setValue(as_data(records[index].value));
  }
}

std::vector<KeyValue> read(capnp::List<wire::Record>::Reader in) {
  std::vector<KeyValue> records;
  for (const wire::Record::Reader record : in) {
    records.push_back({as_string(record.getKey()), as_string(record.getValue())});
  }
  return records;
}

void write(wire::Request::Builder request, const request::Get& get) { request.initGet().setKey(as_data(get.key)); }

request::Get read(wire::Get::Reader in) { return {as_string(in.getKey())}; }

void write(wire::Request::Builder request, const request::Scan& scan) {
  auto out = request.initScan();
  out.setPrefix(as_data(scan.prefix));
  out.setFrom(as_data(scan.from));
  out.setLimit(scan.limit);
  out.setWait(scan.wait);
}

request::Scan read(wire::Scan::Reader in) {
  return {.prefix = as_string(in.getPrefix()),
          .from = as_string(in.getFrom()),
          .limit = in.getLimit(),
          .wait = in.getWait()};
}

void write(wire::Batch::Builder out, const request::Batch& batch) {
  out.setBytes(as_data(batch.bytes));
  out.setFirst(batch.first);
  out.setEvents(batch.events);
  out.setActions(batch.actions);
  out.setEndsRun(batch.ends_run);
}

request::Batch read(wire::Batch::Reader in) {
  return {.bytes = as_string(in.getBytes()),
          .first = in.getFirst(),
          .events = in.getEvents(),
          .actions = in.getActions(),
          .ends_run = in.getEndsRun()};
}

void write(wire::Request::Builder request, const request::Append& append) {
  auto out = request.initAppend();
  out.setRun(as_data(append.run));
  out.setAdded(append.added);
  out.setStart(as_data(append.start));
  write(out.initBlobs(append.blobs.size()), append.blobs);
  write(out.initLastSnapshots(append.last_snapshots.size()), append.last_snapshots);
  auto batches = out.initBatches(append.batches.size());
  for (unsigned index = 0; index < batches.size(); ++index) write(batches[index], append.batches[index]);
}

request::Append read(wire::Append::Reader in) {
  request::Append append{.run = as_string(in.getRun()),
                         .added = in.getAdded(),
                         .start = as_string(in.getStart()),
                         .blobs = read(in.getBlobs()),
                         .last_snapshots = read(in.getLastSnapshots())};
  for (const wire::Batch::Reader batch : in.getBatches()) append.batches.push_back(read(batch));
  return append;
}

void write(wire::Request::Builder request, const request::Adopt& adopt) {
  auto out = request.initAdopt();
  out.setRun(as_data(adopt.run));
  write(out.initBatches(adopt.batches.size()), adopt.batches);
  out.setStart(as_data(adopt.start));
  out.setHead(as_data(adopt.head));
}

request::Adopt read(wire::Adopt::Reader in) {
  return {.run = as_string(in.getRun()),
          .batches = read(in.getBatches()),
          .start = as_string(in.getStart()),
          .head = as_string(in.getHead())};
}

void write(wire::Request::Builder request, const request::Measure& measure) {
  request.initMeasure().setFrom(as_data(measure.from));
}

void write(wire::Request::Builder request, const request::Remove& remove) {
  auto out = request.initRemove();
  auto logs = out.initLogs(remove.logs.size());
  for (unsigned index = 0; index < logs.size(); ++index) {
    logs[index].setLog(as_data(remove.logs[index].log));
    logs[index].setName(as_data(remove.logs[index].name));
  }
  out.setCause(as_data(remove.cause));
}

request::Remove read(wire::Remove::Reader in) {
  request::Remove remove{.cause = as_string(in.getCause())};
  for (const wire::Removal::Reader log : in.getLogs()) {
    remove.logs.push_back({as_string(log.getLog()), as_string(log.getName())});
  }
  return remove;
}

void write(wire::Request::Builder request, const request::Discard& discard) {
  backtrail::write(request.initDiscard().initKeys(discard.keys.size()), discard.keys);
}

void write(wire::Request::Builder request, const request::Compact& compact) {
  request.initCompact().setTicket(as_data(compact.ticket));
}

void send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(
        must([&] { return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL); }, "reach the store's reader"));
  }
}

}  // namespace

std::string encode_request(const Request& request) {
  capnp::MallocMessageBuilder message;
  std::visit([&](const auto& body) { write(message.initRoot<wire::Request>(), body); }, request);
  return flatten(message);
}

Request decode_request(std::string_view bytes) {
  return unflatten<wire::Request>("a request to the store", bytes, [](wire::Request::Reader in) -> Request {
    switch (in.which()) {
      case wire::Request::GET:
        return read(in.getGet());
      case wire::Request::SCAN:
        return read(in.getScan());
      case wire::Request::APPEND:
        return read(in.getAppend());
      case wire::Request::ADOPT:
        return read(in.getAdopt());
      case wire::Request::MEASURE:
        return request::Measure{as_string(in.getMeasure().getFrom())};
      case wire::Request::REMOVE:
        return read(in.getRemove());
      case wire::Request::DISCARD:
        return request::Discard{read(in.getDiscard().getKeys())};
      case wire::Request::COMPACT:
        return request::Compact{as_string(in.getCompact().getTicket())};
    }
    throw Error("the store's service is older than this command", "let running commands finish, then try again");
  });
}

std::string encode_outline(const RecordOutline& outline) { return outline.first_byte + std::to_string(outline.size); }

RecordOutline decode_outline(std::string_view bytes) {
  if (bytes.empty()) throw Error("a reply from the store is damaged");
  RecordOutline outline{.first_byte = bytes.front()};
  std::from_chars(bytes.begin() + 1, bytes.end(), outline.size);
  return outline;
}

std::string encode_reply(const Reply& reply) {
  capnp::MallocMessageBuilder message;
  auto out = message.initRoot<wire::Reply>();
  write(out.initRecords(reply.records.size()), reply.records);
  out.setMore(reply.more);
  out.setFailure(as_data(reply.failure));
  out.setHint(as_data(reply.hint));
  return flatten(message);
}

Reply decode_reply(std::string_view bytes) {
  return unflatten<wire::Reply>("a reply from the store", bytes, [](wire::Reply::Reader in) {
    return Reply{.records = read(in.getRecords()),
                 .more = in.getMore(),
                 .failure = as_string(in.getFailure()),
                 .hint = as_string(in.getHint())};
  });
}

void send_framed(int socket, std::string_view message) {
  const auto size = static_cast<uint32_t>(message.size());
  send_all(socket, std::string(reinterpret_cast<const char*>(&size), sizeof size).append(message));
}

std::string receive_framed(int socket) {
  uint32_t size = 0;
  if (read_fully(socket, {reinterpret_cast<char*>(&size), sizeof size}) < sizeof size) return {};
  if (size > 2 * largest_message) throw Error("a message from the store is damaged");
  std::string message(size, '\0');
  return read_fully(socket, message) == size ? message : std::string();
}

}  // namespace backtrail
