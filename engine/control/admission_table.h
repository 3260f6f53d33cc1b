#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace moonquake {

/// What a target remembers about one incarnation of an initiator. It persists across sessions.
struct Admission {
  std::string name;
  std::uint64_t incarnation = 0;
  std::uint64_t number = 0;
  /// The numbers of notifications that are already queued, and that the initiator might resend.
  std::set<std::uint64_t> queued_notifications{};
  /// A revoked admission stays in the table, so that its initiator can be fenced again.
  bool revoked = false;
  std::string alias{};  ///< The alias under which it was last fenced, if any.
};

/// The target's admissions. The table is bounded, and evicts the least recently admitted. Eviction
/// is always safe: the initiator gets a new admission, and so finds its handles fenced. Belongs to
/// the network executor.
class AdmissionTable {
 public:
  static constexpr std::size_t kMaxPerName = 8;
  static constexpr std::size_t kMaxTotal = 65536;

  /// Returns this incarnation's existing admission, or a new one if it has none or was revoked.
  std::shared_ptr<Admission> admit(const std::string& name, std::uint64_t incarnation);
  bool isAdmitted(const std::string& name, std::uint64_t incarnation) const;
  void revoke(const std::string& name, const std::string& alias);

  // The next two methods count revoked admissions too.
  bool contains(const std::string& name) const { return by_name_.contains(name); }
  /// Lists each name once. Given an alias, it lists only the names last fenced under that alias.
  std::vector<std::string> names(const std::string& alias = {}) const;

 private:
  using ByAge = std::list<std::shared_ptr<Admission>>;
  using ByName = std::multimap<std::string, ByAge::iterator>;

  std::shared_ptr<Admission> extract(const std::string& name, std::uint64_t incarnation);

  ByAge by_age_;    ///< The most recently admitted comes last.
  ByName by_name_;  ///< Each name's entries are in the same order.
  std::uint64_t last_number_ = 0;
};

}  // namespace moonquake
