#include "engine/transports/staging/staging_channel.h"

namespace moonquake::staging {
namespace {

using namespace std::chrono_literals;

constexpr Duration kKeepStagesFor = 10s;
constexpr int kStrikesToFailOver = 3;

}  // namespace

RelayLane::RelayLane(Lane& wire, NetTransport& transport, StageStore& store)
    : Lane(wire.runtime(), wire.peer(), wire.type()),
      wire_(wire),
      transport_(transport),
      store_(store),
      rest_(1ms, 250ms),
      timer_(runtime().network.makeTimer([this] { advance(); })) {}

void RelayLane::pump() {
  const TimePoint now = runtime().env.now();
  if (next() != nullptr || (relay_ && !relay_->in_flight.empty())) busy_at_ = now;
  if (!relay_) {
    if (next() == nullptr) return;
    if (now < rested_at_) return timer_->arm(rested_at_);
    Relay::Owner& owner = *this;
    relay_ = std::make_unique<Relay>(*this, owner, wire_, transport_, store_);
  }
  while (const Slice* waiting = next()) {
    const std::uint64_t room = relay_->roomFor(*waiting->job);
    if (room == 0) break;
    relay_->add(load(*relay_, room));
  }
  relay_->advance();

  if (!relay_ || !relay_->in_flight.empty()) return;
  if (now < busy_at_ + kKeepStagesFor) return timer_->arm(busy_at_ + kKeepStagesFor);
  close("its stages are idle");
}

void RelayLane::close(const std::string& why) {
  if (relay_) retire(std::move(relay_), why);
}

void RelayLane::closeIf(const CarrierTest& test, const std::string& why) {
  if (relay_ && test(*relay_)) close(why);
}

void RelayLane::onConnectionClosed(const ConnectionClosed& notice) {
  if (!relay_ || relay_->id != notice.connection) return;
  relay_->known_to_target = notice.stuck;
  close(notice.why);
}

bool RelayLane::onNotice(const Frame& frame) {
  StageNews news;
  if (frame.type != StageNews::kType || !wire::decode(frame.body, news)) return false;
  // News of a stage that we have since closed is of no use, and no offence.
  if (relay_ && relay_->id == news.connection && !relay_->onNews(news)) {
    emit(EventType::kMessageRejected, -1, "news of a piece that was not sent");
    onFault("the peer moved a piece that it was not given");
  }
  return true;
}

void RelayLane::onFault(const std::string& why) {
  const TimePoint now = runtime().env.now();
  if (now - std::exchange(failed_at_, now) > 1s) {
    strikes_ = 0;
    rest_.reset();
  }
  rested_at_ = now + rest_.wait();
  rest_.grow();
  close(why);
  if (++strikes_ < kStrikesToFailOver) return;
  // The path itself is not down: work that needs no stage still takes it.
  recall([this](const Job& job) { return peer().ref()->anyPathUp(job.route.fallbacks); },
         {FailureReason::kTransport, why});
}

}  // namespace moonquake::staging
