#include <fcntl.h>
#include <fmt/core.h>
#include <moonquake/internal/soft_cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <system_error>
#include <utility>

#include "faultproxy/soft_cuda/gpu_address_space.h"
#include "faultproxy/soft_cuda/soft_cuda_stream.h"

namespace moonquake::soft {
namespace {

using Block = AddressSpace::Block;
using Kind = AddressSpace::Kind;

/// What an IPC handle holds.
struct Exported {
  std::uint64_t process = 0;
  std::uint64_t fd = 0;
  std::uint64_t inode = 0;
  std::uint64_t length = 0;
  std::array<std::uint64_t, 4> unused{};
};

/// One end of a copy that has started.
struct CopyEnd {
  std::uint64_t address = 0;
  std::byte* bytes = nullptr;
  std::shared_ptr<Backing> backing{};
};

struct PlannedCopy {
  CopyEnd to;
  CopyEnd from;
  std::uint64_t length = 0;
};

Status lastError(std::string_view call) {
  return Status::Unavailable(fmt::format("{}: {}", call, std::generic_category().message(errno)));
}

std::uint64_t hostPage() { return static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)); }

OwnedFd reopen(std::uint64_t process, std::uint64_t fd) {
  return OwnedFd(open(fmt::format("/proc/{}/fd/{}", process, fd).c_str(), O_RDWR | O_CLOEXEC));
}

class Model final : public SoftCuda {
 public:
  explicit Model(SoftCudaOptions options) : options_(std::move(options)) {}

  void setHook(Hook hook) override {
    const std::lock_guard lock(mutex_);
    hook_ = std::move(hook);
  }

  SoftCudaCounts counts() override {
    const std::lock_guard lock(mutex_);
    return {space_.count(Kind::kAllocated), space_.count(Kind::kImported),
            space_.count(Kind::kPinned), static_cast<std::uint64_t>(stream_token_.use_count() - 1)};
  }

  std::optional<Allocation> find(std::uint64_t address) override {
    const std::lock_guard lock(mutex_);
    const Block* block = space_.at(address);
    if (block == nullptr || !block->backing) return std::nullopt;
    return Allocation{block->device, block->base, block->length};
  }

  Status syncCopiesTo(const Allocation&) override { return {}; }  // It has no blocking copy.

  std::vector<std::string> busIds() override {
    std::vector<std::string> ids;
    ids.reserve(options_.devices.size());
    for (const Device& device : options_.devices) ids.push_back(device.bus_id);
    return ids;
  }

  Status describe(int device, Device& description) override {
    if (Status status = enter(Call::kDescribe, device); !status.ok()) return status;
    description = options_.devices[device];
    return {};
  }

  Status makeStream(int device, std::unique_ptr<CudaStream>& stream) override {
    if (Status status = enter(Call::kMakeStream, device); !status.ok()) return status;
    stream = makeSoftStream(
        [this, token = stream_token_](auto copies, auto& work) { return plan(copies, work); });
    return {};
  }

  Status allocate(int device, std::uint64_t length, std::uint64_t& base) override {
    if (Status status = enter(Call::kAllocate, device); !status.ok()) return status;
    length = (length + hostPage() - 1) / hostPage() * hostPage();
    OwnedFd file(memfd_create("soft-cuda", MFD_CLOEXEC));
    if (ftruncate(file.get(), static_cast<off_t>(length)) != 0) return lastError("allocate");
    const std::shared_ptr<Backing> backing = Backing::map(std::move(file), length);
    const std::lock_guard lock(mutex_);
    const Block* block = backing ? space_.place(Kind::kAllocated, device, backing) : nullptr;
    if (block == nullptr) return lastError("allocate");
    base = block->base;
    return {};
  }

  Status free(int, std::uint64_t base) override { return release("free", Kind::kAllocated, base); }

  Status pin(int device, std::uint64_t base, std::uint64_t length) override {
    if (Status status = enter(Call::kPin, device); !status.ok()) return status;
    const std::lock_guard lock(mutex_);
    if (space_.at(base) != nullptr) return misuse("pin of memory that CUDA already knows");
    space_.pin(base, length);
    return {};
  }

  Status unpin(int, std::uint64_t base) override { return release("unpin", Kind::kPinned, base); }

  Status exportIpc(const Allocation& allocation, IpcHandle& handle) override {
    if (Status status = enter(Call::kExportIpc, allocation.device); !status.ok()) return status;
    const std::lock_guard lock(mutex_);
    const Block* block = space_.at(allocation.base);
    if (block == nullptr || block->kind != Kind::kAllocated || block->base != allocation.base) {
      return Status::InvalidArgument("exportIpc: no allocation starts there");
    }
    const Backing& backing = *block->backing;
    handle = std::bit_cast<IpcHandle>(Exported{static_cast<std::uint64_t>(getpid()),
                                               static_cast<std::uint64_t>(backing.fd()),
                                               backing.inode(), block->length});
    return {};
  }

