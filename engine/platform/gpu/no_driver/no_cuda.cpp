// Cuda::system() in a build without the toolkit.
#include <moonquake/internal/cuda.h>

namespace moonquake {
namespace {

class NoCuda final : public Cuda {
 public:
  std::optional<Allocation> find(std::uint64_t) override { return std::nullopt; }
  Status syncCopiesTo(const Allocation&) override { return absent(); }
  Status describe(int, Device&) override { return absent(); }
  Status makeStream(int, std::unique_ptr<CudaStream>&) override { return absent(); }
  Status allocate(int, std::uint64_t, std::uint64_t&) override { return absent(); }
  Status free(int, std::uint64_t) override { return absent(); }
  Status pin(int, std::uint64_t, std::uint64_t) override { return absent(); }
  Status unpin(int, std::uint64_t) override { return absent(); }
  Status exportIpc(const Allocation&, IpcHandle&) override { return absent(); }
  Status openIpc(int, const IpcHandle&, std::uint64_t&) override { return absent(); }
  Status closeIpc(int, std::uint64_t) override { return absent(); }
  Status exportDmabuf(int, std::uint64_t, std::uint64_t, int&) override { return absent(); }
  Status flushNicWrites(int) override { return absent(); }

 private:
  static Status absent() {
    return Status::NotImplemented(
        "this build has no CUDA; build it where the toolkit is installed");
  }
};

}  // namespace

std::shared_ptr<Cuda> Cuda::system() { return std::make_shared<NoCuda>(); }

}  // namespace moonquake
