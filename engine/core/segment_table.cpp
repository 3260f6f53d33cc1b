#include "engine/core/segment_table.h"

#include <fmt/core.h>

#include "engine/control/segment_name.h"
#include "engine/transports/file/open_file.h"
#include "engine/transports/intranode/initiator/local_peer.h"
#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

constexpr Duration kRefreshPause = std::chrono::milliseconds(50);

Status nameTaken(const std::string& alias, const std::string& name) {
  return Status::Unavailable(
      fmt::format("cannot open {}: the engine there calls itself {}, which is the name of another "
                  "engine here; give each its own rpc_server_hostname",
                  alias, name));
}

Status noSuchSegment(SegmentID id) {
  return Status::NotFound(fmt::format("segment {} is unknown: it was closed, or never opened", id));
}

/// For a failure that did not come from the peer. `otherwise` is the reason if it may pass.
void fail(const Segments::Query& query, const Status& status,
          FailureReason otherwise = FailureReason::kPeerDown) {
  Failure failure{otherwise, status.message()};
  if (status.code() == Status::Code::kTimeout) failure.reason = FailureReason::kTimeout;
  if (status.code() == Status::Code::kInvalidArgument) failure.reason = FailureReason::kDenied;
  query.done({nullptr, status, failure});
}

}  // namespace

Segments::Segments(ControlService& control, const Registry& registry)
    : control_(control), runtime_(control.runtime), registry_(registry) {
  auto self = std::make_shared<PeerRef>();
  self->name = runtime_.name;
  local_ = std::make_shared<Handle>(std::move(self), Description{});
  handles_.emplace(LOCAL_SEGMENT_ID, Segment{local_});
  // A successor gets no handle while its predecessor's copy could land over what it writes.
  control.reception.serveAfter<Describe>(
      lifetime_, std::bind_front(&nearby::Guests::awaitPredecessors, &control.lender.guests()),
      [this](Visitor&, const Describe&, Describe::Reply& reply) {
        reply.regions = registry_.describe();
        reply.uptime_ns = runtime_.reporter.uptime().count();
        reply.door = control_.lender.door();
        return Status();
      });
}

void Segments::open(const std::string& name, OpenCallback done) {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.transfer_timeout;
  auto opened = [this, done = std::move(done)](const Opening& opening) {
    if (!opening.handle) return done(opening.status, 0);
    done(Status(), opening.handle == local_ ? LOCAL_SEGMENT_ID : add({opening.handle}));
  };
  runtime_.network.post(lifetime_.guard(
      [this, query = Query{name, deadline, false, std::move(opened)}] { resolve(query); }));
}

Status Segments::openNamed(const std::string& name, SegmentID& id) {
  Status status;
  if (!name.starts_with(file::kScheme)) {
    Address address;
    const bool by_address = runtime_.settings.store.type == StoreType::kNone;
    status = by_address ? parseSegmentName(name, address) : checkName(name);
  } else if (runtime_.settings.file.root.empty()) {
    // Names come from the network, and one would be enough to overwrite any file.
    status = Status::InvalidArgument(
        fmt::format("cannot open {}: files are not used by name unless transports/io_uring/root "
                    "names the folder that they may lie in",
                    text::quote(name)));
  }
  if (status.ok()) id = add({.named = std::make_shared<NamedSegment>(runtime_, *this, name)});
  return status;
}

void Segments::resolve(const Query& query) {
  if (query.name.starts_with(file::kScheme)) return openFile(query);
  if (control_.directory) return lookUp(query);
  Address address;
  if (Status status = parseSegmentName(query.name, address); !status.ok())
    return fail(query, status);
  ask(query, segmentName(address), address, std::nullopt);
}

void Segments::lookUp(const Query& query) {
  if (Status status = checkName(query.name); !status.ok()) return fail(query, status);
  if (query.name == runtime_.name) return query.done({local_});
  control_.directory->find(query.name, query.deadline,
                           [this, query](const Status& status, const Address& address) {
                             if (!status.ok())
                               return fail(query, status.withContext("cannot open " + query.name));
                             ask(query, query.name, address, std::nullopt);
                           });
}

void Segments::ask(const Query& query, const std::string& name, const Address& address,
                   std::optional<std::uint64_t> incarnation) {
  const auto is_meant = [incarnation](std::uint64_t found) {
    return incarnation.value_or(found) == found;
  };
  if (name == runtime_.name) {
    if (!is_meant(runtime_.incarnation)) return fail(query, nameTaken(segmentName(address), name));
    return query.done({local_});
  }
  Peer* peer = control_.peers.get(name, address);
  if (peer == nullptr) return fail(query, shutDownFailure().toStatus(), FailureReason::kCanceled);

  if (query.by_name) peer->watchFootprint();
  const auto answered = [=, this, ref = peer->ref()](const Failure& failure, Description seen) {
    // An address has aliases. A name from a store has none: that is another engine.
    if (!seen.true_name.empty() && !incarnation && !control_.directory) {
      return ask(query, seen.true_name, address, seen.identity.incarnation);
    }
    if (failure) {
      return query.done({nullptr, failure.toStatus().withContext("cannot open " + name), failure});
    }
    if (!is_meant(seen.identity.incarnation))
      return fail(query, nameTaken(segmentName(address), name));
    meet(*ref, seen);
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = name});
    query.done({std::make_shared<Handle>(ref, seen, query.by_name)});
  };
  peer->describe(query.deadline, lifetime_.guard(answered));
}

