#include "engine/transports/intranode/target/attached_peers.h"

#include <algorithm>
#include <system_error>
#include <thread>
#include <utility>

#include "engine/platform/os/unix_socket.h"

namespace moonquake::nearby {
namespace {

constexpr std::ptrdiff_t kMaxGuestsOfOneName = 8;
constexpr Duration kLookWhileAwaited = std::chrono::milliseconds(1);
constexpr Duration kLookOtherwise = std::chrono::milliseconds(250);
constexpr Duration kSweepSpacing = std::chrono::milliseconds(10);

Status stoppedInACopy(const std::string& name) {
  return Status::Timeout(name +
                         " has stopped in the middle of a copy on this host, the rest of "
                         "which lands if it runs again");
}

os::CpuSet cpusOf(const os::Mapping& ledger) {
  os::CpuSet cpus;
  for (std::size_t cpu = 0; cpu < cpus.size(); ++cpu) cpus[cpu] = ledger.as<Ledger>().hasCpu(cpu);
  return cpus;
}

}  // namespace

class Guests::Stay final : public InboundConnection {
 public:
  Stay(Guests& guests, Guest& guest)
      : on_end_(guests.lifetime_.guard([&guests, &guest] {
          guest.ledger.as<Ledger>().admitted = 0;
          guest.departed = guests.sweeps_begun_;
          guests.timer_->arm(guests.runtime_.env.now());
        })) {
    guest.ledger.as<Ledger>().admitted = 1;
  }
  ~Stay() override { on_end_(); }

  TransportType transport() const override { return UNSPEC; }
  bool mayTouch(std::uint64_t) const override { return false; }  // It reads the board each time.

