#include "engine/core/segment_table.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"
#include "engine/transports/file/open_file.h"
#include "engine/transports/intranode/initiator/local_peer.h"
#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

constexpr Duration kRefreshDelay = std::chrono::milliseconds(50);

Status nameConflictError(const std::string& alias, const std::string& name) {
  return Status::Unavailable(
      fmt::format("cannot open {}: the engine there calls itself {}, which is the name of another "
                  "engine here; give each its own rpc_server_hostname",
                  alias, name));
}

Status noSuchSegment(SegmentID id) {
  return Status::NotFound(fmt::format("segment {} is unknown: it was closed, or never opened", id));
}

/// Fails a request with an error that did not come from the peer. `transient_reason` is used unless
/// the error is a timeout or an invalid argument.
void failOpen(const SegmentTable::OpenRequest& request, const Status& status,
              FailureReason transient_reason = FailureReason::kPeerDown) {
  TaskFailure failure{transient_reason, status.message()};
  if (status.code() == Status::Code::kTimeout) failure.reason = FailureReason::kTimeout;
  if (status.code() == Status::Code::kInvalidArgument) failure.reason = FailureReason::kDenied;
  request.done({nullptr, status, failure});
}

}  // namespace

SegmentTable::SegmentTable(ControlService& control, const MemoryRegistry& registry)
    : control_(control), runtime_(control.runtime), registry_(registry) {
  auto self = std::make_shared<PeerRef>();
  self->name = runtime_.name;
  local_ = std::make_shared<SegmentHandle>(std::move(self), SegmentDescription{});
  entries_.emplace(LOCAL_SEGMENT_ID, SegmentTableEntry{local_});
  // A restarted initiator gets no handle while a copy by its predecessor could still overwrite its
  // writes.
  control.server.serveLater<DescribeSegmentRequest>(
      lifetime_, [this](ServerSession& session, const DescribeSegmentRequest&,
                        const ControlServer::Respond<DescribeSegmentRequest>& respond) {
        control_.exporter.attachedPeers().drainOldIncarnations(
            session, lifetime_.guard([this, respond](const Status& status) {
              respond(status, {registry_.describe(),
                               static_cast<std::uint64_t>(runtime_.reporter.uptime().count()),
                               control_.exporter.listenerAddress()});
            }));
      });
}

void SegmentTable::open(const std::string& name, OpenCallback done) {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.transfer_timeout;
  auto opened = [this, done = std::move(done)](const OpenResult& result) {
    if (!result.handle) return done(result.status, 0);
    done(Status(), result.handle == local_ ? LOCAL_SEGMENT_ID : add({result.handle}));
  };
  runtime_.network.post(
      lifetime_.guard([this, request = OpenRequest{name, deadline, false, std::move(opened)}] {
        openHandle(request);
      }));
}

Status SegmentTable::openNamed(const std::string& name, SegmentID& id) {
  Status status;
  if (!name.starts_with(file::kScheme)) {
    Address address;
    const bool by_address = runtime_.settings.store.type == StoreType::kNone;
    status = by_address ? parseSegmentName(name, address) : checkStoreName(name);
  } else if (runtime_.settings.file.root.empty()) {
    // Names come from the network, so without a root a single name could overwrite any file.
    status = Status::InvalidArgument(
        fmt::format("cannot open {}: files are not used by name unless transports/io_uring/root "
                    "names the folder that they may lie in",
                    text::quote(name)));
  }
  if (status.ok()) id = add({.named = std::make_shared<NamedSegment>(runtime_, *this, name)});
  return status;
}

void SegmentTable::openHandle(const OpenRequest& request) {
  if (request.name.starts_with(file::kScheme)) return openFile(request);
  if (control_.name_resolver) return resolveName(request);
  Address address;
  if (Status status = parseSegmentName(request.name, address); !status.ok())
    return failOpen(request, status);
  describePeer(request, segmentName(address), address, std::nullopt);
}

void SegmentTable::resolveName(const OpenRequest& request) {
  if (Status status = checkStoreName(request.name); !status.ok()) return failOpen(request, status);
  if (request.name == runtime_.name) return request.done({local_});
  control_.name_resolver->resolve(
      request.name, request.deadline,
      [this, request](const Status& status, const Address& address) {
        if (!status.ok())
          return failOpen(request, status.withContext("cannot open " + request.name));
        describePeer(request, request.name, address, std::nullopt);
      });
}

