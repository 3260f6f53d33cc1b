#include "harness/live/library/library_server.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <span>

#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"
#include "harness/live/library/event_emitting_verbs.h"
#include "harness/live/library/socket_interposer.h"
#include "harness/live/node/node_rpc_server.h"
#include "harness/live/node/node_runtime.h"

namespace moonquake::live {
namespace {

Status statusOf(int result) {
  return result == 0 ? Status() : Status::InternalError(fmt::format("it returned {}", result));
}

/// The scenario's replace the user's, as they do for an engine of the harness's own.
void exportSettings(const Settings& settings) {
  constexpr std::string_view kPrefix = "MOONQUAKE_SET_";
  std::vector<std::string> inherited = {"MOONQUAKE_CONFIG"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    if (line.starts_with(kPrefix)) inherited.emplace_back(line.substr(0, line.find('=')));
  }
  for (const std::string& name : inherited) unsetenv(name.c_str());
  for (const auto& [key, value] : settings) {
    std::string name(kPrefix);
    for (const unsigned char c : key) name += static_cast<char>(c == '/' ? '_' : std::toupper(c));
    setenv(name.c_str(), value.c_str(), 1);
  }
}

}  // namespace

LibraryServer::LibraryServer(const Boot& boot, Rig& rig, Uplink& uplink)
    : boot_(boot), rig_(rig), uplink_(uplink) {}

LibraryServer::~LibraryServer() = default;

std::string LibraryServer::load(const Settings& settings) {
  exportSettings(settings);
  sockets_ = std::make_unique<Sockets>(boot_, *rig_.network().env());
  stand_in_ = std::make_unique<StandIn>(StandInOptions{
      .verbs = std::make_shared<AnnouncingVerbs>(rig_.engineOptions().verbs,
                                                 [this](EventType type) { announce(type); }),
      .on_unsupported =
          [](const std::string& what) { fmt::print(stderr, "the device lacks {}\n", what); },
      .on_misuse =
          [this](const std::string& what) { uplink_.tell<&NodeListener::misused>(what); }});
  return loadLibrary(boot_.library.path, boot_.library.notifies, Sockets::substitutes(),
                     guest_.classic)
      .message();
}

With<std::string> LibraryServer::start(bool rdma) {
  const Site& site = boot_.sites[boot_.node];
  const Classic& classic = guest_.classic;
  const std::string offered = fmt::format("{}:{}", site.address, site.control_port);
  // Mooncake finds its NICs only by discovery, which with no NIC need not choose TCP.
  guest_.engine = guest_.callers.call(classic.create, "P2PHANDSHAKE", offered.c_str(),
                                      site.address.c_str(), site.control_port, rdma ? 1 : 0);
  if (guest_.engine == nullptr) return {Status::Unavailable("createTransferEngine gave NULL"), ""};
  if (!rdma && guest_.callers.call(classic.install, guest_.engine, "tcp", nullptr) == nullptr) {
    return {Status::Unavailable("installTransport gave NULL for tcp"), ""};
  }
  // It need not have taken the port that it was offered.
  std::array<char, 256> name{};
  const int result =
      guest_.callers.call(classic.get_name, guest_.engine, name.data(), name.size() - 1);

  std::vector<SiteEnv::Door> doors;
  for (const Address& address : listeningAddresses()) {
    const bool named = std::string_view(name.data()).ends_with(fmt::format(":{}", address.port));
    doors.push_back({{site.name, address.port}, named ? Purpose::kControl : Purpose::kData});
  }
  rig_.network().declareDoors(std::move(doors));
  return {statusOf(result).withContext(classic.get_name.name), name.data()};
}

std::string LibraryServer::checkListeners() {
  if (boot_.library.in_namespace) return "";
  for (const Address& address : listeningAddresses()) {
    if (isLoopback(address)) continue;
    return fmt::format("{} listens on {} port {}, and only a network namespace could contain that",
                       boot_.library.path, address.host, address.port);
  }
  return "";
}

void LibraryServer::shutdown(CallId call) {
  for (const auto& [id, batch] : std::exchange(batches_, {})) batch->abandon();
  for (const auto& batch : std::exchange(unfreed_, {})) batch->abandon();
  guest_.callers.run([this, call] {
    guest_.callers.awaitOthers();
    if (guest_.engine != nullptr) guest_.callers.call(guest_.classic.destroy, guest_.engine);
    uplink_.tell<&NodeListener::calledBack>(call, Status(), SegmentID());
  });
}

void LibraryServer::openSegment(const std::string& name, CallId call) {
  sockets_->addSegmentName(name);
  guest_.callers.run([this, name, call, high_half = SegmentID{++opens_} << 32] {
    const segment_id_t id = guest_.callers.call(guest_.classic.open, guest_.engine, name.c_str());
    uplink_.tell<&NodeListener::calledBack>(call, statusOf(std::min(id, 0)),
                                            high_half | static_cast<std::uint32_t>(id));
  });
}

Status LibraryServer::closeSegment(SegmentID handle) {
  return statusOf(
      guest_.callers.call(guest_.classic.close, guest_.engine, static_cast<segment_id_t>(handle)));
}

Status LibraryServer::registerLocalMemory(void* addr, std::size_t size, bool remote_accessible) {
  return statusOf(guest_.callers.call(guest_.classic.register_memory, guest_.engine, addr, size,
                                      "*", remote_accessible ? 1 : 0));
}

void LibraryServer::unregisterLocalMemory(void* addr, CallId call) {
  guest_.callers.run([this, addr, call] {
    const int result = guest_.callers.call(guest_.classic.unregister_memory, guest_.engine, addr);
    uplink_.tell<&NodeListener::calledBack>(call, statusOf(result), SegmentID());
  });
}

void LibraryServer::submit(const BatchOrder& order) {
  (batches_[order.id] = std::make_shared<LibraryBatch>(guest_, uplink_, order))->submit();
}

void LibraryServer::freeBatch(BatchID batch) {
  unfreed_.emplace_back(std::move(batches_.extract(batch).mapped()))->release();
  std::erase_if(unfreed_, [](const auto& each) { return each->freed(); });
}

With<std::vector<Notification>> LibraryServer::receiveNotification() {
  int count = 0;
  notify_msg_t* list = guest_.callers.call(guest_.classic.get_notifications, guest_.engine, &count);
  if (list == nullptr) return {};
  std::vector<Notification> notifications;
  for (const auto& [name, msg] : std::span(list, std::max(count, 0))) {
    notifications.push_back({name != nullptr ? name : "", msg != nullptr ? msg : ""});
  }
  const int result = guest_.callers.call(guest_.classic.free_notifications, list, count);
  return {statusOf(result).withContext(guest_.classic.free_notifications.name), notifications};
}

void LibraryServer::announce(EventType type) {
  const Event event{.type = type, .transport = RDMA};
  if (std::ranges::count(boot_.held_events, type) > 0) {
    uplink_.tellAndHold<&NodeListener::emitted>(event, "", "");
  } else {
    uplink_.tell<&NodeListener::emitted>(event, "", "");
  }
}

}  // namespace moonquake::live
