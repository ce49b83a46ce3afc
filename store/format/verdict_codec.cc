#include "store/format/verdict_codec.h"

#include <cmath>

#include "store/format/event_codec.h"
#include "store/format/fields.h"

namespace backtrail {
namespace {

kj::ArrayPtr<const ActionIndex> as_list(const std::vector<ActionIndex>& actions) {
  return {actions.data(), actions.size()};
}

std::vector<ActionIndex> read_actions(capnp::List<ActionIndex>::Reader in) {
  std::vector<ActionIndex> actions;
  actions.reserve(in.size());
  for (const ActionIndex action : in) actions.push_back(action);
  return actions;
}

}  // namespace

void write(schema::Scored::Builder out, const event::Scored& body) {
  out.setScorer(as_data(body.scorer));
  out.setHasScore(body.score.has_value());
  out.setScore(body.score.value_or(0));
  out.setExplanation(as_data(body.explanation));
}

event::Scored read(schema::Scored::Reader in) {
  return {.scorer = as_string(in.getScorer()),
          .score = in.getHasScore() ? std::optional(in.getScore()) : std::nullopt,
          .explanation = as_string(in.getExplanation())};
}

void write(schema::Shown::Builder out, const event::Shown& body) {
  write(out.initInput(), body.input);
  out.setActions(as_list(body.actions));
}

event::Shown read(schema::Shown::Reader in) {
  return {.input = read(in.getInput()), .actions = read_actions(in.getActions())};
}

void write(schema::Judged::Builder out, const event::Judged& body) {
  out.setSample(body.sample);
  out.setScore(body.score.value_or(NAN));
  out.setFailure(static_cast<schema::Failure>(body.failure));
  out.setReason(as_data(body.reason));
  out.setCited(as_list(body.cited));
  if (body.reply) write(out.initReply(), *body.reply);
  out.setInputTokens(body.input_tokens);
  out.setOutputTokens(body.output_tokens);
  out.setDuration(body.duration);
  out.setAttempts(body.attempts);
}

event::Judged read(schema::Judged::Reader in) {
  const auto failure = read_enum<event::Failure>(in.getFailure());
  return {.sample = in.getSample(),
          .score = failure == event::Failure::none && !std::isnan(in.getScore()) ? std::optional(in.getScore())
                                                                                 : std::nullopt,
          .failure = failure,
          .reason = as_string(in.getReason()),
          .cited = read_actions(in.getCited()),
          .reply = in.hasReply() ? std::optional(read(in.getReply())) : std::nullopt,
          .input_tokens = in.getInputTokens(),
          .output_tokens = in.getOutputTokens(),
          .duration = in.getDuration(),
          .attempts = in.getAttempts()};
}

void write(schema::Decided::Builder out, const event::Decided& body) {
  out.setCheckpoint(static_cast<schema::Checkpoint>(body.checkpoint));
  out.setRuling(static_cast<schema::Ruling>(body.ruling));
  out.setRule(as_data(body.rule));
  out.setKind(as_data(body.kind));
  out.setSubject(as_data(body.subject));
  out.setReason(as_data(body.reason));
  out.setTicket(as_data(body.ticket));
  out.setApprover(as_data(body.approver));
  out.setWaited(body.waited);
}

event::Decided read(schema::Decided::Reader in) {
  return {.checkpoint = read_enum<event::Checkpoint>(in.getCheckpoint()),
          .ruling = read_enum<event::Ruling>(in.getRuling()),
          .rule = as_string(in.getRule()),
          .kind = as_string(in.getKind()),
          .subject = as_string(in.getSubject()),
          .reason = as_string(in.getReason()),
          .ticket = as_string(in.getTicket()),
          .approver = as_string(in.getApprover()),
          .waited = in.getWaited()};
}

void write(schema::RolledBack::Builder out, const event::RolledBack& body) {
  out.setCause(static_cast<schema::RollbackCause>(body.cause));
  out.setTo(body.to);
  out.setActions(as_list(body.actions));
  out.setIsComplete(body.is_complete);
  write(out.initPaths(body.paths.size()), body.paths);
  write(out.initLasting(body.lasting.size()), body.lasting);
}

event::RolledBack read(schema::RolledBack::Reader in) {
  return {.cause = read_enum<event::RollbackCause>(in.getCause()),
          .to = in.getTo(),
          .actions = read_actions(in.getActions()),
          .is_complete = in.getIsComplete(),
          .paths = read(in.getPaths()),
          .lasting = read(in.getLasting())};
}

void write(schema::Minimized::Builder out, const event::Minimized& body) {
  out.setCheck(as_data(body.check));
  out.setSetup(as_data(body.setup));
  auto needed = out.initNeeded(body.needed.size());
  for (unsigned index = 0; index < needed.size(); ++index) {
    needed[index].setAction(body.needed[index].action);
    needed[index].setReplay(as_data(body.needed[index].replay));
  }
  out.setReplay(as_data(body.replay));
}

event::Minimized read(schema::Minimized::Reader in) {
  event::Minimized body{
      .check = as_string(in.getCheck()), .setup = as_string(in.getSetup()), .replay = as_string(in.getReplay())};
  for (const auto needed : in.getNeeded()) body.needed.push_back({needed.getAction(), as_string(needed.getReplay())});
  return body;
}

}  // namespace backtrail
