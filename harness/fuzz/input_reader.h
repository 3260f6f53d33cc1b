// A fuzzer's input, read as a series of decisions.
#pragma once

#include <cstdint>
#include <string_view>

namespace moonquake::fuzz {

/// Past its end, every number is 0.
class Choices {
 public:
  explicit Choices(std::string_view input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }

  std::string_view bytes(std::size_t most) {
    const std::string_view taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Number = std::uint8_t>
  Number number() {
    Number value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::string_view rest_;
};

}  // namespace moonquake::fuzz
