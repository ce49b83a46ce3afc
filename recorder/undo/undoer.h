// Undoing from inside a live run, whose log must go on being a true account of the workspace.
#pragma once

#include "recorder/calls/recording.h"
#include "recorder/undo/lasting.h"
#include "recorder/undo/rollback.h"

namespace backtrail::undo {

/// One undo. No process whose changes it undoes may be alive, and the supervisor does nothing else while it lives.
class Undoer {
 public:
  /// Brings the log up to date and takes the survey. `root` is the actions' root directory.
  Undoer(recorder::Books& books, int root, Store& store, const RunSetting& setting, const Journal& journal);

  const Survey& survey() const { return survey_; }

  /// Makes it durable that the undo begins, and with that all that came before it.
  void announce(Author author, event::RolledBack rollback);
  /// Changes the files, and logs the changes and the end. What fails is among the lasting effects.
  Outcome carry_out(const LastingEffects& lasting);

 private:
  Survey look();
  void enter_restored_files();
  void append();

  recorder::Books& books_;
  int root_;
  const RunSetting& setting_;
  const Journal& journal_;
  Workspace workspace_;
  Contents contents_;
  Survey survey_;
  Author author_;
  event::RolledBack rollback_;
};

}  // namespace backtrail::undo