void SegmentTable::describePeer(const OpenRequest& request, const std::string& name,
                                const Address& address, std::optional<std::uint64_t> incarnation) {
  const auto is_expected = [incarnation](std::uint64_t found) {
    return incarnation.value_or(found) == found;
  };
  if (name == runtime_.name) {
    if (!is_expected(runtime_.incarnation))
      return failOpen(request, nameConflictError(segmentName(address), name));
    return request.done({local_});
  }
  Peer* peer = control_.peers.get(name, address);
  if (peer == nullptr)
    return failOpen(request, shutDownFailure().toStatus(), FailureReason::kCanceled);

  if (request.is_snapshot) peer->watchRangeHistory();
  const auto on_reply = [=, this, ref = peer->ref()](const TaskFailure& failure,
                                                     SegmentDescription description) {
    // An address may be an alias, and is retried under the canonical name. A name from a store has
    // no aliases, so a different name there means a different engine.
    if (!description.canonical_name.empty() && !incarnation && !control_.name_resolver) {
      return describePeer(request, description.canonical_name, address,
                          description.identity.incarnation);
    }
    if (failure) {
      return request.done(
          {nullptr, failure.toStatus().withContext("cannot open " + name), failure});
    }
    if (!is_expected(description.identity.incarnation))
      return failOpen(request, nameConflictError(segmentName(address), name));
    detectSameHost(*ref, description);
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = name});
    request.done({std::make_shared<SegmentHandle>(ref, description, request.is_snapshot)});
  };
  peer->describe(request.deadline, lifetime_.guard(on_reply));
}

void SegmentTable::openFile(const OpenRequest& request) {
  const auto opened = [this, request](const Status& status,
                                      std::shared_ptr<const file::OpenFile> file) {
    if (!status.ok()) {
      return failOpen(request, status.withContext("cannot open " + request.name),
                      FailureReason::kTransport);
    }
    // A file may grow, so the region is unbounded and only a read finds its end.
    const RegionInfo whole{.id = 1,
                           .length = UINT64_MAX,
                           .perm = file->writable() ? kGlobalReadWrite : kGlobalReadOnly,
                           .transports = maskOf(IOURING),
                           .location = "file"};
    auto ref = std::make_shared<PeerRef>();
    ref->name = request.name;
    ref->file = std::move(file);
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = request.name});
    request.done(
        {std::make_shared<SegmentHandle>(std::move(ref), SegmentDescription{{}, {whole}, {}})});
  };
  if (!control_.open_file) {
    return opened(
        Status::Unavailable("the file transport is not running; see transports/io_uring/enable"),
        nullptr);
  }
  control_.open_file(request.name.substr(file::kScheme.size()),
                     request.is_snapshot ? runtime_.settings.file.root : "", request.deadline,
                     lifetime_.guard(opened));
}

void SegmentTable::detectSameHost(const PeerRef& ref, SegmentDescription& description) {
  if (description.fd_listener.name.empty() || !control_.exporter.inUse()) return;
  if (Peer* peer = control_.peers.find(ref))
    intranode::LocalPeer::of(runtime_, *peer).onDescription(description);
}

SegmentID SegmentTable::add(SegmentTableEntry segment) {
  const ShardedMutex::WriteLock lock(mutex_);
  entries_.emplace(++last_id_, std::move(segment));
  segment_gauge_.set(segment_gauge_.get() + 1);
  return last_id_;
}

Status SegmentTable::close(SegmentID id) {
  if (id == LOCAL_SEGMENT_ID) return {};
  const ShardedMutex::WriteLock lock(mutex_);
  if (entries_.erase(id) == 0) return noSuchSegment(id);
  segment_gauge_.set(segment_gauge_.get() - 1);
  return {};
}

Status SegmentTable::find(SegmentID id, SegmentTableEntry& segment) const {
  const ShardedMutex::ReadLock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return noSuchSegment(id);
  segment = entry->second;
  return {};
}

