#pragma once

#include <moonquake/transport.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/transports/rdma/device.h"
#include "engine/transports/rdma/dmabuf.h"
#include "engine/util/mutex.h"

namespace moonquake::rdma {

/// The lkey or rkey for an address, and how many bytes from that address it covers at most.
struct MrKey {
  std::uint32_t key = 0;
  std::uint64_t max_length = 0;
  bool whole_buffer = false;  ///< Whether the key serves every address of the buffer.
};

/// A buffer's MRs on each device that accepted it. It is split into several MRs if it is larger
/// than a device allows. Thread-safe. A call waits only for calls about the same buffer and device,
/// and reading keys waits for none.
class BufferMrs {
 public:
  struct PinResult {
    bool any_pinned = false;
    Status error;  ///< The error of the nearest open device that refused the buffer.
  };

  /// `detours` says how much farther from the buffer each device is than the nearest. It may be
  /// empty.
  BufferMrs(const BufferDesc& desc, DeviceList devices, std::vector<std::uint8_t> detours);

  /// Registers the buffer with each open device that lacks it. Locked memory or BAR1 may run out,
  /// so one nearest device goes first, then the other nearest ones, and then the rest.
  PinResult pin();
  /// Works like `pin`, for one device.
  Status pinTo(const Device& device);
  /// Afterwards it has no keys on that device. An MR that cannot be deregistered is kept for the
  /// next call.
  Status unpinFrom(const Device& device);
  /// Deregisters it from every device, permanently.
  Status unpin();
  /// Works like `unpin`, but after a failure the buffer can be pinned again.
  bool tryAbandon();

  /// Returns nothing if the buffer is not registered with that device.
  std::optional<MrKey> localKey(const Device& device, std::uint64_t address) const;
  NicRkeys remoteKeys(const Device& device) const;

 private:
  struct DeviceMrs {
    std::uint64_t mr_bytes = 0;
    std::vector<MrHandle> mrs;
  };
  struct Pinning {
    Mutex mutex;  ///< It is held across the verbs calls for one device, and before `mutex_`.
    /// The MRs that could not be deregistered.
    std::vector<MrHandle> undestroyed GUARDED_BY(mutex);
  };
  /// What one `pin` or `pinTo` knows of the dmabuf. Its devices share one attempt to export.
  struct Export {
    Status status;
    std::shared_ptr<FileDescriptor> descriptor;
  };

  bool isPinnedTo(const Device& device) const;
  bool wants(const Device& device) const;
  PinResult pinInOrder(std::vector<const Device*> devices);
  Status registerWith(const Device& device, const Export& exported);
  Status registerMr(const Device& device, const Export& exported, std::uint64_t address,
                    std::uint64_t bytes, MrHandle& mr) const;
  /// Deregisters these MRs, and those that earlier calls failed to deregister.
  static Status deregister(Pinning& pinning, std::vector<MrHandle> mrs) REQUIRES(pinning.mutex);
  void keepOrCloseDmabuf();
  /// Calls `work` with each index below `count`, side by side unless the buffer is small.
  void forEachIndex(std::size_t count, const std::function<void(std::size_t)>& work) const;

  const std::uint64_t base_;
  const std::uint64_t length_;
  const DeviceList devices_;
  const EngineRuntime& runtime_;
  const int access_;
  const std::vector<std::uint8_t> detours_;
  std::optional<Dmabuf> dmabuf_;  ///< Empty for host memory.
  std::atomic<bool> unregistering_{false};
  std::vector<Pinning> pinning_;                          ///< One entry for each device.
  mutable Mutex mutex_;                                   ///< It is never held across a verbs call.
  std::vector<DeviceMrs> device_mrs_ GUARDED_BY(mutex_);  ///< One entry for each device.
};

}  // namespace moonquake::rdma
