#include "harness/fuzz/stream_mutator.h"

#include <array>
#include <cstring>
#include <utility>

#include "engine/control/frame.h"
#include "faultproxy/decorators/env/forwarding_env.h"

namespace moonquake::fuzz {
namespace {

constexpr std::size_t kMostEdits = 16;
constexpr std::size_t kLongestEdit = 96;

class MeddledStream final : public Stream {
 public:
  MeddledStream(Meddler& meddler, std::unique_ptr<Stream> inner)
      : meddler_(meddler), inner_(std::move(inner)) {}

  void setHandler(Closure on_ready) override { inner_->setHandler(std::move(on_ready)); }
  IoResult read(std::span<const std::span<std::byte>> buffers) override {
    return inner_->read(buffers);
  }

  // The traffic is far smaller than a socket's buffer, so a write is taken whole or not at all.
  IoResult write(std::span<const std::span<const std::byte>> buffers) override {
    std::string honest;
    for (const auto buffer : buffers) {
      honest.append(reinterpret_cast<const char*>(buffer.data()), buffer.size());
    }
    if (const std::string sent = meddler_.rewrite(honest); !sent.empty()) {
      const std::array whole = {std::as_bytes(std::span(sent))};
      if (const IoResult result = inner_->write(whole); result.bytes == 0) return result;
    }
    const std::size_t size = honest.size();
    meddler_.advance(std::move(honest));
    return {size};
  }

 private:
  Meddler& meddler_;
  std::unique_ptr<Stream> inner_;
};

class MeddledExecutor final : public ForwardingExecutor {
 public:
  MeddledExecutor(Meddler& meddler, std::shared_ptr<Env> inner, std::string_view name)
      : ForwardingExecutor(std::move(inner), name), meddler_(meddler) {}
  ~MeddledExecutor() override { inner_->stop(); }

  Status listen(const Address& address, Purpose purpose, AcceptHandler on_accept,
                std::unique_ptr<Listener>& listener) override {
    const auto accept = [=, this](std::unique_ptr<Stream> stream) {
      on_accept(meddled(purpose, std::move(stream)));
    };
    return inner_->listen(address, purpose, accept, listener);
  }

  std::unique_ptr<Stream> connect(const Address& address, Purpose purpose) override {
    return meddled(purpose, inner_->connect(address, purpose));
  }

 private:
  std::unique_ptr<Stream> meddled(Purpose purpose, std::unique_ptr<Stream> stream) {
    if (purpose != meddler_.purpose()) return stream;
    return std::make_unique<MeddledStream>(meddler_, std::move(stream));
  }

  Meddler& meddler_;
};

class MeddledEnv final : public ForwardingEnv {
 public:
  MeddledEnv(Meddler& meddler, std::shared_ptr<Env> inner)
      : ForwardingEnv(std::move(inner)), meddler_(meddler) {}

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override {
    return std::make_unique<MeddledExecutor>(meddler_, inner_, name);
  }

 private:
  Meddler& meddler_;
};

/// Makes `bytes` one frame, whatever follows its length.
void mendLength(std::string& bytes) {
  if (bytes.size() < kFrameLengthBytes) return;
  const auto length = static_cast<std::uint32_t>(bytes.size() - kFrameLengthBytes);
  std::memcpy(bytes.data(), &length, sizeof length);
}

}  // namespace

Meddler::Meddler(Purpose purpose, Choices& choices) : purpose_(purpose) {
  while (!choices.empty() && edits_.size() < kMostEdits) {
    edits_.push_back({choices.number() % 64U,
                      static_cast<Change>(choices.number() % static_cast<int>(Change::kCount)),
                      choices.number(), choices.bytes(1 + choices.number() % kLongestEdit)});
  }
}

std::shared_ptr<Env> Meddler::wrap(std::shared_ptr<Env> env) {
  return std::make_shared<MeddledEnv>(*this, std::move(env));
}

std::string Meddler::rewrite(std::string bytes) const {
  for (const Edit& edit : edits_) {
    if (edit.write == written_.size()) apply(edit, bytes);
  }
  return bytes;
}

void Meddler::apply(const Edit& edit, std::string& bytes) const {
  const std::size_t at = edit.place % (bytes.size() + 1);
  switch (edit.change) {
    case Change::kOverwrite:
      bytes.replace(at, edit.bytes.size(), edit.bytes);
      break;
    case Change::kAdd:  // So that an id or an address, which no input can know, is nearly right.
      for (std::size_t i = 0; i < edit.bytes.size() && at + i < bytes.size(); ++i) {
        bytes[at + i] = static_cast<char>(bytes[at + i] + edit.bytes[i]);
      }
      break;
    case Change::kSplice:
      bytes.replace(at, std::string::npos, edit.bytes);
      if (purpose_ == Purpose::kControl) mendLength(bytes);
      break;
    case Change::kReplay:
      if (!written_.empty()) bytes.insert(0, written_[edit.place % written_.size()]);
      break;
    case Change::kForge: {
      std::string forged(edit.bytes);
      if (purpose_ == Purpose::kControl) mendLength(forged.insert(0, kFrameLengthBytes, '\0'));
      bytes.insert(edit.place % 2 == 0 ? 0 : bytes.size(), forged);
      break;
    }
    default:
      bytes.clear();
  }
}

}  // namespace moonquake::fuzz
