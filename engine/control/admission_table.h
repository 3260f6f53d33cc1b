#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace moonquake {

/// What a target remembers of one incarnation of an initiator, from session to session.
struct Admission {
  std::string name;
  std::uint64_t incarnation = 0;
  std::uint64_t number = 0;
  /// Notifications that are queued, and that the initiator might send again.
  std::set<std::uint64_t> notifications{};
  /// It is kept all the same, so that its initiator can be fenced again.
  bool revoked = false;
  std::string alias{};  ///< The last other name under which it was fenced.
};

/// Forgetting an admission is always safe: the initiator is given another, and so finds its handles
/// fenced. That bounds this table. Belongs to the network executor.
class Admissions {
 public:
  static constexpr std::size_t kMaxPerName = 8;
  static constexpr std::size_t kMaxTotal = 65536;

  /// The earlier admission if that stands, or else a new one.
  std::shared_ptr<Admission> admit(const std::string& name, std::uint64_t incarnation);
  bool stands(const std::string& name, std::uint64_t incarnation) const;
  void revoke(const std::string& name, const std::string& alias);

  // These count revoked admissions too.
  bool knows(const std::string& name) const { return by_name_.contains(name); }
  /// Each once. With an alias, only those that were last fenced under it.
  std::vector<std::string> names(const std::string& alias = {}) const;

 private:
  using ByAge = std::list<std::shared_ptr<Admission>>;
  using ByName = std::multimap<std::string, ByAge::iterator>;

  std::shared_ptr<Admission> take(const std::string& name, std::uint64_t incarnation);

  ByAge by_age_;    ///< The one that was last admitted comes last.
  ByName by_name_;  ///< Likewise, for each name.
  std::uint64_t issued_ = 0;
};

}  // namespace moonquake
