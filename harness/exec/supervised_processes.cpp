#include "harness/exec/supervised_processes.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace moonquake::exec {
namespace {

constexpr Duration kLastOrderWait = std::chrono::seconds(1);

}  // namespace

Guests::Guests(const preload::Setup& setup, Listener listener)
    : setup_(setup),
      listener_(std::move(listener)),
      name_(fmt::format("moonquake/exec/{:016x}", Env::system()->random())),
      door_(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket") {
  const preload::SocketName address(name_);
  if (bind(door_.get(), address.get(), address.size) != 0 ||
      ::listen(door_.get(), SOMAXCONN) != 0) {
    harness::throwErrno("cannot listen for the program's processes");
  }
}

Guest* Guests::find(std::uint64_t id) {
  const auto entry = guests_.find(id);
  return entry == guests_.end() ? nullptr : &entry->second;
}

bool Guests::listen(Child& child, std::optional<Duration> wait) {
  const Heard heard = poll(child, wait, -1);
  std::erase_if(guests_, [](const auto& entry) { return !entry.second.reports; });
  return heard.anything;
}

preload::Answer Guests::order(Child& child, Guest& guest, const preload::Order& order) {
  if (!guest.orders) return {};
  const int socket = guest.orders->get();
  bool alive = preload::sendMessage(socket, order);
  // Its reports are heard meanwhile, since the order may need a lock that a questioner holds.
  for (std::optional<TimePoint> give_up; alive;) {
    const TimePoint now = Env::system()->now();
    if (child.ended() && !give_up) give_up = now + kLastOrderWait;
    if (poll(child, give_up ? std::optional(*give_up - now) : std::nullopt, socket).reply) break;
    alive = !give_up || now < *give_up;
  }
  preload::Answer answer;
  if (!alive || !preload::receiveMessage(socket, answer)) guest.orders.reset();
  return answer;
}

void Guests::answer(const Guest& guest, const preload::Answer& answer) {
  if (guest.reports) preload::sendMessage(guest.reports->get(), answer);
}

Guests::Heard Guests::poll(Child& child, std::optional<Duration> wait, int reply_fd) {
  std::vector<pollfd> fds = {
      {reply_fd, POLLIN}, {child.ended() ? -1 : child.fd(), POLLIN}, {door_.get(), POLLIN}};
  for (const auto& [id, guest] : guests_) {
    fds.push_back({guest.reports ? guest.reports->get() : -1, POLLIN});
  }
  const std::int64_t nanoseconds = std::max<std::int64_t>(0, wait.value_or(Duration(0)).count());
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  if (ppoll(fds.data(), fds.size(), wait ? &timeout : nullptr, nullptr) <= 0) return {};

  // The newest first: a process's second socket speaks before its first says that it is ready.
  auto polled = fds.rbegin();
  std::for_each(guests_.rbegin(), guests_.rend(), [&](auto& entry) {
    if ((polled++)->revents != 0) read(entry.second);
  });
  if (fds[2].revents != 0) accept();
  if (fds[1].revents != 0) child.attend();
  return {.anything = true, .reply = fds[0].revents != 0};
}

void Guests::accept() {
  const int accepted = accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC);
  if (accepted < 0 && (errno == EAGAIN || errno == ECONNABORTED)) return;
  harness::Descriptor socket(accepted, "cannot accept one more of the program's processes");
  const std::optional<pid_t> pid = preload::sameUser(accepted);
  if (!pid) return;
  ++setup_.process;
  preload::sendMessage(accepted, setup_);
  guests_[setup_.process] = {.id = setup_.process, .pid = *pid, .reports = std::move(socket)};
}

void Guests::read(Guest& guest) {
  preload::Report report;
  if (!preload::receiveMessage(guest.reports->get(), report)) return guest.reports.reset();
  if (const auto* second = std::get_if<preload::TakesOrders>(&report)) {
    if (Guest* first = find(second->process)) first->orders = std::move(guest.reports);
    return guest.reports.reset();
  }
  if (const auto* ready = std::get_if<preload::Ready>(&report))
    guest.program = ready->program.str();
  listener_(guest, report);
}

}  // namespace moonquake::exec
