#include "harness/live/node_rpc_client.h"

#include <new>
#include <utility>

#include "harness/live/wait_timer.h"

namespace moonquake::live {
namespace {

// A batch system may keep a launcher waiting.
constexpr Duration kTimeToLaunch = std::chrono::minutes(2);
// An agent may itself be waiting for a process, and then for each of its threads' stacks.
constexpr int kHostPatience = 5;
// A call that takes so long is waiting for a lock that a held thread has.
constexpr Duration kLongestHeldCall = std::chrono::milliseconds(500);

}  // namespace

Switchboard::Switchboard(std::size_t nodes, const LiveOptions& options,
                         const std::function<Inheritance(NodeIndex)>& inheritance)
    : patience_(options.patience), lines_(nodes), inputs_(nodes) {
  const std::vector<std::string>& launchers = options.launchers;
  for (NodeIndex node = 0; node < nodes; ++node) {
    if (launchers.empty()) {
      lines_[node].local.emplace("127.0.0.1", inheritance(node));
    } else {
      // One by one: sshd drops connections when more than ten are logging in.
      lines_[node].launcher.emplace(launchers[node % launchers.size()], options.program);
      lines_[node].launcher->awaitAgent(options.build, kTimeToLaunch);
    }
  }
}

Remains Switchboard::end(NodeIndex node, Ending ending) {
  Line& line = lines_[node];
  Remains remains = host<&Host::end>(node, ending, patience_);
  for (Frame& frame : std::exchange(remains.last_words, {})) {
    if (frame.kind == Frame::Kind::kQuestion) continue;  // No fault is to be spent on the dead.
    hear(line, std::move(frame));
  }
  line.gone = false;
  line.holds.clear();
  return remains;
}

bool Switchboard::listen(Duration time) {
  for (NodeIndex node = 0; node < lines_.size(); ++node) {
    Line& line = lines_[node];
    const bool open = line.channel() != nullptr && !(line.local && line.gone);
    inputs_[node] = {.fd = open ? line.channel()->input() : -1, .events = POLLIN};
  }
  const timespec limit{time.count() / 1'000'000'000, time.count() % 1'000'000'000};
  if (ppoll(inputs_.data(), inputs_.size(), &limit, nullptr) <= 0) return false;

  for (NodeIndex node = 0; node < lines_.size(); ++node) {
    Line& line = lines_[node];
    if (inputs_[node].revents == 0 || line.channel()->receive()) continue;
    line.gone = true;
    if (line.launcher) breakDown(line.launcher->blame("ended during the run"));
  }
  return true;
}

void Switchboard::dispatch() {
  for (Line& line : lines_) {
    if (line.channel() == nullptr) continue;
    while (auto frame = line.channel()->take()) hear(line, std::move(*frame));
  }
}

void Switchboard::releaseHolds() {
  for (Line& line : lines_) releaseHolds(line);
}

std::vector<std::span<std::byte>> Switchboard::foreignMemory(NodeIndex node) const {
  std::vector<std::span<std::byte>> memory;
  for (const Line& line : lines_) {
    if (line.local && &line != &lines_[node]) memory.push_back(line.memory);
  }
  return memory;
}

std::span<std::byte> Switchboard::map(NodeIndex node, std::size_t size) {
  lines_[node].memory = host<&Host::map>(node, size);
  if (!breakdown_.empty()) throw std::runtime_error(breakdown_);
  if (lines_[node].memory.size() != size) throw std::bad_alloc();
  return lines_[node].memory;
}

std::optional<std::string> Switchboard::exchange(NodeIndex node, Frame frame) {
  Line& line = lines_[node];
  const bool to_host = frame.kind == Frame::Kind::kHostCall;
  if (++line.awaited == 0) ++line.awaited;
  frame.id = line.awaited;
  send(line, frame);

  for (Patience waiting;; listen(Patience::kStep)) {
    dispatch();
    if (line.reply) return std::exchange(line.reply, std::nullopt);
    if (!breakdown_.empty() || (line.gone && !to_host)) return std::nullopt;
    const Duration waited = waiting.spent();
    if (waited >= kLongestHeldCall && !to_host) releaseHolds(line);
    if (waited > (to_host ? kHostPatience : 1) * patience_) break;
  }
  if (to_host) breakDown(line.launcher->blame("has stopped answering"));
  return std::nullopt;
}

void Switchboard::send(Line& line, const Frame& frame) {
  if (line.local) return line.local->send(frame);
  if (breakdown_.empty()) line.launcher->channel().sendReceiving(frame);
}

void Switchboard::hear(Line& line, Frame frame) {
  if (frame.kind == Frame::Kind::kGone) {
    line.gone = true;
  } else if (frame.kind == Frame::Kind::kReply) {
    if (frame.id == line.awaited) line.reply = std::move(frame.body);
  } else {
    std::string result = serve<ListenerMethods>(frame, *line.listener);
    if (frame.kind == Frame::Kind::kHold) line.holds.push_back(frame.id);
    if (frame.kind != Frame::Kind::kQuestion) return;
    send(line, {.kind = Frame::Kind::kAnswer, .id = frame.id, .body = std::move(result)});
  }
}

void Switchboard::releaseHolds(Line& line) {
  for (const std::uint32_t id : std::exchange(line.holds, {})) {
    send(line, {.kind = Frame::Kind::kAnswer, .id = id});
  }
}

void Switchboard::breakDown(const std::string& why) {
  if (!breakdown_.empty()) return;
  breakdown_ = why;
  if (on_breakdown_) on_breakdown_();
}

}  // namespace moonquake::live
