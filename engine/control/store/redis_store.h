#pragma once

#include <string_view>

#include "engine/control/store/metadata_store.h"
#include "engine/control/store/server_url.h"

namespace moonquake::store {

/// Its arguments are the last byte to compare, what the key must hold, what it is to hold, and for
/// how many milliseconds. An empty string stands for no value.
inline constexpr std::string_view kRedisSwap =
    "if redis.call('GETRANGE', KEYS[1], 0, ARGV[1]) ~= ARGV[2] then return 0 end "
    "if ARGV[3] == '' then redis.call('DEL', KEYS[1]) "
    "else redis.call('SET', KEYS[1], ARGV[3], 'PX', ARGV[4]) end "
    "return 1";

std::unique_ptr<Store> makeRedisStore(const Context& context, const Server& server);

}  // namespace moonquake::store
