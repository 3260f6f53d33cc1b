// An open device, and a protection domain in it.
#pragma once

#include <infiniband/verbs.h>

#include <deque>

#include "faultproxy/soft_rdma/device/event_notifier.h"

namespace moonquake::soft {

class Nic;

/// An object that may not be destroyed while others depend on it.
class Parent {
 public:
  /// A child's reference to its parent, which counts itself.
  template <typename Object>
  class Link {
   public:
    explicit Link(Object& parent) : parent_(parent) { ++parent_.children_; }
    ~Link() { --parent_.children_; }

    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

    Object& operator*() const { return parent_; }
    Object* operator->() const { return &parent_; }

   private:
    Object& parent_;
  };

  int children() const { return children_; }

 private:
  int children_ = 0;
};

class Context : public Parent {
 public:
  Context(ibv_context& handle, Nic& nic);
  ~Context();

  ibv_context* handle() const { return &handle_; }
  Nic& nic() const { return nic_; }
  Waker& waker() { return waker_; }

  /// The device failed while this was open.
  bool lost() const { return lost_; }
  void lose();

  void raise(const ibv_async_event& event);
  bool takeEvent(ibv_async_event& event);
  /// Drops the unread events that name a QP or CQ, as the kernel does when it is destroyed.
  void forgetEvents(const void* object);

 private:
  ibv_context& handle_;
  Nic& nic_;
  Waker waker_;
  std::deque<ibv_async_event> events_;
  bool lost_ = false;
};

class ProtectionDomain : public Parent {
 public:
  ProtectionDomain(ibv_pd& handle, Context& context) : handle_(handle), context_(context) {
    handle.context = context.handle();
  }

  ibv_pd* handle() const { return &handle_; }
  Context& context() const { return *context_; }

 private:
  ibv_pd& handle_;
  Link<Context> context_;
};

}  // namespace moonquake::soft
