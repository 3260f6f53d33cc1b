#include "engine/control/admissions.h"

namespace moonquake {

std::shared_ptr<Admission> Admissions::admit(const std::string& name, std::uint64_t incarnation) {
  std::shared_ptr<Admission> admission = take(name, incarnation);
  if (!admission) admission = std::make_shared<Admission>(Admission{name, incarnation, ++issued_});

  if (by_name_.count(name) == kMaxPerName) {
    take(name, (*by_name_.lower_bound(name)->second)->incarnation);
  } else if (by_age_.size() == kMaxTotal) {
    const std::shared_ptr<Admission> oldest = by_age_.front();
    take(oldest->name, oldest->incarnation);
  }
  by_name_.emplace(name, by_age_.insert(by_age_.end(), admission));
  return admission;
}

bool Admissions::revoke(const std::string& name) {
  const auto [first, end] = by_name_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) by_age_.erase(entry->second);
  return by_name_.erase(name) > 0;
}

std::shared_ptr<Admission> Admissions::take(const std::string& name, std::uint64_t incarnation) {
  const auto [first, end] = by_name_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) {
    std::shared_ptr<Admission> admission = *entry->second;
    if (admission->incarnation != incarnation) continue;
    by_age_.erase(entry->second);
    by_name_.erase(entry);
    return admission;
  }
  return nullptr;
}

}  // namespace moonquake