  Status openIpc(int device, const IpcHandle& handle, std::uint64_t& base) override {
    if (Status status = enter(Call::kOpenIpc, device); !status.ok()) return status;
    const auto exported = std::bit_cast<Exported>(handle);
    const std::lock_guard lock(mutex_);
    Block* block = space_.withInode(exported.inode, device);
    if (block != nullptr) {
      if (block->kind == Kind::kAllocated) {
        return Status::InvalidArgument("openIpc: the memory is this process's own");
      }
      ++block->opens;
    } else {
      const auto backing = Backing::map(reopen(exported.process, exported.fd), exported.length);
      if (!backing || backing->inode() != exported.inode) {
        return Status::InvalidArgument("openIpc: the handle's memory is gone");
      }
      block = space_.place(Kind::kImported, device, backing);
      if (block == nullptr) return lastError("openIpc");
    }
    base = block->base;
    return {};
  }

  Status closeIpc(int, std::uint64_t base) override {
    return release("closeIpc", Kind::kImported, base);
  }

  Status exportDmabuf(int device, std::uint64_t base, std::uint64_t length, int& fd) override {
    if (Status status = enter(Call::kExportDmabuf, device); !status.ok()) return status;
    const std::lock_guard lock(mutex_);
    const Block* block = space_.at(base);
    if (block == nullptr || block->kind != Kind::kAllocated || (base | length) % hostPage() != 0 ||
        length > block->base + block->length - base) {
      return Status::InvalidArgument("exportDmabuf: the range is not whole pages of an allocation");
    }
    OwnedFd file = reopen(getpid(), block->backing->fd());
    if (lseek(file.get(), static_cast<off_t>(base - block->base), SEEK_SET) < 0) {
      return lastError("exportDmabuf");
    }
    fd = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? lastError("exportDmabuf") : Status();
  }

  Status flushNicWrites(int device) override { return enter(Call::kFlush, device); }

 private:
  Status enter(Call call, int device = 0) {
    if (device < 0 || std::cmp_greater_equal(device, options_.devices.size())) {
      return Status::NotFound(fmt::format("there is no device {}", device));
    }
    std::unique_lock lock(mutex_);
    const Hook hook = hook_;
    lock.unlock();
    return hook ? hook(call) : Status();
  }

  Status misuse(const std::string& what) const {
    if (options_.on_misuse) options_.on_misuse(what);
    return Status::InvalidArgument(what);
  }

  Status release(const std::string& call, Kind kind, std::uint64_t base) {
    const std::lock_guard lock(mutex_);
    Block* block = space_.at(base);
    if (block == nullptr || block->kind != kind || block->base != base) {
      return misuse(call + " of an address that is not its to release");
    }
    if (--block->opens > 0) return {};
    if (block->copies > 0) misuse(call + " under a copy");
    space_.remove(*block);
    return {};
  }

  Status resolve(std::uint64_t address, std::uint64_t length, CopyEnd& end, bool& pageable) {
    end = {address, reinterpret_cast<std::byte*>(address)};
    const Block* block = space_.at(address);
    pageable = pageable || block == nullptr;
    if (block == nullptr) return {};
    if (block->kind == Kind::kFreed) return misuse("a copy of memory that has been freed");
    if (length > block->base + block->length - address) return misuse("a copy past a block's end");
    end.backing = block->backing;
    if (end.backing) end.bytes = end.backing->bytes() + (address - block->base);
    return {};
  }

  void countCopies(const std::vector<PlannedCopy>& copies, int change) {
    for (const PlannedCopy& copy : copies) {
      for (const std::uint64_t address : {copy.to.address, copy.from.address}) {
        if (Block* block = space_.at(address)) block->copies += change;
      }
    }
  }

  Status plan(std::span<const CudaCopy> copies, std::function<Status()>& work) {
    if (Status status = enter(Call::kStartCopies); !status.ok()) return status;
    std::vector<PlannedCopy> planned;
    bool pageable = false;
    const std::lock_guard lock(mutex_);
    // Last first, as CUDA promises no order.
    for (std::size_t left = copies.size(); left > 0; --left) {
      const auto* copy = &copies[left - 1];
      PlannedCopy& ends = planned.emplace_back(PlannedCopy{.length = copy->length});
      Status status = resolve(copy->to, copy->length, ends.to, pageable);
      if (status.ok()) status = resolve(copy->from, copy->length, ends.from, pageable);
      if (!status.ok()) return status;
    }
    countCopies(planned, 1);
    work = [this, planned = std::move(planned), pageable] { return make(planned, pageable); };
    return {};
  }

  Status make(const std::vector<PlannedCopy>& copies, bool pageable) {
    Status status = enter(Call::kMakeCopies);
    if (status.ok() && pageable) status = enter(Call::kCopyPageable);
    for (const PlannedCopy& copy : copies) {
      if (status.ok()) std::memmove(copy.to.bytes, copy.from.bytes, copy.length);
    }
    const std::lock_guard lock(mutex_);
    countCopies(copies, -1);
    return status;
  }

  const SoftCudaOptions options_;
  const std::shared_ptr<char> stream_token_ = std::make_shared<char>();
  std::mutex mutex_;
  Hook hook_;
  AddressSpace space_;
};

}  // namespace
}  // namespace moonquake::soft

namespace moonquake {

std::shared_ptr<SoftCuda> SoftCuda::create(SoftCudaOptions options) {
  return std::make_shared<soft::Model>(std::move(options));
}

}  // namespace moonquake
