#include "harness/live/node/extra_callers.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>

#include "engine/util/random.h"

namespace moonquake::live {

class ExtraCallers::Caller {
 public:
  Caller(ExtraCallers& owner, std::uint64_t seed)
      : owner_(owner),
        engine_(owner.engine_),
        random_(seed),
        thread_([this](const std::stop_token& stop) { callerLoop(stop); }) {}

  ~Caller() {
    stop();
    for (const Buffer& buffer : buffers_) checkUntouched(buffer);
    if (awaited_call_ != nullptr && !result_) breach(awaited_call_, "its callback never ran");
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  void wake(const Request& sample) {
    const std::scoped_lock lock(mutex_);
    sample_ = sample;
    changed_.notify_one();
  }

  void releaseBuffer() {
    const std::scoped_lock lock(mutex_);
    releases_ = true;
    changed_.notify_one();
  }

  void stop() { thread_ = {}; }

 private:
  static constexpr int kStepsPerWake = 3;
  static constexpr std::size_t kBatchCapacity = 3;
  static constexpr std::byte kPoison{0xa5};

  struct Buffer {
    std::array<std::byte, 256> bytes{};
    bool poisoned = false;
  };

  void callerLoop(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "extra caller");
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [this] { return sample_ || releases_; })) {
      const std::optional<Request> sample = std::exchange(sample_, std::nullopt);
      const bool releases = releases_;
      lock.unlock();
      if (releases) return unregisterBuffer(stop);
      for (int left = kStepsPerWake; left > 0 && !stop.stop_requested(); --left)
        step(*sample, stop);
      lock.lock();
    }
  }

  void step(const Request& sample, const std::stop_token& stop) {
    if (!registered_) return registerBuffer();
    const std::uint64_t choice = random_.below(4);
    if (choice == 0) return unregisterBuffer(stop);
    if (choice == 1) return useNamedHandle(sample.target_id, stop);
    read(sample);
  }

  void registerBuffer() {
    Buffer& buffer = buffers_[current_];
    checkUntouched(buffer);
    buffer.poisoned = false;
    registered_ =
        engine_.registerLocalMemory(buffer.bytes.data(), buffer.bytes.size(), kLocalReadWrite).ok();
  }

  /// Returns the status that `call` gives its callback, or an error once the thread must stop. A
  /// blocking form would keep `stop` waiting for as long as a fault lasts.
  Status await(const char* name, const std::function<void(StatusCallback)>& call,
               const std::stop_token& stop) {
    if (stop.stop_requested()) return Status::Unavailable("stopping");
    awaited_call_ = name;
    call([this](const Status& status) {
      const std::scoped_lock lock(mutex_);
      result_ = status;
      changed_.notify_one();
    });
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return result_.has_value(); }))
      return Status::Unavailable("stopping");
    awaited_call_ = nullptr;
    return *std::exchange(result_, std::nullopt);
  }

  void unregisterBuffer(const std::stop_token& stop) {
    if (!registered_) return;
    Buffer& buffer = buffers_[current_];
    const auto unregister = [&](StatusCallback done) {
      engine_.unregisterLocalMemory(buffer.bytes.data(), buffer.bytes.size(), std::move(done));
    };
    if (!await("unregisterLocalMemory", unregister, stop).ok()) return;
    buffer.bytes.fill(kPoison);
    buffer.poisoned = true;
    current_ = (current_ + 1) % buffers_.size();
    registered_ = false;
  }

  void checkUntouched(const Buffer& buffer) const {
    if (buffer.poisoned &&
        !std::ranges::all_of(buffer.bytes, [](std::byte byte) { return byte == kPoison; }))
      breach("unregisterLocalMemory", "the buffer was written after the call had returned OK");
  }

  void useNamedHandle(SegmentID like, const std::stop_token& stop) {
    SegmentInfo info;
    SegmentID handle = 0;
    if (!engine_.getSegmentInfo(like, info).ok()) return;
    if (!engine_.openNamedSegment(handle, info.name).ok()) return;
    const auto refresh = [&](StatusCallback done) {
      engine_.refreshSegment(handle, std::move(done));
    };
    for (int left = random_.oneOf({0, 0, 0, 2}); left > 0; --left)
      std::ignore = await("refreshSegment", refresh, stop);
    if (const Status status = engine_.closeSegment(handle); !status.ok() && engine_.available())
      owner_.on_breach_("closeSegment", status);
  }

  // The engine may refuse it, since other threads can take away the buffer, handle or batch.
  void read(Request request) {
    request.opcode = Request::READ;
    Caller& other = *owner_.callers_[random_.below(owner_.callers_.size())];
    auto& bytes = other.buffers_[other.current_].bytes;
    request.source = bytes.data();
    request.length = std::min(request.length, bytes.size());
    const BatchID batch = owner_.shared_batch_;
    const bool accepted = engine_.submitTransfer(batch, {request}).ok();
    std::vector<TransferStatus> tasks;
    const bool exists = engine_.getTransferStatus(batch, tasks).ok();
    if (tasks.size() > kBatchCapacity)
      breach("submitTransfer", "a batch took more tasks than its capacity");
    if (accepted || (exists && tasks.size() < kBatchCapacity)) return;
    const BatchID replaced = owner_.shared_batch_.exchange(engine_.allocateBatch(kBatchCapacity));
    if (replaced == 0) return;
    if (const Status status = engine_.freeBatch(replaced); !status.ok())
      owner_.on_breach_("freeBatch", status);
  }

  void breach(const std::string& call, const std::string& what) const {
    owner_.on_breach_(call, Status::InternalError(what));
  }

  ExtraCallers& owner_;
  TransferEngine& engine_;
  Random random_;
  /// They are used in turn, so that each stays unregistered for long enough to show a late write.
  std::array<Buffer, 16> buffers_{};
  std::atomic<std::size_t> current_{0};
  bool registered_ = false;
  const char* awaited_call_ = nullptr;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Request> sample_;
  bool releases_ = false;
  std::optional<Status> result_;
  std::jthread thread_;
};

ExtraCallers::ExtraCallers(TransferEngine& engine, std::size_t threads, std::uint64_t seed,
                           BreachHandler on_breach)
    : engine_(engine), on_breach_(std::move(on_breach)) {
  for (Random seeds(seed); callers_.size() < threads;)
    callers_.push_back(std::make_unique<Caller>(*this, seeds.next()));
}

ExtraCallers::~ExtraCallers() { stop(); }

void ExtraCallers::wake(const Request& sample) {
  for (const auto& caller : callers_) caller->wake(sample);
}

void ExtraCallers::releaseBuffers() {
  for (const auto& caller : callers_) caller->releaseBuffer();
}

void ExtraCallers::stop() {
  for (const auto& caller : callers_) caller->stop();
}

}  // namespace moonquake::live
