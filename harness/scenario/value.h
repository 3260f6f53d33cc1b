// The typed values of a scenario's keys, and the declaration of a key.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace moonquake::harness {

/// `low..high`, both included, drawn anew for each use. A plain value has both ends equal.
template <typename T>
struct Range {
  T low{};
  T high{};

  constexpr Range() = default;
  constexpr Range(T value) : low(value), high(value) {}
  constexpr Range(T from, T to) : low(from), high(to) {}

  bool operator==(const Range&) const = default;
};

using CountRange = Range<std::uint64_t>;
using DurationRange = Range<Duration>;

enum class ValueType : std::uint8_t {
  kFlag,       ///< `true` or `false`.
  kWord,       ///< One of the key's `words`.
  kCount,      ///< `8`, or a range.
  kSize,       ///< `64KiB`, or a range.
  kDuration,   ///< `1.5s`, or a range.
  kBandwidth,  ///< `100Gbps` or `2GB/s`, or a range; held as bits a second, never 0.
  kChance,     ///< `0.1` or `10%`.
  kRate,       ///< `100/s`, or a range, held as the time between two; or `max`, held as 0.
  kText,       ///< Any text; read it as a word.
  kNested,     ///< A list or a map, which has its own reader and no entry in `Values`.
};

struct KeySpec {
  std::string_view name;
  ValueType type = ValueType::kFlag;
  /// As a user would write it. Without one, the key has a value only if it was given.
  std::string_view default_value{};
  std::string_view help{};
  std::vector<std::string_view> words{};
  bool required = false;
  bool positive = false;            ///< Zero is refused.
  bool single = false;              ///< A range is refused.
  std::uint64_t most = UINT64_MAX;  ///< Of a count or a size.
};

using Value = std::variant<bool, std::string, CountRange, DurationRange, double>;

/// An error leaves `value` as it was. Words ignore case.
Status parseValue(const KeySpec& key, std::string_view text, Value& value);
/// The one spelling of a value.
std::string formatValue(ValueType type, const Value& value);

/// Values by key, with defaults filled in. Asking for a key that has no value, or for another type
/// than its own, is a bug and throws. A flag that was not given is false.
class Values {
 public:
  void set(std::string_view key, Value value) { values_[std::string(key)] = std::move(value); }

  bool has(std::string_view key) const { return values_.contains(key); }
  const Value& at(std::string_view key) const { return values_.at(std::string(key)); }

  bool flag(std::string_view key) const { return has(key) && std::get<bool>(at(key)); }
  /// Spelled as in the key's `words`.
  const std::string& word(std::string_view key) const { return std::get<std::string>(at(key)); }
  /// A count, a size in bytes, or a bandwidth in bits a second.
  CountRange count(std::string_view key) const { return std::get<CountRange>(at(key)); }
  DurationRange duration(std::string_view key) const { return std::get<DurationRange>(at(key)); }
  double chance(std::string_view key) const { return std::get<double>(at(key)); }

 private:
  std::map<std::string, Value, std::less<>> values_;
};

}  // namespace moonquake::harness
