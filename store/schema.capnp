# The stored form of a run. store/event.h says what the events mean, and docs/store.md where each message lies.
#
# Stores outlive programs: add fields and enumerants at the end, and never renumber, retype or remove one.
@0xd3a1c5f07b9e4a61;

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("backtrail::schema");

using Bytes = Data;         # Text as a program gave it, which need not be UTF-8.
using Path = Data;
using Sha256 = Data;        # Exactly 32 bytes.
using Nanoseconds = Int64;  # A duration, or a time since the Unix epoch.
using Sequence = UInt64;
using EventsAgo = UInt64;   # This event's sequence number less another's, modulo 2^64. Small numbers compress well.
using ActionIndex = UInt32;
using ProcessId = UInt32;
using ObjectId = UInt32;

struct Content {
  digest @0 :Sha256;
  size @1 :UInt64;
  stored @2 :Bool;
}

enum FileKind { regular @0; directory @1; symlink @2; fifo @3; socket @4; device @5; }

struct FileState {
  kind @0 :FileKind;
  mode @1 :UInt32;
  uid @2 :UInt32;
  gid @3 :UInt32;
  links @4 :UInt32;
  device @5 :UInt64;
  inode @6 :UInt64;
  size @7 :UInt64;
  blocks @8 :UInt64;
  accessed @9 :Nanoseconds;
  modified @10 :Nanoseconds;
  changed @11 :Nanoseconds;
  born @12 :Nanoseconds;
  content @13 :Content;  # May be absent.
  target @14 :Path;
}

struct ExitCode {  # Absent where it is unknown.
  value @0 :Int32;
}

struct Label {
  key @0 :Bytes;
  value @1 :Bytes;
}

struct NetworkSetting {
  isOpen @0 :Bool;
  forwarded @1 :List(Bytes);
  untouched @2 :List(Bytes);
  trusted @3 :Bytes;
  authority @4 :Bytes;
  fingerprintKey @5 :Bytes;
  model @6 :List(Bytes);
}

struct RunSetting {
  workspace @0 :Path;
  environment @1 :List(Bytes);
  excluded @2 :List(Bytes);
  exposed @3 :List(Path);
  hidden @4 :List(Path);
  persisted @5 :List(Path);
  contained @6 :Bool;
  hostName @7 :Bytes;
  uid @8 :UInt32;
  gid @9 :UInt32;
  umask @10 :UInt32;
  image @11 :Bytes;
  imageName @12 :Bytes;
  network @13 :NetworkSetting;
  agent @14 :List(Bytes);
  state @15 :List(Path);
  masked @16 :List(Bytes);
  policy @17 :Bytes;
}

enum RunKind { recorded @0; imported @1; replayed @2; note @3; }

struct RunStarted {
  kind @0 :RunKind;
  name @1 :Bytes;
  origin @2 :Bytes;
  labels @3 :List(Label);
  setting @4 :RunSetting;
  snapshot @5 :Content;  # May be absent. Its bytes are SnapshotPages.
  recorder @6 :Bytes;
}

struct RunEnded {}

enum Actor { agent @0; harness @1; }

enum Undo { never @0; unlessItSucceeds @1; always @2; }

struct ActionStarted {
  tool @0 :Bytes;
  command @1 :Bytes;
  argv @2 :List(Bytes);
  timeout @3 :Nanoseconds;
  hasInput @4 :Bool;
  actor @5 :Actor;
  callId @6 :Bytes;
  origin @7 :ActionIndex;
  arguments @8 :Bytes;
  agent @9 :Bytes;
  directory @10 :Path;
  environmentChanges @11 :List(Bytes);
  stage @12 :Bytes;
  undo @13 :Undo;
}

enum Stream { input @0; output @1; error @2; }

struct StreamData {
  stream @0 :Stream;
  content @1 :Content;
}

enum Ending { exited @0; timedOut @1; cancelled @2; refused @3; blocked @4; }

struct ActionEnded {
  ending @0 :Ending;
  exitCode @1 :ExitCode;
}

enum Speaker { system @0; user @1; assistant @2; reasoning @3; }

struct Said {
  speaker @0 :Speaker;
  text @1 :Content;
  agent @2 :Bytes;
}

struct Scored {
  scorer @0 :Bytes;
  hasScore @1 :Bool;
  score @2 :Float64;
  explanation @3 :Bytes;
}

struct Assigned {}

