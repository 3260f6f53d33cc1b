// The table of settings: each key with its default, its help text and the function that parses its
// value.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/api/config/device_port.h"
#include "engine/api/config/settings.h"
#include "engine/util/host_name.h"
#include "engine/util/text/quantity.h"
#include "engine/util/text/secrets.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/transport_types.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;
using Text = std::string_view;

constexpr std::uint64_t kMiB = 1 << 20;

template <typename Number>
Status readCount(Text value, std::uint64_t low, std::uint64_t high, Number& out) {
  std::uint64_t count = 0;
  if (Status status = text::parseCount(value, count); !status.ok()) return status;
  if (count < low || count > high) {
    return Status::InvalidArgument(
        fmt::format("{} is not between {} and {}", text::quote(value), low, high));
  }
  out = static_cast<Number>(count);
  return {};
}

Status readSliceSize(Text value, std::uint32_t& out) {
  std::uint64_t bytes = 0;
  if (Status status = text::parseSize(value, bytes); !status.ok()) return status;
  if (bytes < 256 || bytes > kMaxSliceBytes) {
    return Status::InvalidArgument(
        fmt::format("{} is not between 256B and 8MiB", text::quote(value)));
  }
  out = static_cast<std::uint32_t>(bytes);
  return {};
}

Status readDuration(Text value, Duration& out) {
  if (Status status = text::parseDuration(value, out); !status.ok()) return status;
  if (out < 1us || out > 24h) {
    return Status::InvalidArgument(
        fmt::format("{} is not between 1us and 24h", text::quote(value)));
  }
  return {};
}

Status readHost(Text value, EngineSettings& settings) {
  if (!isPlainHost(value) || isWildcard(std::string(value))) {
    return Status::InvalidArgument(text::quote(value) +
                                   " cannot name this engine; give the address that peers reach");
  }
  settings.listen.host = value;
  return {};
}

Status readStoreType(Text value, EngineSettings& settings) {
  constexpr auto kNames = std::to_array<Text>({"p2p", "etcd", "redis", "http"});
  const auto* name = std::ranges::find(kNames, value);
  if (name == kNames.end()) {
    return Status::InvalidArgument(text::unknownWord("metadata type", value, kNames));
  }
  settings.store.type = static_cast<StoreType>(name - kNames.begin());
  return {};
}

Status readTtl(Text value, EngineSettings& settings) {
  if (Status status = readDuration(value, settings.store.ttl); !status.ok()) return status;
  if (settings.store.ttl >= 100ms) return {};
  return Status::InvalidArgument(fmt::format("{} is less than 100ms", text::quote(value)));
}

Status readToken(Text value, EngineSettings& settings) {
  settings.auth_token = text::trim(value);
  if (value.empty() || !settings.auth_token.empty()) return {};
  return Status::InvalidArgument("it holds only white space; leave it empty to have no token");
}

Status readString(Text value, std::string& out) {
  out = value;
  return {};
}

Status readLogLevel(Text value, EngineSettings& settings) {
  constexpr auto kNames = std::to_array<Text>({"debug", "info", "warning", "error", "off"});
  const auto* name = std::ranges::find(kNames, value);
  if (name == kNames.end()) {
    return Status::InvalidArgument(text::unknownWord("log level", value, kNames));
  }
  settings.log_level.reset();
  if (value != "off") settings.log_level = static_cast<LogLevel>(name - kNames.begin());
  return {};
}

std::vector<Text> splitList(Text list) {
  constexpr Text kSeparators = ", ";
  std::vector<Text> words;
  for (auto at = list.find_first_not_of(kSeparators); at != Text::npos;) {
    words.push_back(list.substr(at, list.find_first_of(kSeparators, at) - at));
    at = list.find_first_not_of(kSeparators, at + words.back().size());
  }
  return words;
}

Status readDevices(Text value, EngineSettings& settings) {
  std::vector<std::string>& devices = settings.rdma.devices;
  devices.clear();
  for (const Text name : splitList(value)) {
    DevicePort parsed;
    if (Status status = parseDevicePort(name, parsed); !status.ok()) return status;
    if (std::ranges::find(devices, name) == devices.end()) devices.emplace_back(name);
  }
  return {};
}

