// One map of a scenario, read by its table of keys.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/scenario/document.h"
#include "harness/scenario/value.h"

namespace moonquake::harness {

/// Construction reports unknown keys, missing keys and wrong values. A key with a wrong value keeps
/// its default, so that reading can go on. The item and the table must outlive the section.
class Section {
 public:
  /// Says why a key that is not in the table is refused, or "" to have it called unknown.
  using Excuse = std::function<std::string(std::string_view key)>;

  /// `noun` names the map in messages: "a flow".
  Section(const Item& item, std::string_view noun, std::span<const KeySpec> keys, Errors& errors,
          const Excuse& excuse = nullptr);

  const Values& values() const { return values_; }
  bool given(std::string_view key) const { return !item(key).isNull(); }
  /// A null item if the key was not given, or is not in the table.
  const Item& item(std::string_view key) const;

  std::optional<CountRange> count(std::string_view key) const;
  std::optional<DurationRange> duration(std::string_view key) const;
  /// Of a key that takes no range.
  std::optional<std::uint64_t> number(std::string_view key) const;
  /// The valid ones among a list of the key's `words`, as places in those.
  std::vector<std::size_t> words(std::string_view key) const;

  /// Adds "key: cause" at the key's value.
  void refuse(std::string_view key, std::string_view cause) const;

  /// "{key: value, ...}" in the table's order, without defaults and without maps.
  std::string canonical() const;

 private:
  const KeySpec* spec(std::string_view key) const;
  void read(const KeySpec& key, const Item& entry);
  void refuseUnknown(const Item& entry, const Excuse& excuse) const;

  const Item& item_;
  std::span<const KeySpec> keys_;
  Errors& errors_;
  Values values_;
};

/// Replaces the default in `values` if the key lists any.
template <typename Enum>
void readWords(const Section& section, std::string_view key, std::vector<Enum>& values) {
  if (section.given(key) && section.item(key).asList().empty() && !values.empty()) {
    section.refuse(key, "the list is empty");
  }
  const std::vector<std::size_t> places = section.words(key);
  if (!places.empty()) values.clear();
  for (const std::size_t place : places) values.push_back(static_cast<Enum>(place));
}

}  // namespace moonquake::harness
