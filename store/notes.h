// What is said about a run afterwards. A sealed run never changes, so each addition is a note: a small log of its own,
// hashed, signed, verified and exported as runs are.
//
// A note's id is ~TOPIC.RUN.RANDOM. So one scan finds a topic's notes on all runs, and listing the runs reads none.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/store.h"

namespace backtrail {

constexpr std::string_view note_mark = "~";

/// Its notes hold nothing but their start, whose labels are changes to the run's.
constexpr std::string_view label_topic = "labels";

/// What the ids of a topic's notes begin with: of those about `run`, if it is given. A topic is spelt as a run's id is.
std::string note_prefix(std::string_view topic, std::string_view run = {});
std::string make_note_id(std::string_view topic, std::string_view run);
bool is_note_id(std::string_view id);
/// The id of the run that a note is about.
std::string_view subject_of(std::string_view note);

/// Event 0 of a note about `run`.
event::RunStarted note_start(std::string_view run, std::string name, Labels labels = {});
/// Stores a whole note, whose events name no content, and returns its id once it is durable. For more, use a RunWriter.
std::string write_note(Store& store, std::string_view topic, const event::RunStarted& start,
                       std::vector<Event> events = {});

/// The topics that have notes and begin so, in order.
std::vector<std::string> note_topics(Store& store, std::string_view topic_prefix = {});
/// The name that the first of a topic's notes has.
std::string name_of_topic(Store& store, std::string_view topic);
/// Of every topic.
std::vector<RunSummary> notes_about(Store& store, std::string_view run);
/// Gives the events of all notes whose ids begin so, note by note in the order of their ids, with one scan.
void read_notes(Store& store, std::string_view id_prefix,
                const std::function<void(const std::string& note, Event&& event)>& sink);

/// An empty value takes its label away.
void change_labels(Labels& labels, const Labels& changes);
void write_labels(Store& store, std::string_view run, const Labels& changes);

}  // namespace backtrail
