#include "engine/transports/file/file_transport.h"

#include <algorithm>

#include "engine/transports/common/builtin_transport.h"
#include "engine/transports/file/file_io_queue.h"
#include "engine/transports/file/file_opener.h"

namespace moonquake::file {
namespace {

// For all files together, so that deadlines and the network do not wait for their copies.
constexpr std::uint64_t kBytesPerTurn = 2 << 20;

class FileTransport final : public NetTransport {
 public:
  FileTransport() : NetTransport(IOURING) {}

 private:
  Status start() override {
    advance_.emplace(runtime().network, [this] { advance(); });
    ring_.emplace(runtime(), [this] { advance_->schedule(); });
    opener_.emplace(runtime(), *ring_);
    control().open_file = [this](const std::string& path, const std::string& root,
                                 TimePoint deadline, OpenFileCallback done) {
      opener_->open(path, root, deadline, std::move(done));
    };
    control().start_file_job = [this](const std::shared_ptr<Job>& job) { carryWithoutLane(job); };
    return {};
  }

  void stop() override {
    control().open_file = nullptr;
    control().start_file_job = nullptr;
    const Failure cause = shutDownFailure();
    opener_->failAll(cause.toStatus());
    for (auto& [inode, queue] : queues_) queue.doomIf([](const Job&) { return true; }, cause);
  }

  Status release(bool last) override {
    ring_->cancelAll();
    const auto writing = [](const auto& entry) { return entry.second.writing(); };
    // At the last, joining the network thread waits for the write, which Linux ties to that thread.
    if (!last && std::ranges::any_of(queues_, writing)) {
      return Status::Timeout("the kernel still holds a write to a file, which may land later");
    }
    ring_.reset();
    opener_.reset();
    queues_.clear();
    advance_.reset();
    return {};
  }

  // It offers no buffer to peers, so no job is for one.
  std::unique_ptr<Lane> makeLane(Peer&) override { return nullptr; }

  Status pin(const BufferDesc& desc, std::unique_ptr<ServedBuffer>& buffer) override {
    auto source = std::make_unique<ServedBuffer>(desc);
    source->source_only = true;
    if (source->gpu < 0) buffer = std::move(source);
    return {};
  }

  bool carryWithoutLane(const std::shared_ptr<Job>& job) override {
    if (const auto& file = job->route.peer->file) {
      queues_.try_emplace(file->inode(), runtime(), *ring_).first->second.add(job);
      advance_->schedule();
    } else {
      job->doom({FailureReason::kTransport, "the segment is not a file"});
    }
    return true;
  }

  void onWithdrawn(std::uint64_t region) override {
    for (auto& [inode, queue] : queues_) {
      queue.doomIf([region](const Job& job) { return job.route.local_region == region; },
                   unregisteredFailure());
    }
  }

  void advance() {
    opener_->advance();
    std::uint64_t spent = 0;
    auto next = queues_.upper_bound(last_served_);
    for (std::size_t left = queues_.size(); left > 0; --left) {
      if (next == queues_.end()) next = queues_.begin();
      const std::uint64_t cost = next->second.advance(kBytesPerTurn - spent);
      if (cost > 0) last_served_ = next->first;
      spent += cost;
      next = next->second.idle() ? queues_.erase(next) : std::next(next);
      if (spent >= kBytesPerTurn) return advance_->schedule();
    }
  }

  std::optional<Deferred> advance_;
  std::optional<Opener> opener_;
  std::map<OpenFile::Inode, FileQueue> queues_;
  OpenFile::Inode last_served_;  ///< The files take turns, from the one after this.
  std::optional<Ring> ring_;
};

}  // namespace
}  // namespace moonquake::file

namespace moonquake {

std::shared_ptr<Transport> makeFileTransport() { return std::make_shared<file::FileTransport>(); }

}  // namespace moonquake