Status SegmentTable::info(SegmentID id, SegmentInfo& info) const {
  SegmentTableEntry segment;
  if (Status status = find(id, segment); !status.ok()) return status;
  std::shared_ptr<SegmentHandle> handle = segment.handle;
  if (segment.named) {
    const std::shared_ptr<const SegmentSnapshot> snapshot = segment.named->state().snapshot;
    if (!snapshot) {
      info = {segment.named->name(), {}};
      return {};
    }
    handle = snapshot->handle;
  }
  const PeerIdentity& identity = handle->identity();
  info = {handle->peer()->name, {}, identity.incarnation, identity.admission, handle->uptime()};
  for (const RegionInfo& region : handle->local() ? registry_.describe() : handle->regions()) {
    info.buffers.push_back({region.base, region.length, region.location, region.perm,
                            Duration(region.registered_at_ns)});
  }
  if (const auto& file = handle->peer()->file) info.buffers.front().length = file->size();
  return {};
}

void SegmentTable::refresh(const std::shared_ptr<SegmentHandle>& handle, TimePoint deadline,
                           RefreshCallback done) {
  runtime_.network.post(lifetime_.guard([this, handle, deadline, done = std::move(done)] {
    if (handle->peer()->file) return done({}, {{}, handle->regions(), {}});
    if (handle->local()) return done({}, {{}, registry_.describe(), {}});
    Peer* peer = control_.peers.find(*handle->peer());
    if (peer == nullptr) return done(shutDownFailure(), {});
    peer->describe(deadline, lifetime_.guard([this, handle, done](TaskFailure failure,
                                                                  SegmentDescription description) {
      if (!failure) failure = checkIdentity(handle->identity(), description.identity);
      if (failure) return done(failure, description);
      detectSameHost(*handle->peer(), description);
      handle->update(description);
      done(failure, description);
    }));
  }));
}

void SegmentTable::refreshLater(const std::shared_ptr<SegmentHandle>& handle, TimePoint deadline,
                                RefreshCallback done) {
  runtime_.network.post(lifetime_.guard([this, handle, deadline, done = std::move(done)] {
    CoalescedRefresh& coalesced = coalesced_[handle.get()];
    coalesced.deadline = std::max(coalesced.deadline, deadline);
    coalesced.callbacks.push_back(done);
    if (coalesced.timer) return;
    coalesced.timer = runtime_.network.makeTimer([this, handle] { flushRefreshes(handle); });
    coalesced.timer->arm(runtime_.env.now() + kRefreshDelay);
  }));
}

void SegmentTable::flushRefreshes(const std::shared_ptr<SegmentHandle>& handle) {
  CoalescedRefresh coalesced = std::move(coalesced_.extract(handle.get()).mapped());
  refresh(handle, coalesced.deadline,
          [callbacks = std::move(coalesced.callbacks)](const TaskFailure& failure,
                                                       const SegmentDescription& description) {
            for (const RefreshCallback& callback : callbacks) callback(failure, description);
          });
}

Status SegmentTable::checkNotification(const Notification& notification) {
  const std::size_t bytes = notification.name.size() + notification.msg.size();
  if (bytes <= kMaxNotificationBytes) return {};
  return Status::InvalidArgument(fmt::format(
      "the notification is too large: {} bytes; the limit is {}", bytes, kMaxNotificationBytes));
}

void SegmentTable::notify(const std::shared_ptr<SegmentHandle>& handle, Notification notification,
                          TimePoint deadline, NotifyCallback done) {
  runtime_.network.post(lifetime_.guard(
      [this, handle, deadline, notification = std::move(notification), done = std::move(done)] {
        if (handle->local()) return done(notifyLocal(notification));
        if (handle->peer()->file)
          return done({FailureReason::kDenied, "a file takes no notifications"});
        Peer* peer = control_.peers.find(*handle->peer());
        if (peer == nullptr) return done(shutDownFailure());
        peer->notify(handle->identity(), notification, deadline, done);
      }));
}

TaskFailure SegmentTable::notifyLocal(Notification notification) {
  const Status status = control_.inbox.put(std::move(notification));
  return failureUnless(status, FailureReason::kRefused);
}

}  // namespace moonquake
