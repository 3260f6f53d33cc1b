// The metadata store of a run. It speaks as much of Redis's protocol as the engine uses, over an
// Env's streams, so nodes run their real client against it, simulated or live.
#pragma once

#include <moonquake/env.h>

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace moonquake::harness {

class StandInStore {
 public:
  /// Throws std::runtime_error if it cannot listen.
  StandInStore(Env& env, const Address& address);
  ~StandInStore();

  std::uint16_t port() const { return port_; }

  /// These are thread-safe, and nest. While it is away it drops every connection. It keeps its
  /// port, which another program on the machine could otherwise take.
  void leave(bool wipe);
  void comeBack();
  /// Runs `done` once the calls so far have taken effect.
  void then(Closure done) { executor_->post(std::move(done)); }

 private:
  struct Client;
  struct Entry {
    std::string value;
    TimePoint expires;
  };

  void accept(std::unique_ptr<Stream> stream);
  /// False if the client is to be dropped.
  bool serve(Client& client);
  std::string execute(const std::vector<std::string>& command);
  std::string valueOf(const std::string& key) const;

  Env& env_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Listener> listener_;
  std::uint16_t port_ = 0;
  int absences_ = 0;
  std::map<std::string, Entry> entries_;
  std::list<Client> clients_;
};

}  // namespace moonquake::harness
