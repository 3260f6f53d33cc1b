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

void EventReporter::emit(Event event) const {
  counters_.countEvent(event);
  const LogLevel level = levelOf(event.type);
  if (isLogged(level)) log(level, toString(event));
  if (!observer_) return;
  event.time = env_.now();
  observer_(event);
}

void EventReporter::log(LogLevel level, std::string line) const {
  if (!isLogged(level)) return;
  // A line may quote text from a peer, which must not be able to forge another log line.
  std::ranges::replace_if(line, text::isControl, '?');
  env_.log(level, line);
}

}  // namespace moonquake
