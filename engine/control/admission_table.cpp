#include "engine/control/admission_table.h"

#include <algorithm>

namespace moonquake {

std::shared_ptr<Admission> Admissions::admit(const std::string& name, std::uint64_t incarnation) {
  std::shared_ptr<Admission> admission = take(name, incarnation);
  if (!admission || admission->revoked) {
    const std::string alias = admission ? admission->alias : "";
    admission = std::make_shared<Admission>(Admission{name, incarnation, ++issued_});
    admission->alias = alias;
  }

  if (by_name_.count(name) == kMaxPerName) {
    take(name, (*by_name_.lower_bound(name)->second)->incarnation);
  } else if (by_age_.size() == kMaxTotal) {
    const std::shared_ptr<Admission> oldest = by_age_.front();
    take(oldest->name, oldest->incarnation);
  }
  by_name_.emplace(name, by_age_.insert(by_age_.end(), admission));
  return admission;
}

bool Admissions::stands(const std::string& name, std::uint64_t incarnation) const {
  const auto [first, end] = by_name_.equal_range(name);
  return std::any_of(first, end, [incarnation](const auto& entry) {
    const Admission& admission = **entry.second;
    return admission.incarnation == incarnation && !admission.revoked;
  });
}

void Admissions::revoke(const std::string& name, const std::string& alias) {
  const auto [first, end] = by_name_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) {
    Admission& admission = **entry->second;
    admission.revoked = true;
    if (alias != name) admission.alias = alias;
    admission.notifications.clear();
  }
}

std::vector<std::string> Admissions::names(const std::string& alias) const {
  std::vector<std::string> found;
  for (const auto& [name, place] : by_name_) {
    if (!alias.empty() && (*place)->alias != alias) continue;
    if (found.empty() || found.back() != name) found.push_back(name);
  }
  return found;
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
