#include "engine/control/store/server_url.h"

#include "engine/testing/expect.h"

namespace moonquake::store {
namespace {

TEST(ServerUrls, AreReadAsPeopleWriteThem) {
  const std::vector<std::tuple<StoreType, std::string, std::string>> cases = {
      {StoreType::kEtcd, "etcd://a:1, b;[::1]:3,", "http://a:1/ http://b:2379/ http://[::1]:3/ "},
      {StoreType::kEtcd, "HTTPS://a,b:2", "https://a:2379/ https://b:2/ "},
      {StoreType::kRedis, " cache\r\n", "http://cache:6379/ "},
      {StoreType::kRedis, "redis://me:a,b%40@c:1/2", "me:a,b@ http://c:1/2 "},
      {StoreType::kHttp, "a:8080/metadata?job=1,2", "http://a:8080/metadata?job=1,2 "},
      {StoreType::kHttp, "https://a/m", "https://a:443/m "},
  };
  for (const auto& [type, text, expected] : cases) {
    std::vector<ServerUrl> servers;
    EXPECT_OK(parseServers({type, text}, servers)) << text;
    std::string seen;
    for (const ServerUrl& s : servers) {
      if (!s.user.empty()) seen += s.user + ":" + s.password + " ";
      seen += s.origin() + s.path + (s.query.empty() ? "" : "?" + s.query) + " ";
    }
    EXPECT_EQ(seen, expected);
  }
}

TEST(ServerUrls, AMistakeIsNamedAndThePasswordIsNot) {
  const std::vector<std::tuple<StoreType, std::string, std::string>> cases = {
      {StoreType::kEtcd, " , ", "it is empty"},
      {StoreType::kEtcd, "redis://:s3cret@a", "does not fit metadata_type"},
      {StoreType::kEtcd, "me:s3cret@a:99999", "port"},
      {StoreType::kRedis, "rediss://:s3cret@a", "TLS is not supported"},
      {StoreType::kRedis, ":s3cret@a/zero", "a path that means nothing"},
      {StoreType::kRedis, "a:1,b:2", "write it as"},
      {StoreType::kEtcd, "me:123,s3cret@a", "percent-encoded"},
      {StoreType::kEtcd, "me:x@s3cret,y@a", "percent-encoded"},
      {StoreType::kRedis, "redis://me:123#s3cret@a", "percent-encoded"},
      {StoreType::kHttp, "http://me:123/s3cret@a/metadata", "percent-encoded"},
      {StoreType::kHttp, "file:///s3cret", "does not fit metadata_type"},
  };
  for (const auto& [type, text, cause] : cases) {
    std::vector<ServerUrl> servers;
    const Status status = parseServers({type, text}, servers);
    EXPECT_TRUE(test::failsWith(status, cause));
    EXPECT_FALSE(test::failsWith(status, "s3cret"));
  }
}

}  // namespace
}  // namespace moonquake::store
