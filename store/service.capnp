# What clients and the store's service say to each other: one Reply to each Request. store/format/protocol.h says what
# the fields mean. Nothing here is stored, but a service may meet a client of another release.
@0xb84e27c9f1d6305a;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("backtrail::wire");

struct Record {
  key @0 :Data;
  value @1 :Data;
}

struct Get {
  key @0 :Data;
}

struct Scan {
  prefix @0 :Data;
  from @1 :Data;
  limit @2 :UInt32;
  wait @3 :Bool;
}

struct Batch {
  bytes @0 :Data;
  first @1 :UInt64;
  events @2 :UInt32;
  actions @3 :UInt32;
  endsRun @4 :Bool;
}

struct Append {
  run @0 :Data;
  added @1 :Int64;
  start @2 :Data;
  blobs @3 :List(Record);
  lastSnapshots @4 :List(Record);
  batches @5 :List(Batch);
}

struct Adopt {
  run @0 :Data;
  batches @1 :List(Record);
  start @2 :Data;
  head @3 :Data;
}

struct Measure {
  from @0 :Data;
}

struct Removal {
  log @0 :Data;
  name @1 :Data;
}

struct Remove {
  logs @0 :List(Removal);
  cause @1 :Data;
}

struct Discard {
  keys @0 :List(Data);
}

struct Compact {
  ticket @0 :Data;
}

struct Request {
  union {
    get @0 :Get;
    scan @1 :Scan;
    append @2 :Append;
    adopt @3 :Adopt;
    measure @4 :Measure;
    remove @5 :Remove;
    discard @6 :Discard;
    compact @7 :Compact;
  }
}

struct Reply {
  records @0 :List(Record);
  more @1 :Bool;
  failure @2 :Data;
  hint @3 :Data;
}
