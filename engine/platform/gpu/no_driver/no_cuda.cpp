// Implements Cuda::system() in a build without the CUDA toolkit.
#include <moonquake/internal/cuda.h>

namespace moonquake {
namespace {

class NoCuda final : public Cuda {
 public:
  std::optional<Allocation> find(std::uint64_t) override { return std::nullopt; }
  Status syncCopiesTo(const Allocation&) override { return notBuilt(); }
  Status describe(int, Device&) override { return notBuilt(); }
  Status makeStream(int, std::unique_ptr<CudaStream>&) override { return notBuilt(); }
  Status allocate(int, std::uint64_t, std::uint64_t&) override { return notBuilt(); }
  Status free(int, std::uint64_t) override { return notBuilt(); }
  Status pin(int, std::uint64_t, std::uint64_t) override { return notBuilt(); }
  Status unpin(int, std::uint64_t) override { return notBuilt(); }
  Status exportIpc(const Allocation&, IpcHandle&) override { return notBuilt(); }
  Status openIpc(int, const IpcHandle&, std::uint64_t&) override { return notBuilt(); }
  Status closeIpc(int, std::uint64_t) override { return notBuilt(); }
  Status exportDmabuf(int, std::uint64_t, std::uint64_t, int&) override { return notBuilt(); }
  Status flushNicWrites(int) override { return notBuilt(); }

 private:
  static Status notBuilt() {
    return Status::NotImplemented(
        "this build has no CUDA; build it where the toolkit is installed");
  }
};

}  // namespace

std::shared_ptr<Cuda> Cuda::system() { return std::make_shared<NoCuda>(); }

}  // namespace moonquake
