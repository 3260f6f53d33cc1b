#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/control/admission_table.h"
#include "engine/control/handshaker.h"
#include "engine/control/notification_inbox.h"
#include "engine/control/server_session.h"

namespace moonquake {

/// The engine as a target: it admits initiators, one session for each name and incarnation, and
/// answers their requests. Belongs to the network executor.
class Reception {
 public:
  Reception(const Runtime& runtime, Mailbox& mailbox);

  Status open();
  std::uint16_t port() const { return porch_->port(); }
  /// Stops listening, and ends every session.
  void close();
  /// While another engine holds our name, we have no sessions and open none.
  void setNameless(bool nameless);

  /// Answers requests of one type for as long as `owner` lives. `handler` is called as
  /// `Status(Visitor&, const Request&, Request::Reply&)`; an error becomes a refusal.
  template <typename Request, typename Handler>
  void serve(const Lifetime& owner, Handler handler) {
    auto answer = [handler](Visitor& visitor, const Frame& frame) {
      Request request;
      if (!wire::decode(frame.body, request)) return false;
      typename Request::Reply reply;
      const Status status = handler(visitor, request, reply);
      visitor.send(status.ok() ? encodeFrame(MessageType::kReply, frame.call, reply)
                               : refusal(frame, status.message()));
      return true;
    };
    services_.insert_or_assign(Request::kType, Service{owner.witness(), std::move(answer)});
  }

  /// As `serve`, for requests that may have to wait. `gate` is called as `void(Visitor&, done)`,
  /// and the request is handled once it has called `done(Status)`, or refused with its error.
  template <typename Request, typename Gate, typename Handler>
  void serveAfter(const Lifetime& owner, Gate gate, Handler handler) {
    auto answer = [this, gate, handler, alive = owner.witness()](Visitor& visitor,
                                                                 const Frame& frame) {
      Request request;
      if (!wire::decode(frame.body, request)) return false;
      gate(visitor, [this, handler, alive, request, token = visitor.token(),
                     call = frame.call](Status status) {
        Visitor* const caller = alive.alive() ? findByToken(token) : nullptr;
        if (caller == nullptr) return;
        typename Request::Reply reply;
        if (status.ok()) status = handler(*caller, request, reply);
        caller->send(status.ok()
                         ? encodeFrame(MessageType::kReply, call, reply)
                         : encodeFrame(MessageType::kRefusal, call, Refusal{status.message()}));
      });
      return true;
    };
    services_.insert_or_assign(Request::kType, Service{owner.witness(), std::move(answer)});
  }

  /// False if the request is malformed.
  bool answer(Visitor& visitor, const Frame& frame);
  /// Ends that session, and so destroys the visitor.
  void dismiss(Visitor& visitor);
  /// Ends the sessions of the initiators of that name, and voids their handles. After an error,
  /// what they sent may still land. `alias` is what the user called them.
  Status fence(const std::string& name, const std::string& alias);
  const Admissions& admissions() const { return admissions_; }
  bool hasSession(const std::string& name) const { return visitors_.contains(name); }

  Visitor* findByToken(std::uint64_t token);
  std::size_t visitorCount() const { return visitors_.size(); }
  void forEachVisitor(const std::function<void(Visitor&)>& visit);

 private:
  struct Service {
    Lifetime::Witness owner;
    std::function<bool(Visitor&, const Frame&)> answer;
  };

  static std::string refusal(const Frame& request, const std::string& why);
  void admit(Porch::Caller caller);
  void openSession(Porch::Caller caller);
  /// Those of one incarnation, or of all.
  void endSessions(const std::string& name, std::optional<std::uint64_t> incarnation = {});
  Status queueNotification(Admission& sender, const Notify& notify);

  const Runtime& runtime_;
  Mailbox& mailbox_;
  std::map<MessageType, Service> services_;
  Admissions admissions_;
  std::multimap<std::string, std::unique_ptr<Visitor>> visitors_;
  std::map<std::uint64_t, Visitor*> by_token_;
  bool nameless_ = false;
  std::optional<Porch> porch_;
  Lifetime lifetime_;
};

}  // namespace moonquake
