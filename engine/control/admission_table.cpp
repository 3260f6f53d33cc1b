#include "engine/control/admission_table.h"

#include <algorithm>

namespace moonquake {

std::shared_ptr<Admission> AdmissionTable::admit(const std::string& name,
                                                 std::uint64_t incarnation) {
  std::shared_ptr<Admission> admission = extract(name, incarnation);
  if (!admission || admission->revoked) {
    const std::string alias = admission ? admission->alias : "";
    admission = std::make_shared<Admission>(Admission{name, incarnation, ++last_number_});
    admission->alias = alias;
  }

  if (by_name_.count(name) == kMaxPerName) {
    extract(name, (*by_name_.lower_bound(name)->second)->incarnation);
  } else if (by_age_.size() == kMaxTotal) {
    const std::shared_ptr<Admission> oldest = by_age_.front();
    extract(oldest->name, oldest->incarnation);
  }
  by_name_.emplace(name, by_age_.insert(by_age_.end(), admission));
  return admission;
}

bool AdmissionTable::isAdmitted(const std::string& name, std::uint64_t incarnation) const {
  const auto [first, end] = by_name_.equal_range(name);
  return std::any_of(first, end, [incarnation](const auto& entry) {
    const Admission& admission = **entry.second;
    return admission.incarnation == incarnation && !admission.revoked;
  });
}

void AdmissionTable::revoke(const std::string& name, const std::string& alias) {
  const auto [first, end] = by_name_.equal_range(name);
  for (auto entry = first; entry != end; ++entry) {
    Admission& admission = **entry->second;
    admission.revoked = true;
    if (alias != name) admission.alias = alias;
    admission.queued_notifications.clear();
  }
}

std::vector<std::string> AdmissionTable::names(const std::string& alias) const {
  std::vector<std::string> found;
  for (const auto& [name, position] : by_name_) {
    if (!alias.empty() && (*position)->alias != alias) continue;
    if (found.empty() || found.back() != name) found.push_back(name);
  }
  return found;
}

std::shared_ptr<Admission> AdmissionTable::extract(const std::string& name,
                                                   std::uint64_t incarnation) {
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