Status readTransportOrder(Text value, EngineSettings& settings) {
  std::vector<TransportType> order;
  const auto add = [&order](TransportType type) {
    if (std::ranges::find(order, type) == order.end()) order.push_back(type);
  };
  for (const Text name : splitList(value)) {
    const auto type = parseTransportType(name);
    if (!type) {
      return Status::InvalidArgument(text::unknownWord("transport", name, kTransportNames));
    }
    add(*type);
  }
  std::ranges::for_each(kTransportTypes, add);
  settings.transport_order = std::move(order);
  return {};
}

Status readTopology(Text value, EngineSettings& settings) {
  settings.topology = value;
  return value.empty() ? Status::InvalidArgument("give auto, none or the path of a file")
                       : Status();
}

Status readFileRoot(Text value, EngineSettings& settings) {
  settings.file.root = value;
  if (value.empty() || value.starts_with('/')) return {};
  return Status::InvalidArgument(text::quote(value) + " is not an absolute path");
}

Status readQueueDepth(Text value, EngineSettings& settings) {
  settings.rdma.queue_depth = 0;
  return value == "auto" ? Status() : readCount(value, 1, 4096, settings.rdma.queue_depth);
}

Status readGidIndex(Text value, EngineSettings& settings) {
  settings.rdma.gid_index.reset();
  return value == "auto" ? Status() : readCount(value, 0, 255, settings.rdma.gid_index.emplace());
}

Status readRdmaPort(Text value, EngineSettings& settings) {
  settings.rdma.port = 0;
  return value == "auto" ? Status() : readCount(value, 1, 255, settings.rdma.port);
}

/// A P_Key needs its prefix, since opensm and sysfs show hexadecimal and "8001" would be ambiguous.
Status readPkey(Text value, EngineSettings& settings) {
  settings.rdma.pkey.reset();
  const std::string word = text::lowerCase(text::trim(value));
  if (word.empty()) return {};
  std::uint16_t pkey = 0;
  const char* end = word.data() + word.size();
  const auto is_read = [end](auto result) { return result.ec == std::errc() && result.ptr == end; };
  if (!word.starts_with("0x") || !is_read(std::from_chars(word.data() + 2, end, pkey, 16)) ||
      (pkey & 0x7fff) == 0) {
    return Status::InvalidArgument(
        text::quote(value) +
        " is not a P_Key; give 0x0001 to 0x7fff or 0x8001 to 0xffff, with the 0x");
  }
  settings.rdma.pkey = pkey;
  return {};
}

template <TransportType type>
Status readEnable(Text value, EngineSettings& settings) {
  return text::parseBool(value, settings.enabled[type]);
}

Status unsupported(Text value) {
  return Status::NotImplemented(text::quote(value) + " is not supported by this release");
}

Status acceptOnlyFalse(Text value, EngineSettings&) {
  bool on = false;
  if (Status status = text::parseBool(value, on); !status.ok()) return status;
  return on ? unsupported(value) : Status();
}

struct SettingSpec {
  Config::Setting setting;
  Status (*read)(Text value, EngineSettings& settings);
};

constexpr Text kUnsupportedHelp = "This release lacks the transport, so only false is accepted.";

