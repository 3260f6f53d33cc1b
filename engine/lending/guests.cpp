#include "engine/lending/guests.h"

#include <algorithm>
#include <thread>

#include "engine/system/local_socket.h"

namespace moonquake::nearby {
namespace {

constexpr std::ptrdiff_t kMaxGuestsOfOneName = 8;
constexpr Duration kLookWhileAwaited = std::chrono::milliseconds(1);
constexpr Duration kLookOtherwise = std::chrono::milliseconds(250);

Status stoppedInACopy(const std::string& name) {
  return Status::Timeout(name +
                         " has stopped in the middle of a copy on this host, the rest of "
                         "which lands if it runs again");
}

}  // namespace

class Guests::Stay final : public InboundConnection {
 public:
  Stay(Guests& guests, Guest& guest)
      : on_end_(guests.lifetime_.guard([&guests, &guest] {
          guest.ledger.as<Ledger>().admitted = 0;
          guest.departed = true;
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
  Guest guest{visitor.name(), visitor.token(), connection, std::move(socket)};
  os::Descriptor ledger;
  Status status = os::createSharedFile("moonquake-ledger", sizeof(Ledger), ledger);
  if (status.ok()) status = os::Mapping::ofOwn(ledger, sizeof(Ledger), guest.ledger);
  if (status.ok()) status = os::sealSharedFile(ledger, true);
  if (status.ok()) status = os::sendDescriptor(guest.socket, listings_.fd());
  if (status.ok()) status = os::sendDescriptor(guest.socket, ledger.fd());
  if (!status.ok()) return status;
  if (!timer_) timer_ = runtime_.network.makeTimer([this] { review(); });
  return visitor.adopt(connection,
                       std::make_unique<Stay>(*this, guests_.emplace_back(std::move(guest))));
}

const os::Socket* Guests::socketOf(const Visitor& visitor, std::uint64_t connection) const {
  const auto guest = std::ranges::find_if(guests_, [&](const Guest& each) {
    return !each.departed && each.token == visitor.token() && each.connection == connection;
  });
  return guest == guests_.end() ? nullptr : &guest->socket;
}

bool Guests::copying(const Guest& guest, std::uint32_t first, std::uint32_t end) {
  const auto& copies = guest.ledger.as<Ledger>().copies;
  return std::any_of(copies.begin() + first, copies.begin() + end,
                     [](const auto& count) { return count != 0; }) &&
         !os::otherEndClosed(guest.socket);
}

void Guests::awaitDeparture(const std::string& name, Done done) {
  await([name](const Guest& guest) { return guest.departed && guest.name == name; },
        std::move(done));
}

void Guests::awaitSlot(std::uint32_t slot, Done done) {
  await([slot](const Guest& guest) { return copying(guest, slot, slot + 1); }, std::move(done));
}

void Guests::await(std::function<bool(const Guest&)> holds_up, Done done) {
  if (guests_.empty()) return done({});
  waits_.push_back({std::move(holds_up), runtime_.env.now() + runtime_.settings.control_timeout,
                    std::move(done)});
  review();
}

void Guests::forgetQuiet() {
  const std::uint32_t slots = listings_.slotsUsed();
  guests_.remove_if([slots](const Guest& g) { return g.departed && !copying(g, 0, slots); });
}

void Guests::review() {
  // Read first, so that a wait fails only on what was seen after its deadline.
  const TimePoint now = runtime_.env.now();
  forgetQuiet();
  for (Wait& wait : std::exchange(waits_, {})) {
    const auto guest = std::ranges::find_if(guests_, wait.holds_up);
    if (guest == guests_.end()) {
      wait.done({});
    } else if (now >= wait.deadline) {
      wait.done(stoppedInACopy(guest->name));
    } else {
      waits_.push_back(std::move(wait));
    }
  }
  if (!waits_.empty()) {
    timer_->arm(now + kLookWhileAwaited);
  } else if (std::ranges::any_of(guests_, &Guest::departed)) {
    timer_->arm(now + kLookOtherwise);
  }
}

Status Guests::waitUntilQuiet() {
  const TimePoint deadline = runtime_.env.now() + runtime_.settings.control_timeout;
  for (;; std::this_thread::sleep_for(kLookWhileAwaited)) {
    const bool late = runtime_.env.now() >= deadline;
    forgetQuiet();
    const auto guest = std::ranges::find_if(guests_, &Guest::departed);
    if (guest == guests_.end()) return {};
    if (late) return stoppedInACopy(guest->name);
  }
}

void Guests::close() {
  lifetime_.renew();
  guests_.clear();
  timer_.reset();
  for (const Wait& wait : std::exchange(waits_, {})) wait.done({});
}

}  // namespace moonquake::nearby
