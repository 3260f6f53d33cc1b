#pragma once

#include <moonquake/env.h>
#include <moonquake/events.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "engine/util/engine_counters.h"

namespace moonquake {

/// Sends events to the counters, the observer and the log. Thread-safe.
class EventReporter {
 public:
  EventReporter(Env& env, EngineCounters& counters, Observer observer,
                std::optional<LogLevel> threshold)
      : env_(env), counters_(counters), observer_(std::move(observer)), threshold_(threshold) {}

  /// Reports an event, and fills in its time.
  void emit(Event event) const;
  /// Returns whether the observer or the log needs kTaskSubmitted events. The counters do not use
  /// them, so they can otherwise be skipped.
  bool wantsTaskEvents() const { return observer_ || isLogged(LogLevel::kDebug); }
  void log(LogLevel level, std::string line) const;
  EngineCounters& counters() const { return counters_; }
  Duration uptime() const { return env_.now() - started_; }

 private:
  bool isLogged(LogLevel level) const { return threshold_ && level >= *threshold_; }

  Env& env_;
  EngineCounters& counters_;
  const Observer observer_;
  const std::optional<LogLevel> threshold_;
  const TimePoint started_ = env_.now();
};

}  // namespace moonquake
