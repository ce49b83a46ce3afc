// The clients that come over streamable HTTP, as one peer of one server.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "cli/mcp/http/mirror.h"
#include "cli/mcp/http/visit.h"
#include "cli/mcp/peer.h"

namespace backtrail::mcp {

/// They have finished when the last session is deleted, provided that a tool has been called, so that a mere check of
/// the server's health does not end it, and that no stateless client has called one, since those never say goodbye.
class HttpClients final : public ClientPeer {
 public:
  explicit HttpClients(HttpListener listener) : listener_(std::move(listener)) {}

  void watch(Poller& poller, bool is_heard) override;
  void send(const Message& message) override;
  void close() override;
  size_t backlog() const override;
  bool has_finished() const override { return has_finished_; }
  bool has_gone() const override { return false; }

 private:
  /// A request that the server has not answered. The server knows it by the client's own id and progress token, unless
  /// another client's request has those: then both are replaced by an alias, and put back in what the server says.
  struct Request {
    std::string session;  ///< Empty in the stateless revision.
    std::string method;
    std::string own_id;
    std::string own_token;
    std::string token;
    bool is_aliased = false;
    bool is_cancelled = false;
    uint64_t number = 0;  ///< In order of arrival.
    std::weak_ptr<Visit> visit;
  };

  struct Session {
    std::string id;
    std::weak_ptr<Visit> stream;
  };

  void advance() override;
  void serve(const std::shared_ptr<Visit>& visit);
  void post(const std::shared_ptr<Visit>& visit);
  void post_batch(const Message& batch, const std::shared_ptr<Visit>& visit);
  bool is_owed_more(const std::shared_ptr<Visit>& visit) const;
  void admit_stateless(const Message& message, const HttpHead& head) const;
  /// Rejects the visit if it names no live session. The session becomes the latest.
  bool admit_to_session(Visit& visit);
  void pass_request(Message message, const std::string& session, const std::shared_ptr<Visit>& visit);
  void pass_cancellation(const Message& message, const std::string& session);
  void cancel(const std::string& id, Request& request, std::string_view reason);
  void end_session(const std::string& session);

  void send_response(const Message& message);
  /// Whether the message is about one request, on whose stream it has then been sent.
  bool send_about_request(const Message& message);
  void send_unprompted();

  HttpListener listener_;
  HeaderMirror mirror_;
  std::list<std::shared_ptr<Visit>> visits_;
  std::list<Session> sessions_;              ///< The one that spoke last is first.
  std::map<std::string, Request> requests_;  ///< By the id that the server knows.
  std::deque<Message> unprompted_;           ///< From the server, until there is a stream to carry them.
  uint64_t request_count_ = 0;
  bool has_session_call_ = false;
  bool has_stateless_call_ = false;
  bool has_finished_ = false;
};

}  // namespace backtrail::mcp
