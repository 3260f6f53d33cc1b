#include "engine/core/segments.h"

#include <fmt/core.h>

#include "engine/control/names.h"
#include "engine/file/open_file.h"
#include "engine/nearby/neighbour.h"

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

}  // namespace

Segments::Segments(ControlService& control, const Registry& registry)
    : control_(control), runtime_(control.runtime), registry_(registry) {
  auto self = std::make_shared<PeerRef>();
  self->name = runtime_.name;
  handles_.emplace(LOCAL_SEGMENT_ID, std::make_shared<Handle>(std::move(self), Description{}));
  control.reception.serve<Describe>(lifetime_,
                                    [this](Visitor&, const Describe&, Describe::Reply& reply) {
                                      reply.regions = registry_.describe();
                                      reply.uptime_ns = runtime_.reporter.uptime().count();
                                      reply.door = control_.lender.door();
                                      return Status();
                                    });
}

void Segments::open(const std::string& name, OpenCallback done) {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.transfer_timeout;
  runtime_.network.post(lifetime_.guard([this, name, deadline, done = std::move(done)] {
    if (name.starts_with(file::kScheme)) return openFile(name, deadline, done);
    if (control_.directory) return lookUp(name, deadline, done);
    Address address;
    if (Status status = parseSegmentName(name, address); !status.ok()) return done(status, 0);
    ask(segmentName(address), address, deadline, std::nullopt, done);
  }));
}

void Segments::lookUp(const std::string& name, TimePoint deadline, const OpenCallback& done) {
  if (Status status = checkName(name); !status.ok()) return done(status, 0);
  if (name == runtime_.name) return done(Status(), LOCAL_SEGMENT_ID);
  control_.directory->find(name, deadline, [=, this](const Status& status, const Address& address) {
    if (!status.ok()) return done(status.withContext("cannot open " + name), 0);
    ask(name, address, deadline, std::nullopt, done);
  });
}

void Segments::ask(const std::string& name, const Address& address, TimePoint deadline,
                   std::optional<std::uint64_t> incarnation, const OpenCallback& done) {
  const auto is_meant = [incarnation](std::uint64_t found) {
    return incarnation.value_or(found) == found;
  };
  if (name == runtime_.name) {
    if (!is_meant(runtime_.incarnation)) return done(nameTaken(segmentName(address), name), 0);
    return done(Status(), LOCAL_SEGMENT_ID);
  }
  Peer* peer = control_.peers.get(name, address);
  if (peer == nullptr) return done(shutDownFailure().toStatus(), 0);

  peer->describe(deadline, lifetime_.guard([=, this, ref = peer->ref()](const Failure& failure,
                                                                        const Description& seen) {
    // An address has aliases. A name from a store has none: that is another engine.
    if (!seen.true_name.empty() && !incarnation && !control_.directory) {
      return ask(seen.true_name, address, deadline, seen.identity.incarnation, done);
    }
    if (failure) return done(failure.toStatus().withContext("cannot open " + name), 0);
    if (!is_meant(seen.identity.incarnation)) return done(nameTaken(segmentName(address), name), 0);
    meet(*ref, seen);
    const SegmentID id = add(std::make_shared<Handle>(ref, seen));
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = name});
    done(Status(), id);
  }));
}

void Segments::openFile(const std::string& name, TimePoint deadline, const OpenCallback& done) {
  const auto opened = [this, name, done](const Status& status,
                                         std::shared_ptr<const file::OpenFile> file) {
    if (!status.ok()) return done(status.withContext("cannot open " + name), 0);
    // A file may grow, so where it ends is found out by reading.
    const RegionInfo whole{.id = 1,
                           .length = UINT64_MAX,
                           .perm = file->writable() ? kGlobalReadWrite : kGlobalReadOnly,
                           .transports = maskOf(IOURING),
                           .location = "file"};
    auto ref = std::make_shared<PeerRef>();
    ref->name = name;
    ref->file = std::move(file);
    const SegmentID id =
        add(std::make_shared<Handle>(std::move(ref), Description{{}, {whole}, {}}));
    runtime_.reporter.emit({.type = EventType::kSegmentOpened, .peer = name});
    done(Status(), id);
  };
  if (!control_.open_file) {
    return opened(
        Status::Unavailable("the file transport is not running; see transports/io_uring/enable"),
        nullptr);
  }
  control_.open_file(name.substr(file::kScheme.size()), deadline, lifetime_.guard(opened));
}

void Segments::meet(const PeerRef& ref, const Description& seen) {
  if (seen.door.name.empty() || !control_.lender.inUse()) return;
  if (Peer* peer = control_.peers.find(ref)) nearby::Neighbour::of(runtime_, *peer).meet(seen.door);
}

SegmentID Segments::add(std::shared_ptr<Handle> handle) {
  const Lock lock(mutex_);
  handles_.emplace(++ids_issued_, std::move(handle));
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

Status Segments::find(SegmentID id, std::shared_ptr<Handle>& handle) const {
  const Lock lock(mutex_);
  const auto entry = handles_.find(id);
  if (entry == handles_.end()) return noSuchSegment(id);
  handle = entry->second;
  return {};
}

Status Segments::info(SegmentID id, SegmentInfo& info) const {
  std::shared_ptr<Handle> handle;
  if (Status status = find(id, handle); !status.ok()) return status;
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
                   lifetime_.guard([this, handle, done](Failure failure, const Description& seen) {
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
