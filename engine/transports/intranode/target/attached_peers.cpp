#include "engine/transports/intranode/target/attached_peers.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::intranode {
namespace {

constexpr std::ptrdiff_t kMaxPeersPerName = 8;
constexpr Duration kPollWhileWaiting = std::chrono::milliseconds(1);
constexpr Duration kPollWhileIdle = std::chrono::milliseconds(250);
constexpr Duration kMinPassInterval = std::chrono::milliseconds(10);

Status stoppedMidCopyError(const std::string& name) {
  return Status::Timeout(name +
                         " has stopped in the middle of a copy on this host, the rest of "
                         "which lands if it runs again");
}

os::CpuSet cpusOf(const os::MemoryMapping& session_page) {
  os::CpuSet cpus;
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu)
    cpus[cpu] = session_page.as<InFlightCopiesPage>().hasCpu(cpu);
  return cpus;
}

}  // namespace

/// Represents an attached peer in its ServerSession. Destroying it forbids the peer's copies.
class AttachedPeers::InboundAttachment final : public InboundConnection {
 public:
  InboundAttachment(AttachedPeers& peers, AttachedPeer& peer)
      : on_end_(peers.lifetime_.guard([&peers, &peer] {
          peer.session_page.as<InFlightCopiesPage>().admitted = 0;
          peer.detached_at_pass = peers.passes_started_;
          peers.timer_->arm(peers.runtime_.env.now());
        })) {
    peer.session_page.as<InFlightCopiesPage>().admitted = 1;
  }
  ~InboundAttachment() override { on_end_(); }

  TransportType transport() const override { return UNSPEC; }
  // The peer checks the owner page before each copy, so unregistering need not close this.
  bool mayAccess(std::uint64_t) const override { return false; }

 private:
  const Closure on_end_;
};

Status AttachedPeers::attach(ServerSession& session, std::uint64_t connection, os::Socket socket) {
  removeDrained();
  if (std::ranges::count(peers_, session.name(), &AttachedPeer::name) >= kMaxPeersPerName) {
    return Status::TooManyRequests("too many of its earlier copies are still under way");
  }
  AttachedPeer peer{session.name(), session.admission().incarnation, session.token(), connection,
                    std::move(socket)};
  peer.pidfd = os::openPeerPidfd(peer.socket);
  FileDescriptor session_page;
  Status status =
      os::createSharedFile("moonquake-session-page", sizeof(InFlightCopiesPage), session_page);
  if (status.ok())
    status = os::MemoryMapping::mapOwn(session_page, sizeof(InFlightCopiesPage), peer.session_page);
  if (status.ok()) status = os::sealSharedFile(session_page, true);
  if (status.ok()) status = os::sendDescriptor(peer.socket.fd(), export_table_.fd());
  if (status.ok()) status = os::sendDescriptor(peer.socket.fd(), session_page.fd());
  if (!status.ok()) return status;
  if (!timer_) timer_ = runtime_.network.makeTimer([this] { onTimer(); });
  return session.addConnection(
      connection, std::make_unique<InboundAttachment>(*this, peers_.emplace_back(std::move(peer))));
}

const os::Socket* AttachedPeers::socketOf(const ServerSession& session,
                                          std::uint64_t connection) const {
  const auto peer = std::ranges::find_if(peers_, [&](const AttachedPeer& each) {
    return !each.detached_at_pass && each.token == session.token() && each.connection == connection;
  });
  return peer == peers_.end() ? nullptr : &peer->socket;
}

bool AttachedPeers::mayBeCopying(const AttachedPeer& peer, std::uint32_t first, std::uint32_t end,
                                 std::uint64_t passes) {
  const InFlightCopiesPage& session_page = peer.session_page.as<InFlightCopiesPage>();
  const auto& copies = session_page.copy_counts;
  const bool preempted = peer.preempted_in_pass > passes || !session_page.hasAnyCpu();
  const std::uint32_t relevant_bits = preempted ? kUnstoppableCountMask : UINT32_MAX;
  if (std::none_of(copies.begin() + first, copies.begin() + end,
                   [relevant_bits](const auto& count) { return (count & relevant_bits) != 0; })) {
    return false;
  }
  // The pidfd is more reliable than the socket. Another process may keep the socket open, and a
  // killed process may close it before the GPU driver has ended its copies.
  return peer.pidfd ? !os::processExited(peer.pidfd) : !os::peerClosed(peer.socket);
}

void AttachedPeers::drainEndedSessions(const std::string& name, DoneCallback done) {
  startWait([name](const AttachedPeer& peer) { return peer.detached_at_pass && peer.name == name; },
            runtime_.settings.control_timeout, std::move(done));
}

