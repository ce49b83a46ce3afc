#include "cli/certificate/certificate.h"

#include <functional>

#include "base/base64.h"
#include "base/error.h"
#include "cli/certificate/document.h"
#include "tests/end_to_end/site.h"

namespace backtrail {
namespace {

std::string certify(const Site& site, Words words) {
  words.insert(words.begin(), "certify");
  const Outcome outcome = site.backtrail(words);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

/// Empty if the certificate holds.
std::string objection_to(const Site& site, const std::string& text) {
  write_file(site.path("checked.json"), text);
  try {
    certificates::check(site.path("checked.json"));
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// With a store that does not exist.
Outcome verify_elsewhere(const Site& site, const std::string& text, Words options = {}) {
  write_file(site.path("certificate.json"), text);
  options.insert(options.begin(), {"--store", site.path("nowhere"), "verify", site.path("certificate.json")});
  return site.backtrail(options);
}

void record_two_actions(Site& site) {
  site.shell("echo one > in");
  site.start({"--env", "TOKEN=of-the-run"});
  site.act("echo first-action");
  CHECK(site.attempt("cat in | tee out; exit 3 # \xff\x1b").status == 3);
  site.stop();
}

void for_each_place(const json& value, const json::json_pointer& place,
                    const std::function<void(const json::json_pointer&)>& visit) {
  visit(place);
  if (!value.is_structured()) return;
  for (const auto& member : value.items()) for_each_place(member.value(), place / member.key(), visit);
}

json other_than(const json& value) {
  if (value.is_string()) return value.get<std::string>() + ' ';
  if (value.is_boolean()) return !value.get<bool>();
  if (value.is_number()) return value.get<int64_t>() + 1;
  return value.is_null() ? json(0) : json();
}

/// The texts in which the value at `place` is changed, added to, removed or doubled.
std::vector<std::string> forgeries_at(const json& whole, const json::json_pointer& place) {
  std::vector<std::string> texts;
  const auto forge = [&](const json::json_pointer& at, const std::function<void(json&)>& change) {
    json copy = whole;
    change(copy[at]);
    texts.push_back(copy.dump());
  };
  const json& value = whole.at(place);
  forge(place, [](json& old) { old = other_than(old); });
  if (value.is_number()) forge(place, [](json& old) { old = old.get<double>() + 0.5; });
  if (value.is_object()) forge(place, [](json& old) { old["added"] = nullptr; });
  if (value.is_array()) forge(place, [](json& old) { old.push_back(nullptr); });
  if (place.empty()) return texts;
  const json::json_pointer above = place.parent_pointer();
  if (whole.at(above).is_array()) {
    forge(above, [&](json& parent) { parent.erase(std::stoul(place.back())); });
    forge(above, [&](json& parent) { parent.push_back(value); });
  } else {
    forge(above, [&](json& parent) { parent.erase(place.back()); });
    forge(above, [&](json& parent) { parent["~twin~"] = value; });
    texts.back().replace(texts.back().find("~twin~"), 6, place.back());
  }
  return texts;
}

TEST_CASE("an audit path leads to the root from its own place alone") {
  MerkleTree tree;
  std::vector<Digest> leaves;
  for (uint64_t size = 1; size <= 20; ++size) {
    tree.append(leaves.emplace_back(leaf_hash(std::to_string(size))));
    const MerkleProver prover(leaves);
    for (uint64_t index = 0; index < size; ++index) {
      std::vector<Digest> path = prover.path(index);
      for (uint64_t claimed = 0; claimed <= size; ++claimed) {
        REQUIRE((root_by_path(leaves[index], claimed, size, path) == tree.root()) == (claimed == index));
      }
      path.push_back(tree.root());
      REQUIRE_FALSE(root_by_path(leaves[index], index, size, path));
    }
  }
}

TEST_CASE("a certificate says what its action did, and fails with any field changed, added, removed or doubled") {
  Site site;
  record_two_actions(site);
  const std::string text = certify(site, {site.run(), "2"});
  const json whole = json::parse(text);
  CHECK(whole["action"]["command"] == "cat in | tee out; exit 3 # \\xff\x1b");
  CHECK(whole["outcome"]["exit_code"] == 3);
  CHECK(whole["decision"] == "none");
  CHECK(whole["policy"]["sha256"].is_null());
  CHECK(whole["enforcement"]["level"] == "observed");
  CHECK(whole["boundary"]["stdout"]["sha256"] == sha256("one\n").hex());
  CHECK(whole["boundary"]["files_changed"]["items"][0]["after"] == sha256("one\n").hex());
  CHECK(whole["boundary"]["files_read"]["items"][0] == "in");
  for (const char* undisclosed : {"first-action", "of-the-run", "\x1b"}) CHECK(text.find(undisclosed) == text.npos);

  REQUIRE(objection_to(site, whole.dump()).empty());
  size_t tried = 0;
  for_each_place(whole, json::json_pointer(), [&](const json::json_pointer& place) {
    INFO(place.to_string());
    for (const std::string& forgery : forgeries_at(whole, place)) {
      CHECK_FALSE(objection_to(site, forgery).empty());
      ++tried;
    }
  });
  CHECK(tried > 300);
  for (const std::string& broken : {text + text, text + '\0' + 'x', text.substr(0, 99), std::string(99999, '[')}) {
    CHECK_FALSE(objection_to(site, broken).empty());
  }

  const std::string key = site.path("store/key.pub");
  const Outcome unkeyed = verify_elsewhere(site, text);
  CHECK(unkeyed.status == 0);
  CHECK_THAT(unkeyed.out, mentions("signer unverified"));
  CHECK(verify_elsewhere(site, text, {"--key", whole["issuer"]}).status == 0);
  CHECK(verify_elsewhere(site, text, {"--key", std::string(64, 'a')}).status == 1);
  CHECK(verify_elsewhere(site, text, {"--key", site.path("store/key")}).status == 2);
  CHECK(verify_elsewhere(site, forgeries_at(whole, json::json_pointer("/decision"))[0], {"--key", key}).status == 1);
  std::string from_windows = "\xef\xbb\xbf\r\n";
  for (const char byte : whole.dump(8, ' ', true)) from_windows += byte == '\n' ? "\r\n" : std::string(1, byte);
  CHECK(json::parse(verify_elsewhere(site, from_windows, {"--key", key, "--json"}).out)["signer_verified"] == true);
  CHECK_FALSE(site.has("nowhere"));
}

TEST_CASE("a run from a bundle keeps its own log's key, and its batches refute an issuer that lies") {
  Site origin;
  record_two_actions(origin);
  const Site site;
  const std::string bundle = site.path("run.bundle");
  REQUIRE(origin.backtrail({"export", origin.run(), "-o", bundle}).status == 0);
  REQUIRE(site.backtrail({"import", bundle}).status == 0);
  CHECK(site.backtrail({"verify", bundle, "--key", origin.path("store/key.pub")}).status == 0);
  CHECK(site.backtrail({"verify", bundle, "--key", site.path("store/key.pub")}).status == 1);

  const std::string text = certify(site, {origin.run(), "2", "--with-batches"});
  const json whole = json::parse(text);
  CHECK_THAT(origin.read("store/key.pub"), mentions(whole["log"]["key"].get<std::string>()));
  CHECK_THAT(verify_elsewhere(site, text, {"--key", site.path("store/key.pub")}).out, mentions("came in a bundle"));
  CHECK(verify_elsewhere(site, text, {"--key", origin.path("store/key.pub")}).status == 1);

  const NoteSigner liar(site.read("store/key"));
  const auto objection_to_lie = [&](const std::string& place, const json& value) {
    json lie = whole;
    lie.erase("signature");
    lie[json::json_pointer(place)] = value;
    const std::string note = liar.sign("backtrail-certificate/1\n" + to_base64(sha256(lie.dump()).raw()) + '\n');
    lie["signature"] = note.substr(note.rfind(' ') + 1, note.size() - note.rfind(' ') - 2);
    return objection_to(site, lie.dump());
  };
  CHECK(objection_to_lie("/outcome/exit_code", 3).empty());
  CHECK_THAT(objection_to_lie("/outcome/exit_code", 0), mentions("not what its batches record"));
  CHECK_THAT(objection_to_lie("/log/leaves/0/hash", to_base64(sha256("").raw())), mentions("not in the log"));
  CHECK_THAT(objection_to_lie("/log/leaves/0/batch", "AAAA"), mentions("not the one that is proved"));
  CHECK_THAT(objection_to_lie("/log/leaves", json::array()), mentions("malformed"));
  CHECK_THAT(objection_to_lie("/run/id", "another"), mentions("not of its run"));
}

TEST_CASE("an imported action has a certificate of the same form") {
  Site site;
  record_two_actions(site);
  write_file(site.path("chat.json"), R"({"messages": [{"role": "assistant", "tool_calls": [{"id": "c",
    "type": "function", "function": {"name": "bash", "arguments": "{\"command\": \"ls\"}"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "a"}]})");
  const std::string run = site.ask({"import", site.path("chat.json")})["runs"][0];
  const json imported = json::parse(certify(site, {run, "1"}));
  CHECK(imported["enforcement"]["level"] == "observed");
  CHECK(imported["enforcement"]["traced"] == false);
  CHECK(objection_to(site, imported.dump()).empty());
  const json recorded = json::parse(certify(site, {site.run(), "1"}));
  for (const auto& member : recorded.items()) {
    if (member.value().is_object()) CHECK(imported.at(member.key()).size() == member.value().size());
  }
  CHECK_THAT(site.backtrail({"certify", run, "2"}).err, mentions("no action 2"));
  CHECK_THAT(site.backtrail({"certify", run, "1", "--replay", site.run()}).err, mentions("not a finished replay"));
}

TEST_CASE("under a policy, a certificate names the policy, its rulings and who approved") {
  Site site;
  const std::string policy = R"(rule = [
    { id = "no-rm", on = "call", command = "^rm", outcome = "block", reason = "keep it" },
    { id = "ask", on = "call", command = "^deploy", outcome = "hold", reason = "ask first" }])";
  write_file(site.path("policy.toml"), policy);
  site.start({"--policy", site.path("policy.toml")});
  site.act("true");
  CHECK(site.attempt("rm canary").status == 126);
  RunningProgram held(site.action("deploy=1"));
  while (site.ask({"approve", "--list"}).at("held").empty()) continue;
  CHECK(site.backtrail({"certify", site.run(), "3"}).status == 2);
  REQUIRE(site.backtrail({"approve", site.run(), "--by", "release-desk"}).status == 0);
  REQUIRE(held.wait().status == 0);

