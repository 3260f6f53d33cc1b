#include "harness/fuzz/stream_mutator.h"

#include <array>
#include <cstring>
#include <utility>

#include "engine/control/frame.h"
#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::fuzz {
namespace {

constexpr std::size_t kMaxMutations = 16;
constexpr std::size_t kMaxMutationBytes = 96;

class MutatingStream final : public Stream {
 public:
  MutatingStream(StreamMutator& mutator, std::unique_ptr<Stream> inner)
      : mutator_(mutator), inner_(std::move(inner)) {}

  void setHandler(Closure on_ready) override { inner_->setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return inner_->read(buffers);
  }

  // The traffic is far smaller than a socket buffer, so a write is accepted whole or not at all.
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    std::string original;
    for (const auto buffer : buffers) {
      original.append(reinterpret_cast<const char*>(buffer.data()), buffer.size());
    }
    if (const std::string sent = mutator_.mutate(original); !sent.empty()) {
      const std::array whole = {std::as_bytes(std::span(sent))};
      if (const IoResult result = inner_->write(whole); result.bytes == 0) return result;
    }
    const std::size_t size = original.size();
    mutator_.recordWrite(std::move(original));
    return {size};
  }

 private:
  StreamMutator& mutator_;
  std::unique_ptr<Stream> inner_;
};

class MutatingExecutor final : public ForwardingExecutor {
 public:
  MutatingExecutor(StreamMutator& mutator, std::shared_ptr<Env> inner, std::string_view name)
      : ForwardingExecutor(std::move(inner), name), mutator_(mutator) {}
  ~MutatingExecutor() override { inner_->stop(); }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    const auto accept = [=, this](std::unique_ptr<Stream> stream) {
      on_accept(wrapStream(purpose, std::move(stream)));
    };
    return inner_->listen(address, purpose, accept, listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return wrapStream(purpose, inner_->connect(address, purpose));
  }

 private:
  std::unique_ptr<Stream> wrapStream(Purpose purpose, std::unique_ptr<Stream> stream) {
    if (purpose != mutator_.purpose()) return stream;
    return std::make_unique<MutatingStream>(mutator_, std::move(stream));
  }

  StreamMutator& mutator_;
};

class MutatingEnv final : public ForwardingEnv {
 public:
  MutatingEnv(StreamMutator& mutator, std::shared_ptr<Env> inner)
      : ForwardingEnv(std::move(inner)), mutator_(mutator) {}

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<MutatingExecutor>(mutator_, inner_, name);
  }

 private:
  StreamMutator& mutator_;
};

/// Sets the length prefix so that all of `bytes` is one frame.
void fixFrameLength(std::string& bytes) {
  if (bytes.size() < kFrameLengthBytes) return;
  const auto length = static_cast<std::uint32_t>(bytes.size() - kFrameLengthBytes);
  std::memcpy(bytes.data(), &length, sizeof length);
}

}  // namespace

StreamMutator::StreamMutator(Purpose purpose, FuzzInputReader& reader) : purpose_(purpose) {
  while (!reader.empty() && mutations_.size() < kMaxMutations) {
    mutations_.push_back(
        {reader.number() % 64U,
         static_cast<MutationKind>(reader.number() % static_cast<int>(MutationKind::kCount)),
         reader.number(), reader.bytes(1 + reader.number() % kMaxMutationBytes)});
  }
}

std::shared_ptr<Env> StreamMutator::wrap(std::shared_ptr<Env> env) {
  return std::make_shared<MutatingEnv>(*this, std::move(env));
}

std::string StreamMutator::mutate(std::string bytes) const {
  for (const Mutation& mutation : mutations_) {
    if (mutation.write_index == written_.size()) apply(mutation, bytes);
  }
  return bytes;
}

void StreamMutator::apply(const Mutation& mutation, std::string& bytes) const {
  const std::size_t at = mutation.position % (bytes.size() + 1);
  switch (mutation.kind) {
    case MutationKind::kOverwrite:
      bytes.replace(at, mutation.bytes.size(), mutation.bytes);
      break;
    // Adding makes an id or an address nearly right, although no input can know its value.
    case MutationKind::kAdd:
      for (std::size_t i = 0; i < mutation.bytes.size() && at + i < bytes.size(); ++i) {
        bytes[at + i] = static_cast<char>(bytes[at + i] + mutation.bytes[i]);
      }
      break;
    case MutationKind::kSplice:
      bytes.replace(at, std::string::npos, mutation.bytes);
      if (purpose_ == Purpose::kControl) fixFrameLength(bytes);
      break;
    case MutationKind::kReplay:
      if (!written_.empty()) bytes.insert(0, written_[mutation.position % written_.size()]);
      break;
    case MutationKind::kInsertFrame: {
      std::string frame(mutation.bytes);
      if (purpose_ == Purpose::kControl) fixFrameLength(frame.insert(0, kFrameLengthBytes, '\0'));
      bytes.insert(mutation.position % 2 == 0 ? 0 : bytes.size(), frame);
      break;
    }
    default:
      bytes.clear();
  }
}

}  // namespace moonquake::fuzz