 private:
  const Closure on_end_;
};

Status Guests::admit(Visitor& visitor, std::uint64_t connection, os::Socket socket) {
  forgetQuiet();
  if (std::ranges::count(guests_, visitor.name(), &Guest::name) >= kMaxGuestsOfOneName) {
    return Status::TooManyRequests("too many of its earlier copies are still under way");
  }
  Guest guest{visitor.name(), visitor.admission().incarnation, visitor.token(), connection,
              std::move(socket)};
  guest.process = os::openProcessAtOtherEnd(guest.socket);
  os::Descriptor ledger;
  Status status = os::createSharedFile("moonquake-ledger", sizeof(Ledger), ledger);
  if (status.ok()) status = os::Mapping::ofOwn(ledger, sizeof(Ledger), guest.ledger);
  if (status.ok()) status = os::sealSharedFile(ledger, true);
  if (status.ok()) status = os::sendDescriptor(guest.socket, listings_.fd());
  if (status.ok()) status = os::sendDescriptor(guest.socket, ledger.fd());
  if (!status.ok()) return status;
  if (!timer_) timer_ = runtime_.network.makeTimer([this] { onTimer(); });
  return visitor.adopt(connection,
                       std::make_unique<Stay>(*this, guests_.emplace_back(std::move(guest))));
}

const os::Socket* Guests::socketOf(const Visitor& visitor, std::uint64_t connection) const {
  const auto guest = std::ranges::find_if(guests_, [&](const Guest& each) {
    return !each.departed && each.token == visitor.token() && each.connection == connection;
  });
  return guest == guests_.end() ? nullptr : &guest->socket;
}

bool Guests::copying(const Guest& guest, std::uint32_t first, std::uint32_t end,
                     std::uint64_t sweeps) {
  const Ledger& ledger = guest.ledger.as<Ledger>();
  const auto& copies = ledger.copies;
  const bool preempted = guest.swept > sweeps || !ledger.hasAnyCpu();
  const std::uint32_t live = preempted ? kUnstoppableCopies : UINT32_MAX;
  if (std::none_of(copies.begin() + first, copies.begin() + end,
                   [live](const auto& count) { return (count & live) != 0; })) {
    return false;
  }
  // The socket says less: another process may keep it open, and one that is killed may close it
  // before the GPU's driver has ended its copies.
  return guest.process ? !os::processEnded(guest.process) : !os::otherEndClosed(guest.socket);
}

void Guests::awaitDeparture(const std::string& name, Done done) {
  await([name](const Guest& guest) { return guest.departed && guest.name == name; },
        runtime_.settings.control_timeout, std::move(done));
}

void Guests::awaitPredecessors(Visitor& visitor, Done done) {
  const auto precedes = [name = visitor.name(),
                         incarnation = visitor.admission().incarnation](const Guest& guest) {
    return guest.departed && guest.name == name && guest.incarnation != incarnation;
  };
  await(precedes, runtime_.settings.control_timeout / 2, [done = std::move(done)](Status status) {
    done(status.withContext("an earlier process of this name must first run or end"));
  });
}

void Guests::awaitSlot(std::uint32_t slot, Done done) {
  await([slot, sweeps = sweeps_begun_](
            const Guest& guest) { return copying(guest, slot, slot + 1, sweeps); },
        runtime_.settings.control_timeout, std::move(done));
}

void Guests::await(std::function<bool(const Guest&)> holds_up, Duration limit, Done done) {
  if (guests_.empty()) return done({});
  const TimePoint now = runtime_.env.now();
  const bool timer_is_due_soon = !waits_.empty();
  waits_.push_back({std::move(holds_up), now + limit, std::move(done)});
  review();
  if (!waits_.empty() && !timer_is_due_soon) timer_->arm(now + kLookWhileAwaited);
}

void Guests::forgetQuiet() {
  const std::uint32_t slots = listings_.slotsUsed();
  guests_.remove_if([slots](const Guest& guest) {
    return guest.departed && !copying(guest, 0, slots, *guest.departed);
  });
}

void Guests::review() {
  // Read first, so that a wait fails only on what was seen after its deadline.
  const TimePoint now = runtime_.env.now();
  forgetQuiet();
  for (Wait& wait : std::exchange(waits_, {})) {
    const auto guest = std::ranges::find_if(guests_, wait.holds_up);
    if (guest == guests_.end()) {
      wait.done({});
    } else if (closed_ || now >= wait.deadline) {
      wait.done(stoppedInACopy(guest->name));
    } else {
      waits_.push_back(std::move(wait));
    }
  }
}

void Guests::onTimer() {
  sweep();
  review();
  if (!waits_.empty()) {
    timer_->arm(runtime_.env.now() + kLookWhileAwaited);
  } else if (std::ranges::any_of(guests_, [](const Guest& g) { return g.departed.has_value(); })) {
    timer_->arm(runtime_.env.now() + kLookOtherwise);
  }
}

bool Guests::needsSweep(const Guest& guest) const {
  if (guest.departed) return guest.swept <= *guest.departed;
  return std::ranges::any_of(waits_, [&guest](const Wait& wait) { return wait.holds_up(guest); });
}

void Guests::sweep() {
  if (sweep_.valid()) {
    if (sweep_.wait_for(Duration::zero()) != std::future_status::ready) return;
    const os::CpuSet missed = ~sweep_.get();
    for (Guest& guest : guests_) {
      if ((cpusOf(guest.ledger) & missed).none()) guest.swept = sweeps_begun_;
    }
  }
  forgetQuiet();
  const TimePoint now = runtime_.env.now();
  if (now < next_sweep_) return;
  os::CpuSet cpus;
  for (const Guest& guest : guests_) {
    if (needsSweep(guest)) cpus |= cpusOf(guest.ledger);
  }
  if (cpus.none()) return;
  next_sweep_ = now + kSweepSpacing;
  try {
    // On a thread of its own, since it waits for its turn on each CPU.
    sweep_ = std::async(std::launch::async, os::preemptCpus, cpus);
    ++sweeps_begun_;
  } catch (const std::system_error& error) {
    runtime_.reporter.log(LogLevel::kDebug,
                          std::string("no thread to preempt a peer's copy: ") + error.what());
  }
}

Status Guests::close() {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  for (bool late = false; !guests_.empty() && !late;) {
    late = runtime_.env.now() >= deadline;
    sweep();
    forgetQuiet();
    if (!guests_.empty()) std::this_thread::sleep_for(kLookWhileAwaited);
  }
  closed_ = true;
  review();
  if (timer_) timer_->cancel();
  if (!guests_.empty()) return stoppedInACopy(guests_.front().name);
  sweep_ = {};
  return {};
}

}  // namespace moonquake::nearby