struct ProcessStarted {
  parent @0 :ProcessId;
  pid @1 :Int32;
}

struct Executed {
  program @0 :Path;
  argv @1 :List(Bytes);
  directory @2 :Path;
  environmentChanges @3 :List(Bytes);
}

struct ProcessExited {
  exitCode @0 :ExitCode;
}

struct FileFound {
  file @0 :ObjectId;
  path @1 :Path;
  state @2 :FileState;
}

enum Change { created @0; replaced @1; edited @2; attributes @3; }

struct FileChanged {
  file @0 :ObjectId;
  change @1 :Change;
  since @2 :EventsAgo;
  state @3 :FileState;
}

struct Linked {
  file @0 :ObjectId;
  path @1 :Path;
}

struct Unlinked {
  file @0 :ObjectId;
  path @1 :Path;
}

struct Renamed {
  from @0 :Path;
  to @1 :Path;
  exchanged @2 :Bool;
}

enum ChannelKind { pipe @0; socket @1; terminal @2; actionInput @3; actionOutput @4; actionError @5; }

struct ChannelOpened {
  channel @0 :ObjectId;
  kind @1 :ChannelKind;
  name @2 :Bytes;
  file @3 :ObjectId;
}

enum Direction { read @0; write @1; execute @2; }

struct Flow {
  object @0 :ObjectId;
  direction @1 :Direction;
  since @2 :EventsAgo;
  until @3 :EventsAgo;
}

struct Connected {
  protocol @0 :Bytes;
  address @1 :Bytes;
  error @2 :Int32;
  sent @3 :ObjectId;
  received @4 :ObjectId;
  outside @5 :Bool;
}

struct Exchanged {
  connection @0 :ObjectId;
  pieces @1 :Content;
}

struct Requested {
  connection @0 :ObjectId;
  since @1 :EventsAgo;
  method @2 :Bytes;
  url @3 :Bytes;
  status @4 :UInt32;
  sent @5 :UInt64;
  received @6 :UInt64;
}

struct Resolved {
  connection @0 :ObjectId;
  name @1 :Bytes;
  type @2 :Bytes;
  error @3 :Bytes;
  answers @4 :List(Bytes);
}

enum Engine { postgres @0; mysql @1; sqlite @2; redis @3; }

enum Fate { committed @0; pending @1; rolledBack @2; unknown @3; }

struct Value {
  text @0 :Bytes;  # Absent for NULL.
}

struct Query {
  engine @0 :Engine;
  session @1 :ObjectId;
  since @2 :EventsAgo;
  server @3 :Bytes;
  database @4 :Bytes;
  attached @5 :List(Bytes);
  text @6 :Bytes;
  parameters @7 :List(Value);
  transaction @8 :UInt64;
  fate @9 :Fate;
  error @10 :Bytes;
  hasRowCount @11 :Bool;
  rowCount @12 :UInt64;
  columns @13 :List(Bytes);
  rows @14 :List(List(Value));
  isCut @15 :Bool;
  hasMore @16 :Bool;
}

struct SchemaFound {
  engine @0 :Engine;
  server @1 :Bytes;
  database @2 :Bytes;
  definitions @3 :List(Bytes);
}

struct Gap {
  kind @0 :Bytes;
  detail @1 :Bytes;
  hidesFlows @2 :Bool;
}

struct ThreadStarted {
  id @0 :Int32;
}

enum InputKind { clock @0; random @1; cycles @2; usage @3; kernelFile @4; port @5; }

struct InputsRead {
  thread @0 :UInt32;
  kind @1 :InputKind;
  source @2 :Int32;
  width @3 :UInt32;
  steps @4 :List(UInt64);  # Each value less the one `width` places before it, modulo 2^64, since clocks creep.
}

struct Listed {
  directory @0 :ObjectId;
  names @1 :Content;
}

struct Stamped {
  file @0 :ObjectId;
  onlyAccessed @1 :Bool;
  state @2 :FileState;
}

struct Progressed {
  steps @0 :UInt64;
  written @1 :UInt64;
}

struct Strayed {
  kind @0 :Bytes;
  detail @1 :Bytes;
}

struct Minimized {
  struct Needed {
    action @0 :ActionIndex;
    replay @1 :Bytes;
  }

  check @0 :Bytes;
  setup @1 :Bytes;
  needed @2 :List(Needed);
  replay @3 :Bytes;
}

