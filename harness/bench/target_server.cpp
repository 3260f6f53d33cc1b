#include "harness/bench/target_server.h"

#include <fmt/core.h>

#include <optional>
#include <thread>

#include "engine/util/backoff.h"
#include "harness/bench/batch_timer.h"
#include "harness/bench/case_errors.h"
#include "harness/bench/target_protocol.h"

namespace moonquake::bench {
namespace {

class Lender {
 public:
  explicit Lender(Node& node) : node_(node) {}

  void answer(const Question& question) {
    Answer answer{.ticket = question.ticket};
    try {
      answer.value = obey(question);
    } catch (const Skip& skip) {
      answer.error = skip.what();
      answer.skip = true;
    } catch (const Broken& error) {
      answer.error = error.what();
    }
    // An initiator that has gone needs no answer.
    SegmentID asker = 0;
    if (!node_.engine().openSegment(asker, question.from).ok()) return;
    node_.engine().sendNotification(asker, wrap(answer));
    // The last stays open, so that no connection closes during a measurement.
    if (const auto earlier = std::exchange(open_, asker)) node_.engine().closeSegment(*earlier);
  }

 private:
  std::uint64_t obey(const Question& question) {
    if (question.version != kProtocolVersion) {
      throw Broken(fmt::format("it speaks version {}, not {}; run one release at both ends",
                               kProtocolVersion, question.version));
    }
    if (!question.layout.fits()) throw Broken("the buffers are empty or too large");
    if (question.verb == Verb::kAllocate) {
      memory_.emplace(node_, question.layout.bytes(), question.on_gpu);
      borrower_ = question.from;
      return memory_->address();
    }
    if (!memory_ || borrower_ != question.from) throw Broken("another initiator has taken it");
    if (question.layout.bytes() > memory_->bytes())
      throw Broken("the buffers pass the memory's end");
    switch (question.verb) {
      case Verb::kPaint:
        paint(*memory_, question.layout, question.role);
        return 0;
      case Verb::kVerify:
        verify(*memory_, question.layout);
        return 0;
      case Verb::kReadClock:
        return processCpuTime().count();
      case Verb::kRelease:
        memory_.reset();
        return 0;
      default:
        throw Broken("it does not know the question");
    }
  }

  Node& node_;
  std::optional<Memory> memory_;
  std::string borrower_;
  std::optional<SegmentID> open_;
};

void beTarget(Recipe recipe, const Link& parent) {
  recipe.config.set("rpc_server_port", 0);
  recipe.config.set("transports/tcp/port", 0);
  if (recipe.config.values().contains("local_segment_name")) {
    recipe.config.set("local_segment_name",
                      recipe.config.values().at("local_segment_name") + "-target");
  }
  Node node(std::move(recipe), 1);
  parent.say(node.engine().getSegmentName());
  serve(node, [](Duration time) {
    std::this_thread::sleep_for(time);
    return true;
  });
}

}  // namespace

void serve(Node& node, const std::function<bool(Duration)>& pause) {
  using namespace std::chrono_literals;
  Lender lender(node);
  std::vector<Notification> arrived;
  // During a measurement nobody asks, and so this thread seldom wakes.
  for (Backoff spacing(200us, 20ms); pause(spacing.wait()); spacing.grow()) {
    insist(node.engine().receiveNotification(arrived), "receiving");
    for (const Notification& notification : arrived) {
      Question question;
      const bool whole = unwrap(notification, question);
      if (!whole && (question.version == kProtocolVersion || question.from.empty())) continue;
      lender.answer(question);
      spacing.reset();
    }
  }
}

LocalTarget::LocalTarget(const Recipe& recipe)
    : process_([&recipe](const Link& parent) { beTarget(recipe, parent); }),
      name_(process_.link().hear()) {}

}  // namespace moonquake::bench
