// A simulated process's one GPU. Its memory is a stretch of the host's, so the software device
// reaches it as through nvidia-peermem, and nothing shows if the CPU does too. It has no IPC, no
// dmabufs and no allocator, and a copy takes no time.
#pragma once

#include <moonquake/internal/cuda.h>

#include <cstddef>
#include <map>
#include <memory>
#include <span>

namespace moonquake::sim {

class Gpu final : public Cuda {
 public:
  explicit Gpu(std::span<std::byte> memory);

  /// Pinned ranges and streams that have not been given back.
  std::size_t objects() const { return pins_.size() + stream_token_.use_count() - 1; }

  std::optional<Allocation> find(std::uint64_t address) override;
  Status syncCopiesTo(const Allocation&) override { return {}; }
  Status describe(int device, Device& description) override;
  Status makeStream(int device, std::unique_ptr<CudaStream>& stream) override;
  Status pin(int device, std::uint64_t base, std::uint64_t length) override;
  Status unpin(int device, std::uint64_t base) override;
  Status flushNicWrites(int /*device*/) override { return {}; }

  Status allocate(int, std::uint64_t, std::uint64_t&) override { return lacks(); }
  Status free(int, std::uint64_t) override { return lacks(); }
  Status exportIpc(const Allocation&, IpcHandle&) override { return lacks(); }
  Status openIpc(int, const IpcHandle&, std::uint64_t&) override { return lacks(); }
  Status closeIpc(int, std::uint64_t) override { return lacks(); }
  Status exportDmabuf(int, std::uint64_t, std::uint64_t, int&) override { return lacks(); }

 private:
  static Status lacks() { return Status::NotImplemented("a simulated GPU lacks that"); }

  const Allocation memory_;
  std::map<std::uint64_t, std::uint64_t> pins_;
  const std::shared_ptr<char> stream_token_ = std::make_shared<char>();
};

}  // namespace moonquake::sim
