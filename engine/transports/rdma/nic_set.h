#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/rdma/rdma_buffer.h"
#include "engine/util/backoff.h"

namespace moonquake::rdma {

/// The NICs that an engine uses. One that is broken, or refuses a buffer, does not cost it the
/// others: it is opened again, and offered every buffer, until it obliges. Belongs to the network
/// executor, but for `pin`.
class NicSet final : private Nic::Owner {
 public:
  /// `on_up` runs when a NIC is worth trying again.
  NicSet(const Runtime& runtime, NetTransport& transport, std::function<void(const Nic&)> on_up);

  /// An error if none could be opened.
  Status open(Verbs& verbs);
  /// No NIC is opened again, and no buffer pinned again.
  void stopMending();
  /// With no connection or buffer left. After an error it can be called again.
  Status close();
  /// Leaves to the kernel the NICs that have not been closed.
  void abandon();

  NicList list() const { return nics_; }
  PeerNics describe() const { return {static_cast<std::uint32_t>(nics_.size()), reopenings_}; }
  /// Under the transport's lock for pinning. An error if every NIC that is open refused it.
  Status pin(PinnedBuffer& buffer);

 private:
  using Buffers = std::span<ServedBuffer* const>;

  void onPortUp(const Nic& nic) override { on_up_(nic); }
  void onNicLost(const Nic& nic, const std::string& why) override;
  void mendLater();
  void mend();
  /// On the memory executor. It leaves in `broken` those that it has opened again. False if a
  /// buffer is still missing from a NIC that is open.
  bool repair(std::vector<Nic*>& broken, Buffers buffers) const;
  static Status reopen(Nic& nic, Buffers buffers);
  void onRepaired(const std::vector<Nic*>& reopened, bool all_pinned);

  const Runtime& runtime_;
  NetTransport& transport_;
  const std::function<void(const Nic&)> on_up_;
  std::vector<std::unique_ptr<Nic>> nics_;
  std::uint64_t reopenings_ = 0;
  enum class Mending : std::uint8_t { kNo, kLater, kNow } mending_ = Mending::kNo;
  bool pins_missing_ = false;
  Backoff mend_spacing_;
  std::unique_ptr<Timer> mend_timer_;
  Lifetime lifetime_;
};

}  // namespace moonquake::rdma
