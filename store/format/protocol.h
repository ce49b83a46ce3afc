// What clients ask of the store's service. store/service.capnp gives the form on the wire.
//
// Clients read records as they are stored and make sense of them themselves, so verification need not trust the
// service, and a service never has to understand an event. Every request is safe to repeat.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "store/event.h"

namespace backtrail {

struct KeyValue {
  std::string key;
  std::string value;
};

namespace request {

/// Answered with the record, or with none.
struct Get {
  std::string key;
};

/// Answered with the next records whose keys begin with `prefix`, in order, as many as make a modest reply.
struct Scan {
  std::string prefix;
  std::string from;             ///< The least key wanted.
  uint32_t limit = UINT32_MAX;  ///< The most records wanted.
  bool wait = false;            ///< If there are none, hold the reply until there are, for a fraction of a second.
};

struct Batch {
  std::string bytes;
  Sequence first = 0;
  uint32_t events = 0;
  uint32_t actions = 0;  ///< How many begin in it.
  bool ends_run = false;
};

/// Stored whole or not at all, and answered once it is durable.
struct Append {
  std::string run;
  Nanoseconds added = 0;
  std::string start;                     ///< With the run's first batch: its record in keys::starts.
  std::vector<KeyValue> blobs;           ///< By digest.
  std::vector<KeyValue> last_snapshots;  ///< By directory.
  std::vector<Batch> batches;
};

/// Takes in a run that another key has signed, and that the client has verified. Stored and answered as an Append is.
/// A long run comes in parts, and shows only with the last, which has its head.
struct Adopt {
  std::string run;
  std::vector<KeyValue> batches;  ///< By their whole keys.
  std::string start;
  std::string head;
};

/// Answered as a Scan of the whole database is, but with a RecordOutline in place of each value.
struct Measure {
  std::string from;
};

struct Removal {
  std::string log;  ///< The id of a run or a note.
  std::string name;
};

/// Puts signed tombstones in the place of runs and notes, and passes over those of which there is no trace. Stored and
/// answered as an Append is.
struct Remove {
  std::vector<Removal> logs;
  std::string cause;
};

/// Deletes contents, pins and last snapshots, but no content that is pinned. Stored and answered as an Append is.
struct Discard {
  std::vector<std::string> keys;
};

/// Has the space of deleted records given back, once for each ticket. The reply has `more` until that is done.
struct Compact {
  std::string ticket;
};

}  // namespace request

using Request = std::variant<request::Get, request::Scan, request::Append, request::Adopt, request::Measure,
                             request::Remove, request::Discard, request::Compact>;

/// What a Measure says of a record.
struct RecordOutline {
  uint64_t size = 0;  ///< On disk, with its key and what the database adds. It errs on the high side.
  char first_byte = 0;
};

std::string encode_outline(const RecordOutline& outline);
RecordOutline decode_outline(std::string_view bytes);

struct Reply {
  std::vector<KeyValue> records;
  bool more = false;    ///< Whether a scan stopped early.
  std::string failure;  ///< With `hint`, an Error. Empty on success.
  std::string hint;
};

std::string encode_request(const Request& request);
Request decode_request(std::string_view bytes);
std::string encode_reply(const Reply& reply);
Reply decode_reply(std::string_view bytes);

// Messages on a stream socket, where ZeroMQ is not in use. Each follows its length.

void send_framed(int socket, std::string_view message);
/// Empty once the peer has gone.
std::string receive_framed(int socket);

}  // namespace backtrail