constexpr auto kSettingSpecs = std::to_array<SettingSpec>({
    {{"metadata_type", "p2p",
      "How segment names are resolved: etcd, redis, http, or p2p if names are addresses."},
     readStoreType},
    {{"metadata_servers", "", "The metadata store's host:port or URL. For etcd, it may be a list."},
     [](Text v, EngineSettings& s) { return readString(v, s.store.servers); }},
    {{"metadata_ttl", "10s", "How long a dead engine's name stays in the store."}, readTtl},
    {{"local_segment_name", "",
      "This engine's name in the store. By default it is the engine's address."},
     [](Text v, EngineSettings& s) { return readString(v, s.store.name); }},
    {{"auth_token", "", "The secret that peers must share. It is required off loopback."},
     readToken},
    {{"allow_unauthenticated", "false",
      "Whether the engine may listen off loopback without an auth_token."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.allow_unauthenticated); }},
    {{"rpc_server_hostname", "127.0.0.1",
      "The address that the engine listens on and peers connect to."},
     readHost},
    {{"rpc_server_port", "0", "The control port; 0 picks a free one."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 65535, s.listen.port); }},
    {{"log_level", "warning", "One of debug (logs every event), info, warning, error or off."},
     readLogLevel},
    {{"transfer_timeout", "10s", "The deadline of a task, a notification or an openSegment."},
     [](Text v, EngineSettings& s) { return readDuration(v, s.transfer_timeout); }},
    {{"control_timeout", "2s",
      "How long a peer that owes a reply may show no sign of life before its session is closed."},
     [](Text v, EngineSettings& s) { return readDuration(v, s.control_timeout); }},
    {{"max_pending_tasks", "65536", "The maximum number of unfinished tasks per peer."},
     [](Text v, EngineSettings& s) { return readCount(v, 1, 16 * kMiB, s.max_pending_tasks); }},
    {{"max_failover_attempts", "3", "How many times a task may fail over to another transport."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 100, s.max_failover_attempts); }},
    {{"enable_auto_failover_on_poll", "true",
      "Whether getTransferStatus triggers the failover of a failed attempt."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.failover_on_poll); }},
    {{"enable_progress_worker", "false",
      "Whether a background thread performs failover without waiting for a poll."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.progress_worker); }},
    {{"merge_requests", "false",
      "Whether adjacent requests of one submission are merged into one."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.merge_requests); }},
    {{"verify_checksums", "false", "Whether both ends hash a task's bytes before it completes."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.verify_checksums); }},
    {{"huge_pages", "true", "Whether host memory that the engine allocates asks for huge pages."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.huge_pages); }},
    {{"transport_order", "nvlink,shm,rdma,tcp",
      "The transports in order of preference. Those not listed come last."},
     readTransportOrder},
    {{"topology", "auto",
      "The source of NIC affinity: auto (this machine), none, or an hwloc XML file."},
     readTopology},
    {{"transports/rdma/enable", "true", "Whether to use RDMA where there is a device."},
     readEnable<RDMA>},
    {{"transports/rdma/devices", "",
      "The devices to use, such as mlx5_0,mlx5_1, or mlx4_0:2 for one port. By default all are "
      "used."},
     readDevices},
    {{"transports/rdma/slice_size", "64KiB", "The maximum size of one work request."},
     [](Text v, EngineSettings& s) { return readSliceSize(v, s.rdma.slice_bytes); }},
    {{"transports/rdma/queue_depth", "auto",
      "The most work requests in flight on one QP. auto is 64, or more on a long link."},
     readQueueDepth},
    {{"transports/rdma/qps_per_rail", "1",
      "The number of QPs on each rail. Several spread it over ECMP paths or a bond's ports."},
     [](Text v, EngineSettings& s) { return readCount(v, 1, 16, s.rdma.qps_per_rail); }},
    {{"transports/rdma/cq_size", "4096",
      "The size of each NIC's CQ, which bounds its slices in flight."},
     [](Text v, EngineSettings& s) { return readCount(v, 1, kMiB, s.rdma.cq_size); }},
    {{"transports/rdma/max_endpoints", "4096",
      "The maximum number of QPs that this engine opens to its peers."},
     [](Text v, EngineSettings& s) { return readCount(v, 1, kMiB, s.rdma.max_endpoints); }},
    {{"transports/rdma/watchdog", "20ms",
      "The minimum timeout after which a QP with no completions is abandoned."},
     [](Text v, EngineSettings& s) { return readDuration(v, s.rdma.watchdog); }},
    {{"transports/rdma/port", "auto",
      "The port to use on each device; auto uses every port, each as a NIC."},
     readRdmaPort},
    {{"transports/rdma/pkey", "",
      "The InfiniBand partition, such as 0x8001. If set, it overrides pkey_index."},
     readPkey},
    {{"transports/rdma/pkey_index", "0",
      "The index of the partition key in the port's P_Key table."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 65535, s.rdma.pkey_index); }},
    {{"transports/rdma/gid_index", "auto",
      "The GID index; auto prefers a RoCE v2 GID with an IPv4 address."},
     readGidIndex},
    {{"transports/rdma/traffic_class", "0",
      "The traffic class. On RoCE it is four times the DSCP, plus the ECN bits."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 255, s.rdma.traffic_class); }},
    {{"transports/rdma/service_level", "0", "The InfiniBand service level, or the VLAN priority."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 15, s.rdma.service_level); }},
    {{"transports/rdma/gpu_direct", "true",
      "Whether to use GPUDirect RDMA. If not, GPU memory is staged through the host."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.rdma.gpu_direct); }},
    {{"transports/rdma/relaxed_ordering", "true",
      "Whether buffers are registered with PCIe relaxed ordering."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.rdma.relaxed_ordering); }},
    {{"transports/tcp/enable", "true", "Whether to use TCP."}, readEnable<TCP>},
    {{"transports/tcp/port", "0", "The data port; 0 picks a free one."},
     [](Text v, EngineSettings& s) { return readCount(v, 0, 65535, s.tcp.port); }},
    {{"transports/tcp/connections", "2", "The maximum number of data connections per peer."},
     [](Text v, EngineSettings& s) { return readCount(v, 1, 64, s.tcp.connections); }},
    {{"transports/tcp/slice_size", "1MiB", "The maximum payload of one message."},
     [](Text v, EngineSettings& s) { return readSliceSize(v, s.tcp.slice_bytes); }},
    {{"transports/shm/enable", "true", "Whether to use shared memory with peers on this host."},
     readEnable<SHM>},
    {{"transports/shm/ring", "true",
      "Whether shared memory also serves buffers that the engine did not allocate."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.shm_ring); }},
    {{"transports/nvlink/enable", "true", "Whether to use CUDA IPC with peers on this host."},
     readEnable<NVLINK>},
    {{"transports/mnnvl/enable", "false", kUnsupportedHelp}, acceptOnlyFalse},
    {{"transports/io_uring/enable", "true", "Whether file segments can be opened."},
     readEnable<IOURING>},
    {{"transports/io_uring/sync", "true", "Whether a write is synced to disk before it completes."},
     [](Text v, EngineSettings& s) { return text::parseBool(v, s.file.sync); }},
    {{"transports/io_uring/root", "",
      "The folder whose files can be opened as named segments. By default none can."},
     readFileRoot},
    {{"transports/gds/enable", "false", kUnsupportedHelp}, acceptOnlyFalse},
    {{"transports/ascend_direct/enable", "false", kUnsupportedHelp}, acceptOnlyFalse},
});

