#include "engine/control/name_resolver.h"

#include "engine/control/store/server_url.h"
#include "engine/util/host_name.h"

namespace moonquake {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxSearches = 4096;
constexpr std::size_t kMaxKnownNames = 65536;
constexpr Duration kSeekSpacing = 100ms;

void warnOfLoopbackRecord(const Runtime& runtime) {
  std::vector<store::Server> servers;
  const Settings& settings = runtime.settings;
  if (!store::parseServers(settings.store, servers).ok()) return;
  if (!isLoopback(settings.listen.host) || isLoopback(servers.front().address.host)) return;
  runtime.reporter.log(LogLevel::kWarning,
                       "this engine publishes " + settings.listen.host +
                           ", which no other machine can dial; set rpc_server_hostname");
}

}  // namespace

Directory::Directory(const Runtime& runtime, std::unique_ptr<store::Store> store,
                     Reception& reception, PeerTable& peers)
    : runtime_(runtime),
      reception_(reception),
      peers_(peers),
      store_(std::move(store)),
      claim_(runtime, *store_, {runtime.settings.listen.host, reception.port()},
             [this] { onRound(); }) {
  peers.setNameService(*this);
  warnOfLoopbackRecord(runtime);
}

void Directory::whenStarted(std::function<void(Status)> done) {
  if (started_) return done(lastingTrouble());
  on_started_ = std::move(done);
}

Status Directory::lastingTrouble() const {
  if (claim_.standing() == Claim::Standing::kTaken) return Status::InvalidArgument(claim_.rival());
  const bool lasts = claim_.storeStatus().code() == Status::Code::kInvalidArgument;
  return lasts ? claim_.storeStatus() : Status();
}

void Directory::onRound() {
  const bool nameless = !whyNameless().empty();
  reception_.setNameless(nameless);
  if (nameless) peers_.forEach([this](Peer& peer) { peer.redial(whyNameless()); });
  started_ = true;
  if (on_started_) std::exchange(on_started_, nullptr)(lastingTrouble());
}

void Directory::find(const std::string& name, TimePoint deadline, OnAddress done) {
  if (closing_) return done(shutDownFailure().toStatus(), {});
  if (searches_.size() == kMaxSearches) {
    return done(Status::TooManyRequests("the queue of look-ups in the store is full"), {});
  }
  const std::uint64_t id = ++searches_begun_;
  Search& search = searches_.emplace(id, Search{name, std::move(done), {1ms, 250ms}}).first->second;
  search.trouble = store_->title() + " did not answer in time";
  search.retry = runtime_.network.makeTimer([this, id] { attempt(id); });
  search.expiry = runtime_.network.makeTimer(
      [this, id] { finish(id, Status::Timeout(searches_.at(id).trouble)); });
  search.expiry->arm(deadline);
  attempt(id);
}

void Directory::attempt(std::uint64_t id) {
  Search& search = searches_.at(id);
  if (claim_.standing() != Claim::Standing::kOurs) {
    if (const Status trouble = lastingTrouble(); !trouble.ok()) return finish(id, trouble);
    if (!claim_.storeStatus().ok()) search.trouble = claim_.storeStatus().message();
    if (!claim_.rival().empty()) search.trouble = claim_.rival();
    search.retry->arm(runtime_.env.now() + search.pause.wait());
    return search.pause.grow();
  }
  // Every call to a silent store would cost the caller a timeout.
  if (claim_.storeStatus().code() == Status::Code::kTimeout && known_.contains(search.name)) {
    return makeDo(id, {});
  }
  read(id, store::keyOf(search.name), [this, id](const Search& on, const store::Value& value) {
    if (!value) return onAbsent(id);
    const Status status = learn(on.name, *value);
    finish(id, status, status.ok() ? known_.at(on.name).address : Address());
  });
}

void Directory::read(std::uint64_t id, const std::string& key,
                     const std::function<void(const Search&, const store::Value&)>& then) {
  store_->get(key, lifetime_.guard([=, this](const Status& status, const store::Value& value) {
    const auto search = searches_.find(id);
    if (search == searches_.end()) return;
    if (status.ok()) return then(search->second, value);
    const Status trouble = status.withContext(store_->title());
    const bool lasts = status.code() == Status::Code::kInvalidArgument;
    if (lasts && !known_.contains(search->second.name)) return finish(id, trouble);
    makeDo(id, trouble.message());
  }));
}

// An absence means something only if the store has not just lost everything, and our own record
// shows whether it has.
void Directory::onAbsent(std::uint64_t id) {
  read(id, claim_.key(), [this, id](const Search& search, const store::Value& ours) {
    const std::string absent = store_->title() + " has no engine of that name";
    const Peer* peer = peers_.find(search.name);
    const bool answers = peer != nullptr && peer->hasSession();
    if (ours != claim_.record() || !claim_.storeIsSettled() || answers) return makeDo(id, absent);
    known_.erase(search.name);
    finish(id, Status::NotFound(absent));
  });
}

void Directory::makeDo(std::uint64_t id, const std::string& trouble) {
  Search& search = searches_.at(id);
  if (const auto known = known_.find(search.name); known != known_.end()) {
    return finish(id, {}, known->second.address);
  }
  search.trouble = trouble;
  search.retry->arm(runtime_.env.now() + search.pause.wait());
  search.pause.grow();
}

void Directory::finish(std::uint64_t id, const Status& status, Address address) {
  if (const auto search = searches_.extract(id)) search.mapped().done(status, address);
}

Status Directory::learn(const std::string& name, const std::string& value) {
  store::Record record;
  Address address;
  if (Status status = readRecord(value, record, address); !status.ok()) {
    return status.withContext("in " + store_->title());
  }
  if (known_.size() >= kMaxKnownNames && !known_.contains(name)) known_.erase(known_.begin());
  known_[name].address = address;
  if (Peer* peer = peers_.find(name)) peer->moveTo(address);
  return {};
}

void Directory::seek(const std::string& name) {
  const Peer* peer = peers_.find(name);
  if (closing_ || peer == nullptr) return;
  Known& known = known_.try_emplace(name, Known{peer->ref()->address}).first->second;
  if (runtime_.env.now() < known.next_seek) return;
  known.next_seek = TimePoint::max();
  store_->get(store::keyOf(name),
              lifetime_.guard([this, name](const Status& status, const store::Value& value) {
                if (const auto still = known_.find(name); still != known_.end()) {
                  still->second.next_seek = runtime_.env.now() + kSeekSpacing;
                }
                if (status.ok() && value) learn(name, *value);
              }));
}

void Directory::close(Closure done) {
  if (closed_) return done();
  on_closed_.push_back(std::move(done));
  if (std::exchange(closing_, true)) return;
  lifetime_.renew();
  while (!searches_.empty()) finish(searches_.begin()->first, shutDownFailure().toStatus());
  claim_.withdraw([this] { giveUp(); });
}

void Directory::giveUp() {
  closed_ = true;
  for (const Closure& done : std::exchange(on_closed_, {})) done();
}

}  // namespace moonquake
