// The wire encoding of messages. Numbers are fixed-width and little-endian, and strings and lists
// follow a 32-bit count. A struct becomes encodable by listing its members:
//
//   static auto fields(auto& m) { return std::tie(m.name, m.port); }
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace moonquake::wire {

static_assert(std::endian::native == std::endian::little);

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
concept Struct = requires(T& value) { T::fields(value); };

/// Appends encoded values to a string.
class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  template <Scalar T>
  void put(T value) {
    out_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  template <std::size_t N>
  void put(const std::array<std::uint8_t, N>& bytes) {
    out_.append(reinterpret_cast<const char*>(bytes.data()), N);
  }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    out_ += text;
  }
  template <typename T>
  void put(const std::vector<T>& list) {
    put(static_cast<std::uint32_t>(list.size()));
    for (const T& item : list) put(item);
  }
  template <Struct T>
  void put(const T& value) {
    std::apply([&](const auto&... field) { (put(field), ...); }, T::fields(value));
  }

 private:
  std::string& out_;
};

/// Decodes values from a byte string. Each `get` returns false if the input is truncated.
class Reader {
 public:
  explicit Reader(std::string_view in) : in_(in) {}

  std::string_view rest() const { return in_; }

  template <Scalar T>
  bool get(T& value) {
    return take(&value, sizeof value);
  }
  bool get(bool& value) {
    std::uint8_t byte = 0;
    const bool present = get(byte);
    value = byte != 0;
    return present;
  }
  template <std::size_t N>
  bool get(std::array<std::uint8_t, N>& bytes) {
    return take(bytes.data(), N);
  }
  bool get(std::string& text) {
    std::uint32_t size = 0;
    if (!get(size) || size > in_.size()) return false;
    text.resize(size);
    return take(text.data(), size);
  }
  /// The list grows only as items are read, so a forged count cannot force a large allocation.
  template <typename T>
  bool get(std::vector<T>& list) {
    std::uint32_t count = 0;
    if (!get(count)) return false;
    for (list.clear(); count > 0; --count) {
      if (!get(list.emplace_back())) return false;
    }
    return true;
  }
  template <Struct T>
  bool get(T& value) {
    return std::apply([&](auto&... field) { return (get(field) && ...); }, T::fields(value));
  }

 private:
  bool take(void* to, std::size_t size) {
    if (size > in_.size()) return false;
    std::memcpy(to, in_.data(), size);
    in_.remove_prefix(size);
    return true;
  }

  std::string_view in_;
};

/// Bytes after the last field are ignored, so that a later release can add fields at the end.
template <Struct T>
bool decode(std::string_view bytes, T& value) {
  return Reader(bytes).get(value);
}

}  // namespace moonquake::wire
