#include "harness/sim/streams.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include "harness/sim/simulation.h"
#include "harness/sim/stream_network.h"

namespace moonquake::sim {
namespace {

class SimStream final : public Stream, private Resource {
 public:
  /// With no socket, every call gives `error`; if that is 0, it would block.
  SimStream(std::shared_ptr<RunQueue> queue, Purpose purpose, Socket* socket, int error)
      : Resource(queue->process(), &Census::streams),
        queue_(std::move(queue)),
        purpose_(purpose),
        socket_(socket),
        error_(error),
        wakeup_(*queue_, nullptr) {
    if (socket_ == nullptr) return;
    socket_->onReady([this] {
      wakeup_owed_ = true;
      wakeup_.request();
    });
  }

  ~SimStream() override {
    queue_->checkAccess("destroying a stream");
    close();
  }

  void setHandler(Closure on_ready) override {
    queue_->checkAccess("Stream::setHandler");
    wakeup_.cancel();
    wakeup_ = Wakeup(*queue_, [this, on_ready = std::move(on_ready)] {
      if (!on_ready) return;
      wakeup_owed_ = false;
      on_ready();
    });
    if (wakeup_owed_) wakeup_.request();
  }

  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    queue_->checkAccess("Stream::read");
    return survives("read") ? socket_->read(buffers) : IoResult{.error = error_};
  }

  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    queue_->checkAccess("Stream::write");
    return survives("write") ? socket_->write(buffers) : IoResult{.error = error_};
  }

 private:
  void onKill() override { close(); }

  bool survives(std::string_view call) {
    if (socket_ == nullptr) return false;
    error_ = process().fail_stream_call(call, purpose_);
    if (error_ != 0) close();
    return error_ == 0;
  }

  void close() {
    if (socket_ != nullptr) std::exchange(socket_, nullptr)->close();
  }

  std::shared_ptr<RunQueue> queue_;
  Purpose purpose_;
  Socket* socket_;
  int error_;
  bool wakeup_owed_ = false;  ///< To whichever handler comes next.
  Wakeup wakeup_;
};

class SimListener final : public Listener, private Resource {
 public:
  SimListener(std::shared_ptr<RunQueue> queue, AcceptHandler on_accept)
      : Resource(queue->process(), &Census::listeners),
        queue_(std::move(queue)),
        wakeup_(*queue_, [this, on_accept = std::move(on_accept)] { on_accept(acceptOne()); }) {}

  ~SimListener() override {
    queue_->checkAccess("destroying a listener");
    close();
  }

  Status bind(const Address& address, Purpose purpose) {
    if (process().killed()) return Status::Unavailable("the process has been killed");
    if (const int error = process().fail_stream_call("listen", purpose); error != 0) {
      return Status::Unavailable("cannot listen: " + std::generic_category().message(error));
    }
    purpose_ = purpose;
    const auto enqueue = [this](Socket& socket) {
      backlog_.push(&socket);
      wakeup_.request();
    };
    Status status = process().room().streams().bind(process(), address, purpose, enqueue, port_);
    bound_ = status.ok();
    return status;
  }

  std::uint16_t port() const override { return port_; }

 private:
  void onKill() override { close(); }

  std::unique_ptr<Stream> acceptOne() {
    Socket* socket = backlog_.pop();
    if (!backlog_.empty()) wakeup_.request();
    return std::make_unique<SimStream>(queue_, purpose_, socket, 0);
  }

  void close() {
    if (std::exchange(bound_, false)) process().room().streams().unbind(process().host(), port_);
    while (!backlog_.empty()) backlog_.pop()->close();
  }

  std::shared_ptr<RunQueue> queue_;
  Wakeup wakeup_;
  Fifo<Socket*> backlog_;
  Purpose purpose_{};
  std::uint16_t port_ = 0;
  bool bound_ = false;
};

}  // namespace

Status listenOn(const std::shared_ptr<RunQueue>& queue, const Address& address, Purpose purpose,
                AcceptHandler on_accept, std::unique_ptr<Listener>& listener) {
  queue->checkAccess("Executor::listen");
  auto made = std::make_unique<SimListener>(queue, std::move(on_accept));
  Status status = made->bind(address, purpose);
  if (status.ok()) listener = std::move(made);
  return status;
}

std::unique_ptr<Stream> connectOn(const std::shared_ptr<RunQueue>& queue, const Address& address,
                                  Purpose purpose) {
  queue->checkAccess("Executor::connect");
  Process& process = queue->process();
  if (process.killed()) return std::make_unique<SimStream>(queue, purpose, nullptr, 0);
  if (const int error = process.fail_stream_call("connect", purpose); error != 0) {
    return std::make_unique<SimStream>(queue, purpose, nullptr, error);
  }
  Socket* socket = process.room().streams().connect(process, address, purpose);
  return std::make_unique<SimStream>(queue, purpose, socket, socket == nullptr ? ENXIO : 0);
}

}  // namespace moonquake::sim
