#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/control/control_server.h"
#include "engine/control/name_lease.h"
#include "engine/control/peer_table.h"

namespace moonquake {

/// Names, with a metadata store: ours is published there, and peers' are looked up. The store only
/// says where to call; whoever answers there says who it is. Belongs to the network executor.
class Directory final : private NameService {
 public:
  using OnAddress = std::function<void(const Status&, const Address&)>;

  Directory(const Runtime& runtime, std::unique_ptr<store::Store> store, Reception& reception,
            PeerTable& peers);

  /// After the first attempt to publish. It is an error only if waiting would not help.
  void whenStarted(std::function<void(Status)> done);
  /// While the store is away or refilling, it gives the last address known, or waits.
  void find(const std::string& name, TimePoint deadline, OnAddress done);

  /// Fails the look-ups, and takes our name out of the store.
  void close(Closure done);
  /// Runs what still waits for `close`.
  void giveUp();

 private:
  struct Search {
    std::string name;
    OnAddress done;
    Backoff pause;
    std::unique_ptr<Timer> retry{};
    std::unique_ptr<Timer> expiry{};
    std::string trouble{};
  };
  struct Known {
    Address address;
    TimePoint next_seek{};
  };

  const std::string& whyNameless() const override { return claim_.rival(); }
  void seek(const std::string& name) override;

  void onRound();
  Status lastingTrouble() const;
  void attempt(std::uint64_t id);
  /// `then` runs only if the search is still on.
  void read(std::uint64_t id, const std::string& key,
            const std::function<void(const Search&, const store::Value&)>& then);
  void onAbsent(std::uint64_t id);
  /// The store cannot say yet.
  void makeDo(std::uint64_t id, const std::string& trouble);
  void finish(std::uint64_t id, const Status& status, Address address = {});
  Status learn(const std::string& name, const std::string& value);

  const Runtime& runtime_;
  Reception& reception_;
  PeerTable& peers_;
  const std::unique_ptr<store::Store> store_;
  Claim claim_;
  bool started_ = false;
  std::function<void(Status)> on_started_;
  std::map<std::uint64_t, Search> searches_;
  std::uint64_t searches_begun_ = 0;
  std::map<std::string, Known> known_;
  bool closing_ = false;
  bool closed_ = false;
  std::vector<Closure> on_closed_;
  Lifetime lifetime_;
};

}  // namespace moonquake
