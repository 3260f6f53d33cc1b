// Serialises values between processes of the same build. So a trivially copyable value is sent as
// it lies in memory, and a pointer is valid in only one of the two processes.
//
// The engine's `wire` encoding must be stable between releases and safe against hostile peers, so
// it deliberately cannot do that.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace moonquake::rpc {

// Any other struct is serialised by listing its members, in its own `fields` method or in an
// overload of this function, here or in the struct's namespace.
template <typename T>
auto fieldsOf(T& value) -> decltype(value.fields()) {
  return value.fields();
}
inline auto fieldsOf(Notification& n) { return std::tie(n.name, n.msg); }
inline auto fieldsOf(SegmentInfo& s) { return std::tie(s.name, s.buffers); }
inline auto fieldsOf(SegmentInfo::Buffer& b) {
  return std::tie(b.base, b.length, b.location, b.perm);
}
inline auto fieldsOf(TaskReport& r) {
  return std::tie(r.reason, r.peer, r.transport, r.nic, r.completion_status, r.failovers, r.detail);
}

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsInstanceOf = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool kIsInstanceOf<Template<Args...>, Template> = true;

template <typename T>
void encodeTo(std::string& out, const T& value) {
  static_assert(!std::is_same_v<T, std::string_view>);
  if constexpr (kIsInstanceOf<T, std::tuple>) {
    std::apply([&](const auto&... part) { (encodeTo(out, part), ...); }, value);
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    encodeTo(out, value.size());
    out += value;
  } else if constexpr (kIsInstanceOf<T, std::vector> || kIsInstanceOf<T, std::set>) {
    encodeTo(out, value.size());
    for (const auto& item : value) encodeTo(out, item);
  } else if constexpr (std::is_same_v<T, Status>) {
    encodeTo(out, value.code());
    encodeTo(out, value.message());
  } else {
    encodeTo(out, fieldsOf(const_cast<T&>(value)));
  }
}

inline std::string_view consumeBytes(std::string_view& in, std::size_t size) {
  if (size > in.size()) throw std::length_error("an RPC message is truncated");
  const std::string_view bytes = in.substr(0, size);
  in.remove_prefix(size);
  return bytes;
}

/// Throws std::length_error if the input is too short.
template <typename T>
T decodeFrom(std::string_view& in) {
  if constexpr (kIsInstanceOf<T, std::tuple>) {
    return [&]<typename... Parts>(std::tuple<Parts...>*) {
      return T{decodeFrom<Parts>(in)...};
    }(static_cast<T*>(nullptr));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    std::array<char, sizeof(T)> bytes;
    std::ranges::copy(consumeBytes(in, sizeof(T)), bytes.begin());
    return std::bit_cast<T>(bytes);
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto size = decodeFrom<std::size_t>(in);
    return T(consumeBytes(in, size));
  } else if constexpr (kIsInstanceOf<T, std::vector> || kIsInstanceOf<T, std::set>) {
    T list;
    for (auto count = decodeFrom<std::size_t>(in); count > 0; --count) {
      list.insert(list.end(), decodeFrom<typename T::value_type>(in));
    }
    return list;
  } else if constexpr (std::is_same_v<T, Status>) {
    const auto code = decodeFrom<Status::Code>(in);
    return {code, decodeFrom<std::string>(in)};
  } else {
    T value;
    std::apply(
        [&]<typename... Fields>(Fields&... field) { ((field = decodeFrom<Fields>(in)), ...); },
        fieldsOf(value));
    return value;
  }
}

template <typename T>
std::string encode(const T& value) {
  std::string bytes;
  encodeTo(bytes, value);
  return bytes;
}

template <typename T>
T decode(std::string_view bytes) {
  return decodeFrom<T>(bytes);
}

}  // namespace moonquake::rpc
