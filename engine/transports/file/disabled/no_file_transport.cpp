// Replaces the file transport in a build without MOONQUAKE_FILE_SEGMENTS.
#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/file/file_transport.h"

namespace moonquake {
namespace {

Status noFileSegments() {
  return Status::NotImplemented(
      "this build has no file segments; rebuild with -DMOONQUAKE_FILE_SEGMENTS=ON");
}

/// It never installs, but it leaves the engine the reason why a file cannot be opened.
class DisabledFileTransport final : public BuiltinTransport {
 public:
  DisabledFileTransport() : BuiltinTransport(IOURING) {}

 private:
  Status start() override {
    control().open_file = [](const std::string&, const std::string&, TimePoint,
                             const OpenFileCallback& done) { done(noFileSegments(), nullptr); };
    return noFileSegments();
  }

  void stop() override {}
  std::unique_ptr<PeerChannel> makeChannel(Peer&) override { return nullptr; }
  Status pin(const BufferDesc&, std::unique_ptr<TransportBuffer>&) override { return {}; }
};

}  // namespace

std::shared_ptr<Transport> makeFileTransport() { return std::make_shared<DisabledFileTransport>(); }

}  // namespace moonquake
