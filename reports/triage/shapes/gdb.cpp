// gdb's backtraces, of one thread or of all.
#include <optional>

#include "reports/triage/shapes/common.h"

namespace moonquake::reports::gdb_shape {
namespace {

constexpr std::size_t kLongestFrame = 8 << 10;

const Pattern kSignal(R"((?:Thread (\d+) .*)?(?:received|terminated with) signal SIG([A-Z]+),)");
const Pattern kCurrent(R"(\[Current thread is (\d+) )");
const Pattern kThread(R"(^\s*Thread (\d+) \((?:Thread|LWP|process) )");
const Pattern kFrame(R"((?:^|\s)#(?:(\d) |(\d\d+)) (?:0x[[:xdigit:]]+ in )?(\S.*))");
const Pattern kWrapped(R"(^ {2,}(?:at \S+:\d+$|from /|\(|[\w@]+=))");
const Pattern kPlace(R"(\) +(?:at|from) (\S[^()]*)$)");
const Pattern kAbort(R"(^(?:__GI_)?abort )");
const Pattern kWaiting(R"(^\S*(?:futex|wait|poll|sleep|select|pause|lll_lock)\S* )");

class GdbReport : public Report {
 public:
  GdbReport(Process& process, std::string_view line)
      : process_(process), sighting_(process.sight("")) {
    const Match signal = kSignal.find(line);
    if (!signal[1].empty()) signalled_ = numberOf(signal[1]);
    signal_ = clipped(signal[2], 8);
    if (signal) sighting_.quote(line);
  }

  Step take(const Line& line) override {
    if (line.cued && kSignal.in(line.text)) return Step::kPast;
    if (const Match frame = kFrame.find(line.text)) {
      const std::uint64_t number = numberOf(frame[1].empty() ? frame[2] : frame[1]);
      if (number != 0 && number != next_) return Step::kNotMine;
      endFrame();
      if (number == 0) beginThread();
      next_ = number + 1;
      frame_ = clipped(frame[3], kLongestFrame);
    } else if (!frame_.empty() && frame_.size() < kLongestFrame && kWrapped.in(line.text)) {
      frame_.append(" ").append(trimmed(line.text));
    } else if (const Match thread = kThread.find(line.text)) {
      number_ = numberOf(thread[1]);
      return Step::kMine;
    } else {
      const Match current = kCurrent.find(line.text);
      if (current) signalled_ = numberOf(current[1]);
      return Step::kNotMine;
    }
    thread_->lines.quote(line.text);
    return Step::kMine;
  }

  void finish(Process& process) override {
    endFrame();
    beginThread();
    const Thread& thread = chosen_ ? *chosen_ : *thread_;
    sighting_.quote(thread.lines.failure.excerpt);
    if (thread.handled) {
      signal_ = "";  // What gdb saw is how the handler ended the process.
    } else if (signal_.empty() && thread.waits) {
      signal_ = "INT";
    }
    describeSignal(sighting_, thread.aborts ? "ABRT" : signal_, thread.stack);
    process.add(std::move(sighting_));
  }

 private:
  struct Thread {
    Stack stack;
    Sighting lines;
    bool signalled = false;
    bool handled = false;
    bool aborts = false;
    bool waits = false;

    int suspicion() const { return handled ? 3 : aborts ? 2 : signalled ? 1 : 0; }
  };

  void beginThread() {
    if (thread_ && (!chosen_ || thread_->suspicion() > chosen_->suspicion())) chosen_ = thread_;
    thread_ = {.stack = process_.newStack(), .signalled = number_ == signalled_};
  }

  void endFrame() {
    if (frame_.empty()) return;
    if (frame_.starts_with("<signal handler called>")) {
      thread_->stack.clear();
      thread_->handled = true;
      thread_->aborts = false;
    } else {
      thread_->aborts = thread_->aborts || kAbort.in(frame_);
      thread_->waits = thread_->waits || (!thread_->stack.hasOwnFrames() && kWaiting.in(frame_));
      thread_->stack.add(frame_, kPlace.find(frame_)[1]);
    }
    frame_.clear();
  }

  Process& process_;
  Sighting sighting_;
  std::string signal_;
  std::uint64_t signalled_ = 1;
  std::uint64_t number_ = 1;
  std::uint64_t next_ = 0;
  std::string frame_;
  std::optional<Thread> thread_;
  std::optional<Thread> chosen_;
};

bool begin(std::string_view line, Process& process) {
  auto report = std::make_unique<GdbReport>(process, line);
  if (!kSignal.in(line) && report->take({line}) != Report::Step::kMine) return false;
  process.open(std::move(report));
  return true;
}

}  // namespace

Shape shape() {
  return {R"((?:received|terminated with) signal SIG[A-Z]+,|#0  (?:0x[[:xdigit:]]+ in |\S+ \())"
          R"(|Thread \d+ \((?:Thread|LWP) )",
          begin};
}

}  // namespace moonquake::reports::gdb_shape