void Segments::openFile(const Query& query) {
  const auto opened = [this, query](const Status& status,
                                    std::shared_ptr<const file::OpenFile> file) {
    if (!status.ok()) {
      return fail(query, status.withContext("cannot open " + query.name),
                  FailureReason::kTransport);
    }
    // A file may grow, so where it ends is found out by reading.
    const RegionInfo whole{.id = 1,
                           .length = UINT64_MAX,
                           .perm = file->writable() ? kGlobalReadWrite : kGlobalReadOnly,
                           .transports = maskOf(IOURING),
                           .location = "file"};
    auto ref = std::make_shared<PeerRef>();
    ref->name = query.name;
    ref->file = std::move(file);
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = query.name});
    query.done({std::make_shared<Handle>(std::move(ref), Description{{}, {whole}, {}})});
  };
  if (!control_.open_file) {
    return opened(
        Status::Unavailable("the file transport is not running; see transports/io_uring/enable"),
        nullptr);
  }
  control_.open_file(query.name.substr(file::kScheme.size()),
                     query.by_name ? runtime_.settings.file.root : "", query.deadline,
                     lifetime_.guard(opened));
}

void Segments::meet(const PeerRef& ref, Description& seen) {
  if (seen.door.name.empty() || !control_.lender.inUse()) return;
  if (Peer* peer = control_.peers.find(ref)) nearby::Neighbour::of(runtime_, *peer).meet(seen);
}

SegmentID Segments::add(Segment segment) {
  const Lock lock(mutex_);
  handles_.emplace(++ids_issued_, std::move(segment));
  counted_.set(counted_.get() + 1);
  return ids_issued_;
}

Status Segments::close(SegmentID id) {
  if (id == LOCAL_SEGMENT_ID) return {};
  const Lock lock(mutex_);
  if (handles_.erase(id) == 0) return noSuchSegment(id);
  counted_.set(counted_.get() - 1);
  return {};
}

Status Segments::find(SegmentID id, Segment& segment) const {
  const Lock lock(mutex_);
  const auto entry = handles_.find(id);
  if (entry == handles_.end()) return noSuchSegment(id);
  segment = entry->second;
  return {};
}

Status Segments::info(SegmentID id, SegmentInfo& info) const {
  Segment segment;
  if (Status status = find(id, segment); !status.ok()) return status;
  std::shared_ptr<Handle> handle = segment.handle;
  if (segment.named) {
    const std::shared_ptr<const Snapshot> snapshot = segment.named->state().snapshot;
    if (!snapshot) {
      info = {segment.named->name(), {}};
      return {};
    }
    handle = snapshot->handle;
  }
  const Identity& identity = handle->identity();
  info = {handle->peer()->name, {}, identity.incarnation, identity.admission, handle->uptime()};
  for (const RegionInfo& region : handle->local() ? registry_.describe() : handle->regions()) {
    info.buffers.push_back(
        {region.base, region.length, region.location, region.perm, Duration(region.since_ns)});
  }
  if (const auto& file = handle->peer()->file) info.buffers.front().length = file->size();
  return {};
}

void Segments::refresh(const std::shared_ptr<Handle>& handle, TimePoint deadline,
                       RefreshCallback done) {
  runtime_.network.post(lifetime_.guard([this, handle, deadline, done = std::move(done)] {
    if (handle->peer()->file) return done({}, {{}, handle->regions(), {}});
    if (handle->local()) return done({}, {{}, registry_.describe(), {}});
    Peer* peer = control_.peers.find(*handle->peer());
    if (peer == nullptr) return done(shutDownFailure(), {});
    peer->describe(deadline,
                   lifetime_.guard([this, handle, done](Failure failure, Description seen) {
                     if (!failure) failure = checkIdentity(handle->identity(), seen.identity);
                     if (failure) return done(failure, seen);
                     meet(*handle->peer(), seen);
                     handle->learn(seen);
                     done(failure, seen);
                   }));
  }));
}

void Segments::refreshLater(const std::shared_ptr<Handle>& handle, TimePoint deadline,
                            RefreshCallback done) {
  runtime_.network.post(lifetime_.guard([this, handle, deadline, done = std::move(done)] {
    Gathering& gathering = gatherings_[handle.get()];
    gathering.deadline = std::max(gathering.deadline, deadline);
    gathering.callbacks.push_back(done);
    if (gathering.timer) return;
    gathering.timer = runtime_.network.makeTimer([this, handle] { endGathering(handle); });
    gathering.timer->arm(runtime_.env.now() + kRefreshPause);
  }));
}

void Segments::endGathering(const std::shared_ptr<Handle>& handle) {
  Gathering gathering = std::move(gatherings_.extract(handle.get()).mapped());
  refresh(handle, gathering.deadline,
          [callbacks = std::move(gathering.callbacks)](const Failure& failure,
                                                       const Description& seen) {
            for (const RefreshCallback& callback : callbacks) callback(failure, seen);
          });
}

Status Segments::check(const Notification& notification) {
  const std::size_t bytes = notification.name.size() + notification.msg.size();
  if (bytes <= kMaxNotificationBytes) return {};
  return Status::InvalidArgument(fmt::format(
      "the notification is too large: {} bytes; the limit is {}", bytes, kMaxNotificationBytes));
}

void Segments::notify(const std::shared_ptr<Handle>& handle, Notification notification,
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

Failure Segments::notifyLocal(Notification notification) {
  const Status status = control_.mailbox.put(std::move(notification));
  return failureUnless(status, FailureReason::kRefused);
}

}  // namespace moonquake