  std::vector<json> all;
  for (const char* action : {"1", "2", "3"}) {
    const json& certificate = all.emplace_back(json::parse(certify(site, {site.run(), action, "--with-batches"})));
    CHECK(certificate["policy"]["sha256"] == sha256(policy).hex());
    CHECK(certificate["enforcement"]["level"] == "gated");
    CHECK(objection_to(site, certificate.dump()).empty());
  }
  CHECK(all[0]["decision"] == "allowed");
  CHECK(all[1]["decision"] == "blocked");
  CHECK(all[1]["outcome"]["ending"] == "blocked");
  CHECK(all[1]["decisions"][0]["rule"] == "no-rm");
  CHECK(all[2]["decision"] == "approved");
  CHECK_THAT(all[2]["approved_by"].dump(), mentions("release-desk"));
}

TEST_CASE("a replay's verdict can be attached") {
  NEEDS_CONTAINER;
  Site site;
  site.start();
  site.act("echo a > f");
  site.act("cat f");
  site.stop();
  const auto attached = [&](Words options) {
    options.insert(options.begin(), {"replay", site.run(), "--json"});
    const std::string replay = json::parse(site.backtrail(options).out)["run"];
    return json::parse(certify(site, {site.run(), "2", "--replay", replay}))["replay"];
  };
  CHECK(attached({})["verdict"] == "identical");
  CHECK(attached({"--until", "1"})["verdict"] == "not_run");
  const json varied = attached({"--skip", "1", "--check", "test -e f"});
  CHECK(varied["verdict"] == "diverged");
  CHECK(varied["skipped"] == json::array({1}));
  CHECK(varied["check"]["exit_code"] == 1);
}

}  // namespace
}  // namespace backtrail