struct Shown {
  input @0 :Content;
  actions @1 :List(ActionIndex);
}

enum Failure { none @0; failed @1; overlong @2; unparsable @3; }

struct Judged {
  sample @0 :UInt32;
  score @1 :Float64;  # Means nothing after a failure.
  failure @2 :Failure;
  reason @3 :Bytes;
  cited @4 :List(ActionIndex);
  reply @5 :Content;  # May be absent.
  inputTokens @6 :UInt64;
  outputTokens @7 :UInt64;
  duration @8 :Nanoseconds;
  attempts @9 :UInt32;
}

enum Checkpoint { prompt @0; guidance @1; call @2; approval @3; output @4; }

enum Ruling {
  allowed @0; blocked @1; held @2; approved @3; denied @4; delayed @5; inserted @6; guided @7; redacted @8;
}

struct Decided {
  checkpoint @0 :Checkpoint;
  ruling @1 :Ruling;
  rule @2 :Bytes;
  kind @3 :Bytes;
  subject @4 :Bytes;
  reason @5 :Bytes;
  ticket @6 :Bytes;
  approver @7 :Bytes;
  waited @8 :Nanoseconds;
}

enum RollbackCause { asked @0; failed @1; blocked @2; invalid @3; dryRun @4; }

struct RolledBack {
  cause @0 :RollbackCause;
  to @1 :ActionIndex;
  actions @2 :List(ActionIndex);
  isComplete @3 :Bool;
  paths @4 :List(Path);
  lasting @5 :List(Bytes);
}

struct Event {
  elapsed @0 :Nanoseconds;  # Since the batch's previous event, or for its first since the epoch. Wraps.
  action @1 :ActionIndex;
  process @2 :ProcessId;

  union {
    runStarted @3 :RunStarted;
    runEnded @4 :RunEnded;
    actionStarted @5 :ActionStarted;
    streamData @6 :StreamData;
    actionEnded @7 :ActionEnded;
    processStarted @8 :ProcessStarted;
    executed @9 :Executed;
    processExited @10 :ProcessExited;
    fileFound @11 :FileFound;
    fileChanged @12 :FileChanged;
    linked @13 :Linked;
    unlinked @14 :Unlinked;
    renamed @15 :Renamed;
    channelOpened @16 :ChannelOpened;
    flow @17 :Flow;
    connected @18 :Connected;
    gap @19 :Gap;
    threadStarted @20 :ThreadStarted;
    inputsRead @21 :InputsRead;
    listed @22 :Listed;
    stamped @23 :Stamped;
    progressed @24 :Progressed;
    strayed @25 :Strayed;
    minimized @26 :Minimized;
    exchanged @27 :Exchanged;
    requested @28 :Requested;
    resolved @29 :Resolved;
    query @30 :Query;
    schemaFound @31 :SchemaFound;
    said @32 :Said;
    scored @33 :Scored;
    assigned @34 :Assigned;
    shown @35 :Shown;
    judged @36 :Judged;
    decided @37 :Decided;
    rolledBack @38 :RolledBack;
  }
}

struct Batch {
  # Packed and then compressed with zstd, this is one leaf of its run's Merkle tree.
  first @0 :Sequence;  # The other events' numbers follow from it.
  events @1 :List(Event);
}

struct SnapshotEntry {
  path @0 :Path;
  file @1 :ObjectId;
  state @2 :FileState;
  incomplete @3 :Bool;
}

struct SnapshotPage {
  # A snapshot is packed pages, end to end, so that no workspace outgrows the limit on one message.
  entries @0 :List(SnapshotEntry);
}

struct LastSnapshot {
  # What the next snapshot of the same directory starts from.
  snapshot @0 :Content;
  began @1 :Nanoseconds;
}

struct RunHead {
  # A run as far as it is stored. Rewritten with every batch.
  added @0 :Nanoseconds;
  events @1 :UInt64;
  actions @2 :UInt32;
  ended @3 :Bool;
  batches @4 :UInt64;
  subtrees @5 :List(Sha256);  # The roots of the tree's complete subtrees, largest first.
  checkpoint @6 :Bytes;       # A signed note: https://c2sp.org/tlog-checkpoint
  signer @7 :Bytes;           # For a run from a bundle, the checkpoint's key, as NAME+ID+KEY.
  receipt @8 :Bytes;          # For such a run, this store's signed note that it took the run in under that key.
}