void AttachedPeers::drainOldIncarnations(ServerSession& session, DoneCallback done) {
  const auto is_old_incarnation = [name = session.name(),
                                   incarnation =
                                       session.admission().incarnation](const AttachedPeer& peer) {
    return peer.detached_at_pass && peer.name == name && peer.incarnation != incarnation;
  };
  startWait(is_old_incarnation, runtime_.settings.control_timeout / 2,
            [done = std::move(done)](Status status) {
              done(status.withContext("an earlier process of this name must first run or end"));
            });
}

void AttachedPeers::drainSlot(std::uint32_t slot, DoneCallback done) {
  startWait([slot, passes = passes_started_](
                const AttachedPeer& peer) { return mayBeCopying(peer, slot, slot + 1, passes); },
            runtime_.settings.control_timeout, std::move(done));
}

void AttachedPeers::startWait(std::function<bool(const AttachedPeer&)> blocked_by, Duration timeout,
                              DoneCallback done) {
  if (peers_.empty()) return done({});
  const TimePoint now = runtime_.env.now();
  const bool timer_is_due_soon = !waits_.empty();
  waits_.push_back({std::move(blocked_by), now + timeout, std::move(done)});
  finishWaits();
  if (!waits_.empty() && !timer_is_due_soon) timer_->arm(now + kPollWhileWaiting);
}

void AttachedPeers::removeDrained() {
  const std::uint32_t slots = export_table_.slotsUsed();
  peers_.remove_if([slots](const AttachedPeer& peer) {
    return peer.detached_at_pass && !mayBeCopying(peer, 0, slots, *peer.detached_at_pass);
  });
}

void AttachedPeers::finishWaits() {
  // The clock is read first, so that a wait fails only on what was observed after its deadline.
  const TimePoint now = runtime_.env.now();
  removeDrained();
  for (DrainWait& wait : std::exchange(waits_, {})) {
    const auto peer = std::ranges::find_if(peers_, wait.blocked_by);
    if (peer == peers_.end()) {
      wait.done({});
    } else if (closed_ || now >= wait.deadline) {
      wait.done(stoppedMidCopyError(peer->name));
    } else {
      waits_.push_back(std::move(wait));
    }
  }
}

void AttachedPeers::onTimer() {
  advancePreemption();
  finishWaits();
  if (!waits_.empty()) {
    timer_->arm(runtime_.env.now() + kPollWhileWaiting);
  } else if (std::ranges::any_of(
                 peers_, [](const AttachedPeer& g) { return g.detached_at_pass.has_value(); })) {
    timer_->arm(runtime_.env.now() + kPollWhileIdle);
  }
}

bool AttachedPeers::needsPreemption(const AttachedPeer& peer) const {
  if (peer.detached_at_pass) return peer.preempted_in_pass <= *peer.detached_at_pass;
  return std::ranges::any_of(waits_,
                             [&peer](const DrainWait& wait) { return wait.blocked_by(peer); });
}

void AttachedPeers::advancePreemption() {
  if (current_pass_.valid()) {
    if (current_pass_.wait_for(Duration::zero()) != std::future_status::ready) return;
    const os::CpuSet missed = ~current_pass_.get();
    for (AttachedPeer& peer : peers_) {
      if ((cpusOf(peer.session_page) & missed).none()) peer.preempted_in_pass = passes_started_;
    }
  }
  removeDrained();
  const TimePoint now = runtime_.env.now();
  if (now < next_pass_at_) return;
  os::CpuSet cpus;
  for (const AttachedPeer& peer : peers_) {
    if (needsPreemption(peer)) cpus |= cpusOf(peer.session_page);
  }
  if (cpus.none()) return;
  next_pass_at_ = now + kMinPassInterval;
  try {
    // The pass has its own thread, because it must wait to be scheduled on each CPU.
    current_pass_ = std::async(std::launch::async, os::preemptCpus, cpus);
    ++passes_started_;
  } catch (const std::system_error& error) {
    runtime_.reporter.log(LogLevel::kDebug,
                          std::string("no thread to preempt a peer's copy: ") + error.what());
  }
}

Status AttachedPeers::close() {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  for (bool timed_out = false; !peers_.empty() && !timed_out;) {
    timed_out = runtime_.env.now() >= deadline;
    advancePreemption();
    removeDrained();
    if (!peers_.empty()) std::this_thread::sleep_for(kPollWhileWaiting);
  }
  closed_ = true;
  finishWaits();
  if (timer_) timer_->cancel();
  if (!peers_.empty()) return stoppedMidCopyError(peers_.front().name);
  current_pass_ = {};
  return {};
}

}  // namespace moonquake::intranode
