// The typed form of a Config. The defaults are in the table in settings.cpp.
#pragma once

#include <moonquake/config.h>
#include <moonquake/env.h>
#include <moonquake/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/util/transport_types.h"

namespace moonquake {

inline constexpr std::uint32_t kMaxSliceBytes = 8 << 20;
/// This limit keeps a segment's description within one control message.
inline constexpr std::size_t kMaxRegions = 1 << 19;

struct RdmaSettings {
  std::vector<std::string> devices;  ///< See DevicePort. If empty, all devices are used.
  std::uint32_t slice_bytes{};
  std::uint32_t queue_depth{};
  std::uint32_t qps_per_rail = 1;
  std::uint32_t cq_size{};
  std::uint32_t max_endpoints{};
  Duration watchdog{};
  std::uint8_t port{};  ///< 0 for every port.
  std::uint16_t pkey_index{};
  std::optional<std::uint16_t> pkey;  ///< If set, it is looked up in place of `pkey_index`.
  std::optional<int> gid_index;
  std::uint8_t traffic_class{};
  std::uint8_t service_level{};
  bool gpu_direct{};
  bool relaxed_ordering{};
};

struct TcpSettings {
  std::uint16_t port{};
  std::uint32_t connections{};
  std::uint32_t slice_bytes{};
};

struct FileSettings {
  bool sync{};
  std::string root;  ///< Empty if files cannot be opened as named segments.
};

enum class StoreType : std::uint8_t { kNone, kEtcd, kRedis, kHttp };

struct StoreSettings {
  StoreType type{};
  std::string servers;  ///< May hold a password, so it must not appear in messages.
  std::string name;     ///< If empty, the engine is named after its address.
  Duration ttl{};
};

struct EngineSettings {
  Address listen;
  StoreSettings store;
  std::string auth_token;  ///< Empty if there is no token. It must not appear in messages.
  std::optional<LogLevel> log_level;  ///< Unset if logging is off.
  bool allow_unauthenticated{};
  int max_failover_attempts{};
  bool failover_on_poll{};
  bool progress_worker{};
  bool merge_requests{};
  bool verify_checksums{};
  bool huge_pages{};
  bool shm_ring{};
  Duration transfer_timeout{};
  Duration control_timeout{};
  std::uint32_t max_pending_tasks{};
  std::array<bool, kTransportTypeCount> enabled{};
  std::vector<TransportType> transport_order;  ///< Lists every type exactly once.
  std::string topology;
  RdmaSettings rdma;
  TcpSettings tcp;
  FileSettings file;
};

Status parseSettings(const Config& config, EngineSettings& settings);

}  // namespace moonquake
