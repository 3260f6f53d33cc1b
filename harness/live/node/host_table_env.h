// The real Env, beneath the faults. Hosts go by their nodes' names, as in the simulator, so that
// faults can tell nodes apart which share an address. It must outlive its executors.
#pragma once

#include <moonquake/env.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/util/mutex.h"
#include "faultproxy/decorators/env/forwarding_env.h"
#include "harness/live/protocol/node_config.h"

namespace moonquake::live {

class SiteEnv final : public ForwardingEnv {
 public:
  using Log = std::function<void(LogLevel, std::string_view line)>;

  struct Door {
    Address address;
    Purpose purpose{};
  };

  SiteEnv(const std::vector<Site>& sites, Log log);

  /// `done` runs once each running executor has had a turn, on any thread.
  void catchUp(Closure done);
  /// Where this process listens.
  std::vector<Door> doors() const;

  std::unique_ptr<Executor> makeExecutor(std::string_view name) override;
  void log(LogLevel level, std::string_view line) override { log_(level, line); }

 private:
  class SiteExecutor;
  class SiteListener;

  Address resolve(const Address& address) const;

  std::map<std::string, Site> sites_;
  Log log_;
  mutable Mutex mutex_;
  std::set<Executor*> running_ GUARDED_BY(mutex_);
  std::set<const Door*> doors_ GUARDED_BY(mutex_);
};

}  // namespace moonquake::live