bool valueIncludesSecret(Text key, Text value) {
  if (key == "auth_token") return false;
  if (text::containsSecretSetting(value)) return true;
  // The secret's key may be misspelt, so any text that looks like further settings is suspect.
  const bool has_keys =
      value.find_first_of(":=") != Text::npos && value.find_first_of(" \n") != Text::npos;
  return key != "metadata_servers" && has_keys && text::mayHoldSecret(value);
}

Status applyValue(const SettingSpec& spec, Text value, EngineSettings& settings) {
  // A setting that holds a name or a path would accept the text, and then reveal it in the log.
  if (valueIncludesSecret(spec.setting.key, value)) {
    return Status::InvalidArgument(
        "its value runs on into another setting; check the indentation and the quotes");
  }
  const text::ScopedRedaction redaction(text::mayHoldSecret(value));
  return spec.read(value, settings);
}

Status applySetting(Text key, Text value, EngineSettings& settings) {
  for (const SettingSpec& spec : kSettingSpecs) {
    if (spec.setting.key == key) return applyValue(spec, value, settings).withContext(key);
  }
  const text::ScopedRedaction redaction(text::mayHoldSecret(key));
  std::vector<Text> keys;
  keys.reserve(kSettingSpecs.size());
  for (const SettingSpec& spec : kSettingSpecs) keys.push_back(spec.setting.key);
  return Status::InvalidArgument(text::unknownWord("setting", key, keys));
}

}  // namespace

Status parseDevicePort(std::string_view entry, DevicePort& parsed) {
  const std::size_t colon = entry.find(':');
  parsed = {.device = std::string(entry.substr(0, colon))};
  if (colon == Text::npos) return {};
  if (colon > 0 && readCount(entry.substr(colon + 1), 1, 255, parsed.port).ok()) return {};
  return Status::InvalidArgument(text::quote(entry) +
                                 " is neither NAME nor NAME:PORT with a port from 1 to 255");
}

std::vector<Config::Setting> Config::settings() {
  std::vector<Setting> settings;
  settings.reserve(kSettingSpecs.size());
  for (const SettingSpec& spec : kSettingSpecs) settings.push_back(spec.setting);
  return settings;
}

Status Config::check(std::string_view key, std::string_view value) {
  EngineSettings scratch;
  return applySetting(key, value, scratch);
}

Status parseSettings(const Config& config, EngineSettings& settings) {
  for (const SettingSpec& spec : kSettingSpecs) {
    if (Status status = spec.read(spec.setting.default_value, settings); !status.ok())
      return status;
  }
  for (const auto& [key, value] : config.values()) {
    if (Status status = applySetting(key, value, settings); !status.ok()) return status;
  }
  return {};
}

}  // namespace moonquake
