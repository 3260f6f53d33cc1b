#include "engine/util/event_reporter.h"

#include <algorithm>

#include "engine/util/text/strings.h"

namespace moonquake {
namespace {

LogLevel levelOf(EventType type) {
  switch (type) {
    case EventType::kRailDown:
    case EventType::kMessageRejected:
      return LogLevel::kWarning;
    case EventType::kRailUp:
    case EventType::kSessionOpened:
    case EventType::kSessionClosed:
    case EventType::kTaskFailed:
      return LogLevel::kInfo;
    default:
      return LogLevel::kDebug;
  }
}

}  // namespace

void Reporter::emit(Event event) const {
  counters_.noteEvent(event);
  const LogLevel level = levelOf(event.type);
  if (logs(level)) log(level, toString(event));
  if (!observer_) return;
  event.time = env_.now();
  observer_(event);
}

void Reporter::log(LogLevel level, std::string line) const {
  if (!logs(level)) return;
  // A line may quote a peer, which must not be able to forge another.
  std::ranges::replace_if(line, text::isControl, '?');
  env_.log(level, line);
}

}  // namespace moonquake
