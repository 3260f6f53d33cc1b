#include "harness/live/library/library_server.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <span>
#include <system_error>
#include <thread>

#include "engine/util/host_name.h"
#include "faultproxy/decorators/verbs/nic_use_verbs.h"
#include "faultproxy/rpc/server.h"
#include "faultproxy/soft_rdma/ibverbs_shim/completions.h"
#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"
#include "faultproxy/soft_rdma/ibverbs_shim/path_calls.h"
#include "faultproxy/soft_rdma/ibverbs_shim/sysfs_tree.h"
#include "harness/live/library/event_emitting_verbs.h"
#include "harness/live/library/metered_sockets.h"
#include "harness/live/library/metered_verbs.h"
#include "harness/live/library/socket_interposer.h"
#include "harness/live/node/node_runtime.h"
#include "harness/process/posix_util.h"

namespace moonquake::live {
namespace {

Status statusOf(int result) {
  return result == 0 ? Status() : Status::InternalError(fmt::format("it returned {}", result));
}

/// The scenario's settings replace the user's, as they do when the harness runs our engine
/// directly.
void exportSettings(const SettingPairs& settings) {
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

void showSoftwareDevice(const SoftRdmaOptions& device) {
  // The library's threads may look at a path until the process has ended, so this is never freed.
  shim::useSysfsTree(strdup(shim::makeSysfsTree(device).c_str()));
  shim::exportSettingsForUcx();
}

void exportEnvironment(const harness::LibraryStart& start) {
  // A proxy that the user's environment names could not reach the run's store.
  if (start.store == harness::StoreProtocol::kHttp) setenv("no_proxy", "*", 1);
  for (const auto& [name, value, unset] : start.environment) {
    if (unset) {
      unsetenv(name.c_str());
    } else {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
}

std::string metadataConnectionString(const LibraryConfig& library) {
  if (library.start.store == harness::StoreProtocol::kNone) return "P2PHANDSHAKE";
  return library.start.store == harness::StoreProtocol::kRedis
             ? "redis://" + library.store_address
             : "http://" + library.store_address + "/metadata";
}

std::string offeredName(const HostEntry& host) {
  return fmt::format("{}:{}", host.address, host.control_port);
}

/// Leaves out sockets, since the node's proxy and its device open and close their own at any time.
std::size_t countOtherDescriptors() {
  return std::ranges::count_if(harness::numericEntries("/proc/self/fd"), [](int fd) {
    struct stat status{};
    return fstat(fd, &status) == 0 && !S_ISSOCK(status.st_mode);
  });
}

}  // namespace

LibraryServer::LibraryServer(const LiveNodeConfig& node_config, NodeRuntime& runtime,
                             rpc::Server& rpc)
    : node_config_(node_config), runtime_(runtime), rpc_(rpc) {}

LibraryServer::~LibraryServer() = default;

std::string LibraryServer::load(const SettingPairs& settings) {
  exportSettings(settings);
  try {
    if (node_config_.real_devices.empty()) showSoftwareDevice(runtime_.softDeviceOptions());
  } catch (const std::system_error& error) {
    return error.what();
  }
  exportEnvironment(node_config_.library.start);
  library_.api.open.name = node_config_.library.start.open_segment.c_str();
  interposer_ = std::make_unique<SocketInterposer>(node_config_, *runtime_.streams().env());
  sockets_ = std::make_unique<MeteredSockets>(library_.meter);
  verbs_ = std::make_shared<MeteredVerbs>(
      std::make_shared<faultproxy::NicUseVerbs>(
          runtime_.engineOptions().verbs,
          [this](faultproxy::NicUse use) { rpc_.notify<&NodeUpcallHandler::onNicUse>(use); }),
      library_.meter);
  shim_ = std::make_unique<IbverbsShim>(IbverbsShimOptions{
      .verbs =
          std::make_shared<EventEmittingVerbs>(verbs_, [this](EventType type) { emitEvent(type); }),
      .on_unsupported =
          [](const std::string& what) { fmt::print(stderr, "the device lacks {}\n", what); },
      .on_misuse =
          [this](const std::string& what) { rpc_.notify<&NodeUpcallHandler::onMisuse>(what); },
      .extra_verbs = runtime_.extraVerbs(),
      .sysfs_verbs = runtime_.sysfsVerbs(),
      .cm_network = runtime_.cmNetwork()});
  if (node_config_.in_lockstep) shim::yieldOftenWhilePolling();
  SymbolOverrides overrides = SocketInterposer::symbolOverrides();
  overrides.merge(MeteredSockets::symbolOverrides());
  return loadLibrary(node_config_.library.path, node_config_.library.notifies, overrides,
                     library_.api)
      .message();
}

Status LibraryServer::createEngine() {
  const HostEntry& host_entry = node_config_.hosts[node_config_.node];
  const MooncakeCApi& api = library_.api;
  const std::string offered = offeredName(host_entry);
  const std::string metadata = metadataConnectionString(node_config_.library);
  // Mooncake finds its NICs only by auto-discovery, which need not choose TCP when there is no NIC.
  library_.engine = library_.call_pool.call(api.create, metadata.c_str(), offered.c_str(),
                                            host_entry.address.c_str(), host_entry.control_port,
                                            uses_rdma_ ? 1 : 0);
  if (library_.engine == nullptr) return Status::Unavailable("createTransferEngine gave NULL");
  // A library that chooses its transports itself may refuse this, and still have TCP.
  if (!uses_rdma_ &&
      library_.call_pool.call(api.install, library_.engine, "tcp", nullptr) == nullptr) {
    rpc_.notify<&NodeUpcallHandler::onCallFailed>(api.install.name,
                                                  Status::Unavailable("it gave NULL for tcp"));
  }
  return {};
}

StatusAnd<std::string> LibraryServer::start(bool rdma) {
  const HostEntry& host_entry = node_config_.hosts[node_config_.node];
  const MooncakeCApi& api = library_.api;
  const bool has_store = node_config_.library.start.store != harness::StoreProtocol::kNone;
  if (has_store) interposer_->addSegmentName(node_config_.library.store_address);
  uses_rdma_ = rdma;
  descriptors_before_engine_ = countOtherDescriptors();
  if (Status status = createEngine(); !status.ok()) return {status, ""};
  verbs_->markStarted();
  // The library need not have used the port that it was offered.
  std::array<char, 256> name{};
  const int result =
      library_.call_pool.call(api.get_name, library_.engine, name.data(), name.size() - 1);

  std::vector<HostTableEnv::ListenAddress> listen_addresses;
  for (const Address& address : listeningAddresses()) {
    const bool named = std::string_view(name.data()).ends_with(fmt::format(":{}", address.port));
    listen_addresses.push_back(
        {{host_entry.name, address.port}, named ? Purpose::kControl : Purpose::kData});
  }
  runtime_.streams().setListenAddresses(std::move(listen_addresses));
  // A store maps the name that the library was given to wherever it listens.
  return {statusOf(result).withContext(api.get_name.name),
          has_store ? offeredName(host_entry) : name.data()};
}

std::string LibraryServer::checkListeners() {
  if (node_config_.library.in_namespace) return "";
  for (const Address& address : listeningAddresses()) {
    if (isLoopback(address.host)) continue;
    return fmt::format("{} listens on {} port {}, and only a network namespace could contain that",
                       node_config_.library.path, address.host, address.port);
  }
  return "";
}

void LibraryServer::shutdown(CallbackId callback_id) {
  for (const auto& [id, batch] : std::exchange(batches_, {})) batch->abandon();
  for (const auto& batch : std::exchange(pending_free_, {})) batch->abandon();
  library_.call_pool.run([this, callback_id] {
    library_.call_pool.waitForOthers();
    if (library_.engine != nullptr) library_.call_pool.call(library_.api.destroy, library_.engine);
    runtime_.excuseContexts(shim_->contextsOfLibrdmacm());
    rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, Status(), SegmentID());
  });
}

std::size_t LibraryServer::countPeerlessQps() const { return verbs_->countPeerlessQps(); }

std::size_t LibraryServer::countDescriptorsLostPerEngine() {
  const std::size_t after_first = countOtherDescriptors();
  if (after_first <= descriptors_before_engine_ || !createEngine().ok()) return 0;
  library_.call_pool.call(library_.api.destroy, library_.engine);
  // The device's thread closes its end of an rdma_cm channel a moment after the library has.
  for (int waits = 0; waits < 50 && countOtherDescriptors() > after_first; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return std::max(countOtherDescriptors(), after_first) - after_first;
}

void LibraryServer::openSegment(const std::string& name, CallbackId callback_id) {
  interposer_->addSegmentName(name);
  closeUnusedSegments();
  segment_ids_.beginOpen();
  library_.call_pool.run([this, name, callback_id, high_half = SegmentID{++open_count_} << 32] {
    const segment_id_t id =
        library_.call_pool.call(library_.api.open, library_.engine, name.c_str());
    segment_ids_.endOpen(id);
    rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, statusOf(std::min(id, 0)),
                                                high_half | static_cast<std::uint32_t>(id));
  });
}

void LibraryServer::closeSegment(SegmentID handle) {
  segment_ids_.release(static_cast<segment_id_t>(handle));
  closeUnusedSegments();
}

void LibraryServer::closeUnusedSegments() {
  const auto has_tasks = [this](segment_id_t id) {
    return std::ranges::any_of(allBatches(),
                               [id](const auto& batch) { return batch->needsSegment(id); });
  };
  for (const segment_id_t id : segment_ids_.takeUnused(has_tasks)) {
    const Status status =
        statusOf(library_.call_pool.call(library_.api.close, library_.engine, id));
    if (!status.ok())
      rpc_.notify<&NodeUpcallHandler::onCallFailed>(library_.api.close.name, status);
  }
}

Status LibraryServer::registerLocalMemory(void* addr, std::size_t size, bool remote_accessible) {
  return statusOf(library_.call_pool.call(library_.api.register_memory, library_.engine, addr, size,
                                          "*", remote_accessible ? 1 : 0));
}

void LibraryServer::unregisterLocalMemory(void* addr, std::size_t size, bool await_tasks,
                                          CallbackId callback_id) {
  std::vector<std::shared_ptr<LibraryBatch>> users = allBatches();
  std::erase_if(users, [&](const auto& batch) {
    return !await_tasks || !batch->usesLocalMemory(addr, size);
  });
  library_.call_pool.run([this, addr, callback_id, users] {
    if (!std::ranges::all_of(users, &LibraryBatch::awaitEnd)) {
      rpc_.notify<&NodeUpcallHandler::onCallback>(
          callback_id, Status::Unavailable("the engine is shutting down"), SegmentID());
      return;
    }
    const int result =
        library_.call_pool.call(library_.api.unregister_memory, library_.engine, addr);
    rpc_.notify<&NodeUpcallHandler::onCallback>(callback_id, statusOf(result), SegmentID());
  });
}

void LibraryServer::submit(const LibraryBatchSpec& spec) {
  (batches_[spec.id] = std::make_shared<LibraryBatch>(library_, rpc_, spec))->submit();
}

LibraryBatchState LibraryServer::readBatch(BatchID batch) {
  LibraryBatchState state = batches_.at(batch)->read();
  closeUnusedSegments();
  return state;
}

std::vector<std::shared_ptr<LibraryBatch>> LibraryServer::allBatches() const {
  std::vector<std::shared_ptr<LibraryBatch>> all = pending_free_;
  for (const auto& [id, batch] : batches_) all.push_back(batch);
  return all;
}

void LibraryServer::freeBatch(BatchID batch) {
  pending_free_.emplace_back(std::move(batches_.extract(batch).mapped()))->release();
  std::erase_if(pending_free_, [](const auto& each) { return each->freed(); });
}

StatusAnd<std::vector<Notification>> LibraryServer::receiveNotification() {
  int count = 0;
  notify_msg_t* list =
      library_.call_pool.call(library_.api.get_notifications, library_.engine, &count);
  if (list == nullptr) return {};
  std::vector<Notification> notifications;
  for (const auto& [name, msg] : std::span(list, std::max(count, 0))) {
    notifications.push_back({name != nullptr ? name : "", msg != nullptr ? msg : ""});
  }
  const int result = library_.call_pool.call(library_.api.free_notifications, list, count);
  return {statusOf(result).withContext(library_.api.free_notifications.name), notifications};
}

void LibraryServer::emitEvent(EventType type) {
  const Event event{.type = type, .transport = RDMA};
  if (std::ranges::count(node_config_.trigger_events, type) > 0) {
    rpc_.notifyAndPause<&NodeUpcallHandler::onEvent>(event, "", "");
  } else {
    rpc_.notify<&NodeUpcallHandler::onEvent>(event, "", "");
  }
}

}  // namespace moonquake::live
