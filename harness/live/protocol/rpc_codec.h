// Values as bytes, between processes of one build. So a plain value goes as it lies in memory, and
// a pointer is only ever an address in one of the two.
#pragma once

#include <moonquake/status.h>
#include <moonquake/types.h>

#include <algorithm>
#include <array>
#include <bit>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "harness/sim/fault_rules.h"

namespace moonquake::live {

// Any other struct takes part by listing its members, in a `fields` of its own or here.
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
inline auto fieldsOf(sim::Rule& r) {
  return std::tie(r.effect, r.nodes, r.peers, r.nic, r.one_way, r.only, r.delay, r.jitter, r.chance,
                  r.most_lost, r.bits_per_second, r.random);
}

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <typename T>
void put(std::string& out, const T& value) {
  static_assert(!std::is_same_v<T, std::string_view>);
  if constexpr (kIs<T, std::tuple>) {
    std::apply([&](const auto&... part) { (put(out, part), ...); }, value);
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    put(out, value.size());
    out += value;
  } else if constexpr (kIs<T, std::vector>) {
    put(out, value.size());
    for (const auto& item : value) put(out, item);
  } else if constexpr (std::is_same_v<T, Status>) {
    put(out, value.code());
    put(out, value.message());
  } else {
    put(out, fieldsOf(const_cast<T&>(value)));
  }
}

inline std::string_view takeBytes(std::string_view& in, std::size_t size) {
  if (size > in.size()) throw std::length_error("a message between the harness and a node is cut");
  const std::string_view bytes = in.substr(0, size);
  in.remove_prefix(size);
  return bytes;
}

/// Throws std::length_error if the input ends first.
template <typename T>
T take(std::string_view& in) {
  if constexpr (kIs<T, std::tuple>) {
    return [&]<typename... Parts>(std::tuple<Parts...>*) {
      return T{take<Parts>(in)...};
    }(static_cast<T*>(nullptr));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    std::array<char, sizeof(T)> bytes;
    std::ranges::copy(takeBytes(in, sizeof(T)), bytes.begin());
    return std::bit_cast<T>(bytes);
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto size = take<std::size_t>(in);
    return T(takeBytes(in, size));
  } else if constexpr (kIs<T, std::vector>) {
    T list;
    for (auto count = take<std::size_t>(in); count > 0; --count) {
      list.push_back(take<typename T::value_type>(in));
    }
    return list;
  } else if constexpr (std::is_same_v<T, Status>) {
    const auto code = take<Status::Code>(in);
    return {code, take<std::string>(in)};
  } else {
    T value;
    std::apply([&]<typename... Fields>(Fields&... field) { ((field = take<Fields>(in)), ...); },
               fieldsOf(value));
    return value;
  }
}

template <typename T>
std::string encode(const T& value) {
  std::string bytes;
  put(bytes, value);
  return bytes;
}

template <typename T>
T decode(std::string_view bytes) {
  return take<T>(bytes);
}

}  // namespace moonquake::live
