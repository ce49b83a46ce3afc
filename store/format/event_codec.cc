// A new kind of event needs its struct in store/schema.capnp, a `write` and a `read` here, and a case in `read_body`.
// The compiler names whichever is missing. If it refers to stored content, add it to `content_of` in
// store/references.cc.
#include "store/format/event_codec.h"

#include "store/format/fields.h"
#include "store/format/verdict_codec.h"

namespace backtrail {
namespace {

using backtrail::read;
using backtrail::write;

void write(schema::NetworkSetting::Builder out, const NetworkSetting& network) {
  out.setIsOpen(network.is_open);
  write(out.initForwarded(network.forwarded.size()), network.forwarded);
  write(out.initUntouched(network.untouched.size()), network.untouched);
  out.setTrusted(as_data(network.trusted));
  out.setAuthority(as_data(network.authority));
  out.setFingerprintKey(as_data(network.fingerprint_key));
  write(out.initModel(network.model.size()), network.model);
}

NetworkSetting read(schema::NetworkSetting::Reader in) {
  return {.is_open = in.getIsOpen(),
          .forwarded = read(in.getForwarded()),
          .untouched = read(in.getUntouched()),
          .trusted = as_string(in.getTrusted()),
          .authority = as_string(in.getAuthority()),
          .fingerprint_key = as_string(in.getFingerprintKey()),
          .model = read(in.getModel())};
}

void write(schema::RunSetting::Builder out, const RunSetting& setting) {
  out.setWorkspace(as_data(setting.workspace));
  write(out.initEnvironment(setting.environment.size()), setting.environment);
  write(out.initExcluded(setting.excluded.size()), setting.excluded);
  write(out.initExposed(setting.exposed.size()), setting.exposed);
  write(out.initHidden(setting.hidden.size()), setting.hidden);
  write(out.initPersisted(setting.persisted.size()), setting.persisted);
  out.setContained(setting.contained);
  out.setHostName(as_data(setting.host_name));
  out.setUid(setting.uid);
  out.setGid(setting.gid);
  out.setUmask(setting.umask);
  out.setImage(as_data(setting.image));
  out.setImageName(as_data(setting.image_name));
  write(out.initNetwork(), setting.network);
  write(out.initAgent(setting.agent.size()), setting.agent);
  write(out.initState(setting.state.size()), setting.state);
  write(out.initMasked(setting.masked.size()), setting.masked);
  out.setPolicy(as_data(setting.policy));
}

RunSetting read(schema::RunSetting::Reader in) {
  return {.workspace = as_string(in.getWorkspace()),
          .environment = read(in.getEnvironment()),
          .excluded = read(in.getExcluded()),
          .exposed = read(in.getExposed()),
          .hidden = read(in.getHidden()),
          .persisted = read(in.getPersisted()),
          .contained = in.getContained(),
          .host_name = as_string(in.getHostName()),
          .uid = in.getUid(),
          .gid = in.getGid(),
          .umask = in.getUmask(),
          .image = as_string(in.getImage()),
          .image_name = as_string(in.getImageName()),
          .network = read(in.getNetwork()),
          .agent = read(in.getAgent()),
          .state = read(in.getState()),
          .masked = read(in.getMasked()),
          .policy = as_string(in.getPolicy())};
}

void write(capnp::List<schema::Label>::Builder out, const Labels& labels) {
  unsigned index = 0;
  for (const auto& [key, value] : labels) {
    out[index].setKey(as_data(key));
    out[index++].setValue(as_data(value));
  }
}

Labels read(capnp::List<schema::Label>::Reader in) {
  Labels labels;
  for (const schema::Label::Reader label : in) labels.emplace(as_string(label.getKey()), as_string(label.getValue()));
  return labels;
}

/// Where an event's body is written.
struct Slot {
  schema::Event::Builder event;
  Sequence sequence;
};

void write(Slot slot, const event::RunStarted& body) {
  auto out = slot.event.initRunStarted();
  out.setKind(static_cast<schema::RunKind>(body.kind));
  out.setName(as_data(body.name));
  out.setOrigin(as_data(body.origin));
  write(out.initLabels(body.labels.size()), body.labels);
  write(out.initSetting(), body.setting);
  if (body.snapshot) write(out.initSnapshot(), *body.snapshot);
  out.setRecorder(as_data(body.recorder));
}

event::RunStarted read(schema::RunStarted::Reader in) {
  return {.kind = read_enum<RunKind>(in.getKind()),
          .name = as_string(in.getName()),
          .origin = as_string(in.getOrigin()),
          .labels = read(in.getLabels()),
          .setting = read(in.getSetting()),
          .snapshot = in.hasSnapshot() ? std::optional(read(in.getSnapshot())) : std::nullopt,
          .recorder = as_string(in.getRecorder())};
}

void write(Slot slot, const event::RunEnded&) { slot.event.initRunEnded(); }

event::RunEnded read(schema::RunEnded::Reader) { return {}; }

void write(Slot slot, const event::ActionStarted& body) {
  auto out = slot.event.initActionStarted();
  out.setTool(as_data(body.tool));
  out.setCommand(as_data(body.command));
  write(out.initArgv(body.argv.size()), body.argv);
  out.setTimeout(body.timeout);
  out.setHasInput(body.has_input);
  out.setActor(static_cast<schema::Actor>(body.actor));
  out.setCallId(as_data(body.call_id));
  out.setOrigin(body.origin);
  out.setArguments(as_data(body.arguments));
  out.setAgent(as_data(body.agent));
  out.setDirectory(as_data(body.directory));
  write(out.initEnvironmentChanges(body.environment_changes.size()), body.environment_changes);
  out.setStage(as_data(body.stage));
  out.setUndo(static_cast<schema::Undo>(body.undo));
}

event::ActionStarted read(schema::ActionStarted::Reader in) {
  return {.tool = as_string(in.getTool()),
          .command = as_string(in.getCommand()),
          .argv = read(in.getArgv()),
          .timeout = in.getTimeout(),
          .has_input = in.getHasInput(),
          .actor = read_enum<event::Actor>(in.getActor()),
          .call_id = as_string(in.getCallId()),
          .origin = in.getOrigin(),
          .arguments = as_string(in.getArguments()),
          .agent = as_string(in.getAgent()),
          .directory = as_string(in.getDirectory()),
          .environment_changes = read(in.getEnvironmentChanges()),
          .stage = as_string(in.getStage()),
          .undo = read_enum<event::Undo>(in.getUndo())};
}

void write(Slot slot, const event::StreamData& body) {
  auto out = slot.event.initStreamData();
  out.setStream(static_cast<schema::Stream>(body.stream));
  write(out.initContent(), body.content);
}

event::StreamData read(schema::StreamData::Reader in) {
  return {.stream = read_enum<Stream>(in.getStream()), .content = read(in.getContent())};
}

void write(Slot slot, const event::ActionEnded& body) {
  auto out = slot.event.initActionEnded();
  out.setEnding(static_cast<schema::Ending>(body.ending));
  if (body.exit_code) out.initExitCode().setValue(*body.exit_code);
}

event::ActionEnded read(schema::ActionEnded::Reader in) {
  return {.ending = read_enum<event::Ending>(in.getEnding()),
          .exit_code = in.hasExitCode() ? std::optional(in.getExitCode().getValue()) : std::nullopt};
}

void write(Slot slot, const event::Said& body) {
  auto out = slot.event.initSaid();
  out.setSpeaker(static_cast<schema::Speaker>(body.speaker));
  write(out.initText(), body.text);
  out.setAgent(as_data(body.agent));
}

event::Said read(schema::Said::Reader in) {
  return {.speaker = read_enum<event::Speaker>(in.getSpeaker()),
          .text = read(in.getText()),
          .agent = as_string(in.getAgent())};
}

void write(Slot slot, const event::Assigned&) { slot.event.initAssigned(); }

event::Assigned read(schema::Assigned::Reader) { return {}; }

void write(Slot slot, const event::ProcessStarted& body) {
  auto out = slot.event.initProcessStarted();
  out.setParent(body.parent);
  out.setPid(body.pid);
}

event::ProcessStarted read(schema::ProcessStarted::Reader in) { return {.parent = in.getParent(), .pid = in.getPid()}; }

void write(Slot slot, const event::Executed& body) {
  auto out = slot.event.initExecuted();
  out.setProgram(as_data(body.program));
  write(out.initArgv(body.argv.size()), body.argv);
  out.setDirectory(as_data(body.directory));
  write(out.initEnvironmentChanges(body.environment_changes.size()), body.environment_changes);
}

event::Executed read(schema::Executed::Reader in) {
  return {.program = as_string(in.getProgram()),
          .argv = read(in.getArgv()),
          .directory = as_string(in.getDirectory()),
          .environment_changes = read(in.getEnvironmentChanges())};
}

void write(Slot slot, const event::ProcessExited& body) {
  auto out = slot.event.initProcessExited();
  if (body.exit_code) out.initExitCode().setValue(*body.exit_code);
}

event::ProcessExited read(schema::ProcessExited::Reader in) {
  return {.exit_code = in.hasExitCode() ? std::optional(in.getExitCode().getValue()) : std::nullopt};
}

void write(Slot slot, const event::FileFound& body) {
  auto out = slot.event.initFileFound();
  out.setFile(body.file);
  out.setPath(as_data(body.path));
  write(out.initState(), body.state);
}

event::FileFound read(schema::FileFound::Reader in) {
  return {.file = in.getFile(), .path = as_string(in.getPath()), .state = read(in.getState())};
}

void write(Slot slot, const event::FileChanged& body) {
  auto out = slot.event.initFileChanged();
  out.setFile(body.file);
  out.setChange(static_cast<schema::Change>(body.change));
  out.setSince(slot.sequence - body.since);
  write(out.initState(), body.state);
}

event::FileChanged read(schema::FileChanged::Reader in, Sequence sequence) {
  return {.file = in.getFile(),
          .change = read_enum<event::Change>(in.getChange()),
          .since = sequence - in.getSince(),
          .state = read(in.getState())};
}

void write(Slot slot, const event::Linked& body) {
  auto out = slot.event.initLinked();
  out.setFile(body.file);
  out.setPath(as_data(body.path));
}

event::Linked read(schema::Linked::Reader in) { return {.file = in.getFile(), .path = as_string(in.getPath())}; }

void write(Slot slot, const event::Unlinked& body) {
  auto out = slot.event.initUnlinked();
  out.setFile(body.file);
  out.setPath(as_data(body.path));
}

event::Unlinked read(schema::Unlinked::Reader in) { return {.file = in.getFile(), .path = as_string(in.getPath())}; }

void write(Slot slot, const event::Renamed& body) {
  auto out = slot.event.initRenamed();
  out.setFrom(as_data(body.from));
  out.setTo(as_data(body.to));
  out.setExchanged(body.exchanged);
}

event::Renamed read(schema::Renamed::Reader in) {
  return {.from = as_string(in.getFrom()), .to = as_string(in.getTo()), .exchanged = in.getExchanged()};
}

void write(Slot slot, const event::ChannelOpened& body) {
  auto out = slot.event.initChannelOpened();
  out.setChannel(body.channel);
  out.setKind(static_cast<schema::ChannelKind>(body.kind));
  out.setName(as_data(body.name));
  out.setFile(body.file);
}

event::ChannelOpened read(schema::ChannelOpened::Reader in) {
  return {.channel = in.getChannel(),
          .kind = read_enum<event::ChannelKind>(in.getKind()),
          .name = as_string(in.getName()),
          .file = in.getFile()};
}

void write(Slot slot, const event::Flow& body) {
  auto out = slot.event.initFlow();
  out.setObject(body.object);
  out.setDirection(static_cast<schema::Direction>(body.direction));
  out.setSince(slot.sequence - body.since);
  out.setUntil(slot.sequence - body.until);
}

event::Flow read(schema::Flow::Reader in, Sequence sequence) {
  return {.object = in.getObject(),
          .direction = read_enum<event::Direction>(in.getDirection()),
          .since = sequence - in.getSince(),
          .until = sequence - in.getUntil()};
}

void write(Slot slot, const event::Connected& body) {
  auto out = slot.event.initConnected();
  out.setProtocol(as_data(body.protocol));
  out.setAddress(as_data(body.address));
  out.setError(body.error);
  out.setSent(body.sent);
  out.setReceived(body.received);
  out.setOutside(body.outside);
}

event::Connected read(schema::Connected::Reader in) {
  return {.protocol = as_string(in.getProtocol()),
          .address = as_string(in.getAddress()),
          .error = in.getError(),
          .sent = in.getSent(),
          .received = in.getReceived(),
          .outside = in.getOutside()};
}

void write(Slot slot, const event::Exchanged& body) {
  auto out = slot.event.initExchanged();
  out.setConnection(body.connection);
  write(out.initPieces(), body.pieces);
}

event::Exchanged read(schema::Exchanged::Reader in) { return {in.getConnection(), read(in.getPieces())}; }

void write(Slot slot, const event::Requested& body) {
  auto out = slot.event.initRequested();
  out.setConnection(body.connection);
  out.setSince(slot.sequence - body.since);
  out.setMethod(as_data(body.method));
  out.setUrl(as_data(body.url));
  out.setStatus(body.status);
  out.setSent(body.sent);
  out.setReceived(body.received);
}

event::Requested read(schema::Requested::Reader in, Sequence sequence) {
  return {.connection = in.getConnection(),
          .since = sequence - in.getSince(),
          .method = as_string(in.getMethod()),
          .url = as_string(in.getUrl()),
          .status = in.getStatus(),
          .sent = in.getSent(),
          .received = in.getReceived()};
}

void write(Slot slot, const event::Resolved& body) {
  auto out = slot.event.initResolved();
  out.setConnection(body.connection);
  out.setName(as_data(body.name));
  out.setType(as_data(body.type));
  out.setError(as_data(body.error));
  write(out.initAnswers(body.answers.size()), body.answers);
}

event::Resolved read(schema::Resolved::Reader in) {
  return {.connection = in.getConnection(),
          .name = as_string(in.getName()),
          .type = as_string(in.getType()),
          .error = as_string(in.getError()),
          .answers = read(in.getAnswers())};
}

void write(capnp::List<schema::Value>::Builder out, const std::vector<event::Value>& values) {
  for (unsigned index = 0; index < values.size(); ++index) {
    if (values[index]) out[index].setText(as_data(*values[index]));
  }
}

std::vector<event::Value> read(capnp::List<schema::Value>::Reader in) {
  std::vector<event::Value> values;
  for (const auto value : in)
    values.push_back(value.hasText() ? event::Value(as_string(value.getText())) : std::nullopt);
  return values;
}

void write(Slot slot, const event::Query& body) {
  auto out = slot.event.initQuery();
  out.setEngine(static_cast<schema::Engine>(body.engine));
  out.setSession(body.session);
  out.setSince(slot.sequence - body.since);
  out.setServer(as_data(body.server));
  out.setDatabase(as_data(body.database));
  write(out.initAttached(body.attached.size()), body.attached);
  out.setText(as_data(body.text));
  write(out.initParameters(body.parameters.size()), body.parameters);
  out.setTransaction(body.transaction);
  out.setFate(static_cast<schema::Fate>(body.fate));
  out.setError(as_data(body.error));
  out.setHasRowCount(body.row_count.has_value());
  out.setRowCount(body.row_count.value_or(0));
  write(out.initColumns(body.columns.size()), body.columns);
  auto rows = out.initRows(body.rows.size());
  for (unsigned index = 0; index < rows.size(); ++index)
    write(rows.init(index, body.rows[index].size()), body.rows[index]);
  out.setIsCut(body.is_cut);
  out.setHasMore(body.has_more);
}

event::Query read(schema::Query::Reader in, Sequence sequence) {
  event::Query body{.engine = read_enum<event::Engine>(in.getEngine()),
                    .session = in.getSession(),
                    .since = sequence - in.getSince(),
                    .server = as_string(in.getServer()),
                    .database = as_string(in.getDatabase()),
                    .attached = read(in.getAttached()),
                    .text = as_string(in.getText()),
                    .parameters = read(in.getParameters()),
                    .transaction = in.getTransaction(),
                    .fate = read_enum<event::Fate>(in.getFate()),
                    .error = as_string(in.getError()),
                    .row_count = in.getHasRowCount() ? std::optional(in.getRowCount()) : std::nullopt,
                    .columns = read(in.getColumns()),
                    .is_cut = in.getIsCut(),
                    .has_more = in.getHasMore()};
  for (const auto row : in.getRows()) body.rows.push_back(read(row));
  return body;
}

void write(Slot slot, const event::SchemaFound& body) {
  auto out = slot.event.initSchemaFound();
  out.setEngine(static_cast<schema::Engine>(body.engine));
  out.setServer(as_data(body.server));
  out.setDatabase(as_data(body.database));
  write(out.initDefinitions(body.definitions.size()), body.definitions);
}

event::SchemaFound read(schema::SchemaFound::Reader in) {
  return {.engine = read_enum<event::Engine>(in.getEngine()),
          .server = as_string(in.getServer()),
          .database = as_string(in.getDatabase()),
          .definitions = read(in.getDefinitions())};
}

void write(Slot slot, const event::Gap& body) {
  auto out = slot.event.initGap();
  out.setKind(as_data(body.kind));
  out.setDetail(as_data(body.detail));
  out.setHidesFlows(body.hides_flows);
}

event::Gap read(schema::Gap::Reader in) {
  return {.kind = as_string(in.getKind()), .detail = as_string(in.getDetail()), .hides_flows = in.getHidesFlows()};
}

void write(Slot slot, const event::ThreadStarted& body) { slot.event.initThreadStarted().setId(body.id); }

event::ThreadStarted read(schema::ThreadStarted::Reader in) { return {.id = in.getId()}; }

void write(Slot slot, const event::InputsRead& body) {
  auto out = slot.event.initInputsRead();
  out.setThread(body.thread);
  out.setKind(static_cast<schema::InputKind>(body.kind));
  out.setSource(body.source);
  out.setWidth(body.width);
  auto steps = out.initSteps(body.values.size());
  for (unsigned index = 0; index < steps.size(); ++index) {
    const uint64_t previous = index < body.width ? 0 : body.values[index - body.width];
    steps.set(index, static_cast<uint64_t>(body.values[index]) - previous);
  }
}

event::InputsRead read(schema::InputsRead::Reader in) {
  event::InputsRead body{.thread = in.getThread(),
                         .kind = read_enum<event::InputKind>(in.getKind()),
                         .source = in.getSource(),
                         .width = in.getWidth()};
  if (body.width == 0 || in.getSteps().size() % body.width != 0) throw Error("an event's inputs are damaged");
  for (const uint64_t step : in.getSteps()) {
    const uint64_t previous = body.values.size() < body.width ? 0 : body.values[body.values.size() - body.width];
    body.values.push_back(static_cast<int64_t>(previous + step));
  }
  return body;
}

void write(Slot slot, const event::Listed& body) {
  auto out = slot.event.initListed();
  out.setDirectory(body.directory);
  write(out.initNames(), body.names);
}

event::Listed read(schema::Listed::Reader in) { return {.directory = in.getDirectory(), .names = read(in.getNames())}; }

void write(Slot slot, const event::Stamped& body) {
  auto out = slot.event.initStamped();
  out.setFile(body.file);
  out.setOnlyAccessed(body.only_accessed);
  write(out.initState(), body.state);
}

event::Stamped read(schema::Stamped::Reader in) {
  return {.file = in.getFile(), .only_accessed = in.getOnlyAccessed(), .state = read(in.getState())};
}

void write(Slot slot, const event::Progressed& body) {
  auto out = slot.event.initProgressed();
  out.setSteps(body.steps);
  out.setWritten(body.written);
}

event::Progressed read(schema::Progressed::Reader in) { return {.steps = in.getSteps(), .written = in.getWritten()}; }

void write(Slot slot, const event::Strayed& body) {
  auto out = slot.event.initStrayed();
  out.setKind(as_data(body.kind));
  out.setDetail(as_data(body.detail));
}

event::Strayed read(schema::Strayed::Reader in) {
  return {.kind = as_string(in.getKind()), .detail = as_string(in.getDetail())};
}

void write(Slot slot, const event::Scored& body) { write(slot.event.initScored(), body); }
void write(Slot slot, const event::Shown& body) { write(slot.event.initShown(), body); }
void write(Slot slot, const event::Judged& body) { write(slot.event.initJudged(), body); }
void write(Slot slot, const event::Decided& body) { write(slot.event.initDecided(), body); }
void write(Slot slot, const event::RolledBack& body) { write(slot.event.initRolledBack(), body); }
void write(Slot slot, const event::Minimized& body) { write(slot.event.initMinimized(), body); }

EventBody read_body(schema::Event::Reader in, Sequence sequence) {
  switch (in.which()) {
    case schema::Event::RUN_STARTED:
      return read(in.getRunStarted());
    case schema::Event::RUN_ENDED:
      return read(in.getRunEnded());
    case schema::Event::ACTION_STARTED:
      return read(in.getActionStarted());
    case schema::Event::STREAM_DATA:
      return read(in.getStreamData());
    case schema::Event::ACTION_ENDED:
      return read(in.getActionEnded());
    case schema::Event::PROCESS_STARTED:
      return read(in.getProcessStarted());
    case schema::Event::EXECUTED:
      return read(in.getExecuted());
    case schema::Event::PROCESS_EXITED:
      return read(in.getProcessExited());
    case schema::Event::FILE_FOUND:
      return read(in.getFileFound());
    case schema::Event::FILE_CHANGED:
      return read(in.getFileChanged(), sequence);
    case schema::Event::LINKED:
      return read(in.getLinked());
    case schema::Event::UNLINKED:
      return read(in.getUnlinked());
    case schema::Event::RENAMED:
      return read(in.getRenamed());
    case schema::Event::CHANNEL_OPENED:
      return read(in.getChannelOpened());
    case schema::Event::FLOW:
      return read(in.getFlow(), sequence);
    case schema::Event::CONNECTED:
      return read(in.getConnected());
    case schema::Event::GAP:
      return read(in.getGap());
    case schema::Event::THREAD_STARTED:
      return read(in.getThreadStarted());
    case schema::Event::INPUTS_READ:
      return read(in.getInputsRead());
    case schema::Event::LISTED:
      return read(in.getListed());
    case schema::Event::STAMPED:
      return read(in.getStamped());
    case schema::Event::PROGRESSED:
      return read(in.getProgressed());
    case schema::Event::STRAYED:
      return read(in.getStrayed());
    case schema::Event::MINIMIZED:
      return read(in.getMinimized());
    case schema::Event::EXCHANGED:
      return read(in.getExchanged());
    case schema::Event::REQUESTED:
      return read(in.getRequested(), sequence);
    case schema::Event::RESOLVED:
      return read(in.getResolved());
    case schema::Event::QUERY:
      return read(in.getQuery(), sequence);
    case schema::Event::SCHEMA_FOUND:
      return read(in.getSchemaFound());
    case schema::Event::SAID:
      return read(in.getSaid());
    case schema::Event::SCORED:
      return read(in.getScored());
    case schema::Event::ASSIGNED:
      return read(in.getAssigned());
    case schema::Event::SHOWN:
      return read(in.getShown());
    case schema::Event::JUDGED:
      return read(in.getJudged());
    case schema::Event::DECIDED:
      return read(in.getDecided());
    case schema::Event::ROLLED_BACK:
      return read(in.getRolledBack());
  }
  refuse_unknown("the kind", in.which());
}

}  // namespace

void write(schema::Content::Builder out, const Content& content) {
  out.setDigest(as_data(content.digest.raw()));
  out.setSize(content.size);
  out.setStored(content.stored);
}

Content read(schema::Content::Reader in) {
  return {.digest = Digest::from_raw(as_view(in.getDigest())), .size = in.getSize(), .stored = in.getStored()};
}

void write(schema::FileState::Builder out, const FileState& state) {
  out.setKind(static_cast<schema::FileKind>(state.kind));
  out.setMode(state.mode);
  out.setUid(state.uid);
  out.setGid(state.gid);
  out.setLinks(state.links);
  out.setDevice(state.device);
  out.setInode(state.inode);
  out.setSize(state.size);
  out.setBlocks(state.blocks);
  out.setAccessed(state.accessed);
  out.setModified(state.modified);
  out.setChanged(state.changed);
  out.setBorn(state.born);
  if (state.content) write(out.initContent(), *state.content);
  if (!state.target.empty()) out.setTarget(as_data(state.target));
}

FileState read(schema::FileState::Reader in) {
  return {.kind = read_enum<FileKind>(in.getKind()),
          .mode = in.getMode(),
          .uid = in.getUid(),
          .gid = in.getGid(),
          .links = in.getLinks(),
          .device = in.getDevice(),
          .inode = in.getInode(),
          .size = in.getSize(),
          .blocks = in.getBlocks(),
          .accessed = in.getAccessed(),
          .modified = in.getModified(),
          .changed = in.getChanged(),
          .born = in.getBorn(),
          .content = in.hasContent() ? std::optional(read(in.getContent())) : std::nullopt,
          .target = as_string(in.getTarget())};
}

void write(schema::Event::Builder out, const Event& event, Nanoseconds previous) {
  out.setElapsed(static_cast<Nanoseconds>(static_cast<uint64_t>(event.time) - static_cast<uint64_t>(previous)));
  out.setAction(event.author.action);
  out.setProcess(event.author.process);
  std::visit([&](const auto& body) { write(Slot{out, event.sequence}, body); }, event.body);
}

Event read(schema::Event::Reader in, Sequence sequence, Nanoseconds previous) {
  return {.sequence = sequence,
          .time = static_cast<Nanoseconds>(static_cast<uint64_t>(previous) + static_cast<uint64_t>(in.getElapsed())),
          .author = {.action = in.getAction(), .process = in.getProcess()},
          .body = read_body(in, sequence)};
}

}  // namespace backtrail
