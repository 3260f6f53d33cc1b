// What a process under `moonquake exec` and that command, its supervisor, say to each other besides
// the queries and commands of faultproxy/rpc.
//
// A process connects twice: first its main socket, and then its reply socket.
#pragma once

#include <moonquake/soft_rdma.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "faultproxy/decorators/verbs/nic_use_verbs.h"
#include "faultproxy/hardware/hardware.h"
#include "faultproxy/rpc/fault_agent.h"
#include "faultproxy/rpc/fault_queries.h"
#include "faultproxy/soft_rdma/ibverbs_shim/ibverbs_shim.h"

namespace moonquake::preload {

/// This environment variable holds the name of the supervisor's socket.
inline constexpr const char* kSupervisorEnvVar = "MOONQUAKE_EXEC";
/// This one holds the root of the tree that stands for the device in /sys and /dev.
inline constexpr const char* kSysfsEnvVar = "MOONQUAKE_SYSFS";
inline constexpr std::size_t kMaxNics = 16;

struct ProcessSetup {
  std::size_t nics = 1;
  std::vector<std::string> real_devices{};  ///< If there are none, the NICs are software ones.
  std::uint32_t mtu = SoftRdmaOptions().mtu;
  std::uint64_t max_mr_size = SoftRdmaOptions().max_mr_size;
  int max_cqe = SoftRdmaOptions().max_cqe;
  std::vector<bool> ports_cabled = SoftRdmaOptions().ports_cabled;
  std::vector<std::uint16_t> pkeys = SoftRdmaOptions().pkeys;
  Hardware hardware{};
  std::vector<int> rails{};
  std::vector<std::string> names{};  ///< Of the software NICs, unless they have the default ones.
  bool has_faults = false;           ///< If this is false, the process gets no calls.
  bool in_lockstep = false;

  auto fields() {
    return std::tie(nics, real_devices, mtu, max_mr_size, max_cqe, ports_cabled, pkeys, hardware,
                    rails, names, has_faults, in_lockstep);
  }
};

/// A point in the program at which a fault may fire.
enum class TriggerPoint : std::uint8_t { kReadyToReceive, kReadyToSend, kPosting, kAwaitingEvent };

constexpr std::uint32_t maskOf(TriggerPoint point) { return 1U << static_cast<int>(point); }

/// The upcalls from one process. The supervisor handles them even while it waits for a reply, so
/// none of them may call a process.
class ProcessUpcallHandler {
 public:
  virtual ~ProcessUpcallHandler() = default;

  virtual ProcessSetup setup() = 0;
  /// The process has its NICs, as `host` of the fabric, and pauses until it has the active faults.
  virtual void onReady(const std::string& program, std::uint16_t host) = 0;
  /// The thread pauses until the faults that this triggers have been injected.
  virtual void onTriggerPoint(TriggerPoint point) = 0;
  /// A verbs object was created (1) or destroyed (-1).
  virtual void onObjectCount(VerbsObjectKind kind, int change) = 0;
  virtual void onMisuse(const std::string& what) = 0;
  virtual void onNicUse(faultproxy::NicUse use) = 0;
  /// The line is for the user.
  virtual void onNotice(const std::string& line) = 0;
  /// A rule's new hits are sent unprompted, since the process may exit at any time.
  virtual void onHits(RuleId rule, std::uint64_t hits) = 0;

  struct Methods : rpc::FaultQueryHandler::Methods::With<
                       &ProcessUpcallHandler::setup, &ProcessUpcallHandler::onReady,
                       &ProcessUpcallHandler::onTriggerPoint, &ProcessUpcallHandler::onObjectCount,
                       &ProcessUpcallHandler::onMisuse, &ProcessUpcallHandler::onNotice,
                       &ProcessUpcallHandler::onHits, &ProcessUpcallHandler::onNicUse> {};
};

/// The calls to a process that FaultAgent does not have.
class ProcessControl {
 public:
  virtual ~ProcessControl() = default;

  /// Sets which trigger points the process reports from now on.
  virtual void setTriggerPoints(std::uint32_t mask) = 0;

  struct Methods : rpc::FaultAgent::Methods::With<&ProcessControl::setTriggerPoints> {};
};

}  // namespace moonquake::preload
