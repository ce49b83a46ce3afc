#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/path.h"
#include "cli/certificate/certificate.h"
#include "cli/certificate/claims.h"
#include "cli/certificate/document.h"
#include "cli/certificate/rollbacks.h"
#include "cli/record_json.h"
#include "recorder/undo/rollback.h"
#include "store/backend.h"
#include "store/format/directory.h"
#include "store/format/keys.h"
#include "store/format/signer.h"
#include "store/workspace_state.h"

namespace backtrail::certificates {
namespace {

NoteSigner store_signer(const Store& store) {
  try {
    return NoteSigner(read_file(join_path(store.directory(), store_file::private_key)));
  } catch (const Error& error) {
    throw Error(fmt::format("this store cannot sign: {}", error.what()),
                "certify in the store that has the key, or export the run and import it into a store of your own");
  }
}

/// Reads a run's batches up to one checkpoint, so that all that is claimed comes from the very bytes that are proved.
class Issuer {
 public:
  Issuer(Store& store, const RunSummary& run, const Order& order)
      : store_(store),
        run_(run),
        order_(order),
        head_(decode_head(store.backend().get(keys::of_run(keys::heads, run.id)).value_or(""))),
        history_(store, run),
        activity_(order.action),
        rollbacks_(order.action) {}

  Issued issue() && {
    const NoteSigner signer = store_signer(store_);
    const NoteVerifier log_key = signer_of(run_.id, head_, signer.verifier());
    store_.backend().for_each({.prefix = keys::of_run(keys::batches, run_.id)}, [&](const KeyValue& record) {
      if (keys::end_in(record.key) <= head_.events) read_batch(record.value);
    });
    if (log_key.open(head_.checkpoint) != checkpoint_text(run_.id, tree_) || start_ != run_.start) {
      throw Error(fmt::format("run {} is not what was signed, so nothing in it can be certified", run_.id),
                  fmt::format("`backtrail verify {}` finds the damage", run_.id));
    }
    const Action action = history_.action(order_.action);
    if (!action.end && run_.state == RunState::live) {
      throw Error(fmt::format("action {} is still running", action.index), "certify it once it has ended");
    }
    for (const Event& event : undo::noted_rollbacks(store_, run_.id)) rollbacks_.apply(event, Rollbacks::Source::note);

    Json claims = Json::object({{"format", format_name}, {"run", run_json(run_)}});
    claims.merge(conduct_.json(!start_.setting.policy.empty()))
        .set("rollbacks", rollbacks_.json())
        .set("policy", policy_json(start_.setting))
        .set("enforcement", enforcement_json(start_, action))
        .set("boundary", boundary_json(store_, start_.setting, action, activity_.activity()))
        .set("replay", order_.replay ? replay_json(store_, run_, action.index, *order_.replay) : Json())
        .set("log", log_json(log_key));
    issued_.text = sign(std::move(claims), signer);
    issued_.issuer = signer.verifier().encode();
    return std::move(issued_);
  }

 private:
  struct Leaf {
    uint64_t index = 0;
    std::string batch;  ///< Empty unless it is to be disclosed.
  };

  void read_batch(const std::string& bytes) {
    const std::vector<Event> events = decode_batch(bytes);
    const size_t own = std::ranges::count_if(events, [&](const Event& event) { return read_event(event); });
    if (own > 0) {
      leaves_.push_back({hashes_.size(), order_.with_batches ? bytes : ""});
      issued_.other_events += events.size() - own;
      issued_.has_run_setting |= hashes_.empty();
    }
    tree_.append(hashes_.emplace_back(leaf_hash(bytes)));
  }

  /// Returns whether the certificate rests on it.
  bool read_event(const Event& event) {
    if (const auto* start = event.as<event::RunStarted>()) start_ = *start;
    history_.apply(event);
    activity_.apply(event, history_.tree());
    if (rollbacks_.apply(event, Rollbacks::Source::log)) return true;
    if (event.author.action != order_.action) return false;
    conduct_.apply(event);
    return true;
  }

  Json log_json(const NoteVerifier& log_key) const {
    const MerkleProver prover(hashes_);
    const auto leaf_json = [&](const Leaf& leaf) {
      return Json::object({{"index", leaf.index},
                           {"hash", to_base64(hashes_[leaf.index].raw())},
                           {"proof", Json::array(prover.path(leaf.index),
                                                 [](const Digest& hash) { return Json(to_base64(hash.raw())); })},
                           {"batch", order_.with_batches ? Json(to_base64(leaf.batch)) : Json()}});
    };
    return Json::object(
        {{"key", log_key.encode()}, {"checkpoint", head_.checkpoint}, {"leaves", Json::array(leaves_, leaf_json)}});
  }

  Store& store_;
  const RunSummary& run_;
  const Order& order_;
  RunHead head_;
  event::RunStarted start_;
  HistoryReader history_;
  ActivityReader activity_;
  Conduct conduct_;
  Rollbacks rollbacks_;
  MerkleTree tree_;
  std::vector<Digest> hashes_;
  std::vector<Leaf> leaves_;
  Issued issued_;
};

}  // namespace

Issued issue(Store& store, const RunSummary& run, const Order& order) {
  if (order.action == 0 || order.action > run.actions) throw no_such_action(run.id, order.action, run.actions);
  return Issuer(store, run, order).issue();
}

}  // namespace backtrail::certificates
