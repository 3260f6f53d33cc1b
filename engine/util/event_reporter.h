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
class Reporter {
 public:
  Reporter(Env& env, Counters& counters, Observer observer, std::optional<LogLevel> threshold)
      : env_(env), counters_(counters), observer_(std::move(observer)), threshold_(threshold) {}

  /// Fills in the time.
  void emit(Event event) const;
  /// Whether anyone hears of each task's start, which nothing counts.
  bool followsTasks() const { return observer_ || logs(LogLevel::kDebug); }
  void log(LogLevel level, std::string line) const;
  Counters& counters() const { return counters_; }
  Duration uptime() const { return env_.now() - started_; }

 private:
  bool logs(LogLevel level) const { return threshold_ && level >= *threshold_; }

  Env& env_;
  Counters& counters_;
  const Observer observer_;
  const std::optional<LogLevel> threshold_;
  const TimePoint started_ = env_.now();
};

}  // namespace moonquake
