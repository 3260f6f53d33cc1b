#include "harness/scenario/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "engine/util/yaml/file.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"
#include "harness/scenario/shipped_library.h"

namespace moonquake::harness {
namespace {

constexpr yaml::FileFormat kProfileFormat{
    .expected = R"(a profile has at least the key "offers" or "base")"};
constexpr int kMaxBaseDepth = 8;
constexpr std::string_view kCycleError = "base: the profile is based on itself";
constexpr Duration kMaxEngineLimit = std::chrono::hours(1);

struct Offer {
  std::string_view word;
  Capability capability;
};

/// The words of `offers`.
constexpr auto kOffers = std::to_array<Offer>({
    {"rdma", &EngineCapabilities::has_rdma},
    {"tcp", &EngineCapabilities::has_tcp},
    {"mixed_transports", &EngineCapabilities::mixes_transports},
    {"failover", &EngineCapabilities::has_failover},
    {"retries", &EngineCapabilities::retries_tasks},
    {"notifications", &EngineCapabilities::has_notifications},
    {"unregister_in_flight", &EngineCapabilities::ends_tasks_on_unregister},
    {"no_refusals", &EngineCapabilities::accepts_every_correct_call},
    {"pinned_registrations", &EngineCapabilities::tasks_pin_registrations},
    {"settings", &EngineCapabilities::takes_settings},
    {"resource_bounds", &EngineCapabilities::has_resource_bounds},
});

using Placeholders = std::array<std::pair<std::string_view, std::string>, 4>;

Placeholders placeholdersOf(const PlaceholderValues& values) {
  return {{{"${ADDRESS}", values.address},
           {"${PORT}", std::to_string(values.port)},
           {"${RDMA}", values.rdma ? "true" : "false"},
           {"${TCP}", values.tcp ? "true" : "false"}}};
}

std::string whyNotAVariable(const Item& entry) {
  const auto is_allowed = [](unsigned char c) { return c > ' ' && c < 0x7f && c != '='; };
  if (entry.key.empty() || !std::ranges::all_of(entry.key, is_allowed)) {
    return "is not the name of a variable; write NAME: value";
  }
  if (!entry.isText() && !entry.isNull()) return "takes text; put the value in single quotes";
  if (entry.text.find('\0') != std::string::npos) return "holds a NUL character";
  const std::string rest = expandPlaceholders(entry.text, {});
  const std::size_t unknown = rest.find("${");
  if (unknown == std::string::npos) return "";
  const std::size_t end = std::min(rest.find('}', unknown), rest.size());
  return fmt::format("holds {}; only ${{ADDRESS}}, ${{PORT}}, ${{RDMA}} and ${{TCP}} are expanded",
                     text::quote(rest.substr(unknown, end - unknown + 1)));
}

void readEnvironment(const SectionReader& section, LibraryStart& start, ErrorList& errors) {
  const Item& item = section.item("environment");
  if (!item.isMap() && !item.isNull()) {
    return section.reject("environment", "write it as names and values, such as {MC_MTU: 1024}");
  }
  for (const Item& entry : item.children) {
    if (const std::string why = whyNotAVariable(entry); !why.empty()) {
      errors.add(entry.key_position,
                 fmt::format("environment: {} {}", text::quote(entry.key), why));
    }
    std::erase_if(start.environment, [&](const auto& each) { return each.name == entry.key; });
    start.environment.push_back({entry.key, entry.text, entry.isNull()});
  }
}

void readOffers(const SectionReader& section, EngineCapabilities& engine) {
  for (const Offer& offer : kOffers) engine.*offer.capability = false;
  const std::vector<std::size_t> indexes = section.wordIndexes("offers");
  for (const std::size_t index : indexes) engine.*kOffers[index].capability = true;
  if (indexes.size() < section.item("offers").asList().size()) return;
  if (!engine.has_rdma && !engine.has_tcp) {
    section.reject("offers", "list at least rdma or tcp, or name a profile as \"base\"");
  } else if ((engine.has_failover || engine.mixes_transports) &&
             !(engine.has_rdma && engine.has_tcp)) {
    section.reject("offers", "failover and mixed_transports need both rdma and tcp");
  }
}

void readNotPromised(const SectionReader& section, EngineCapabilities& engine, ErrorList& errors) {
  const Item& item = section.item("not_promised");
  if (!item.isMap() && !item.asList().empty()) {
    return section.reject(
        "not_promised", "give each promise a reason, as in {termination: tasks have no deadline}");
  }
  const std::vector<std::string_view> names = promiseNames();
  for (const Item& entry : item.children) {
    const auto name = std::ranges::find(names, entry.key);
    const auto promise = static_cast<Promise>(name - names.begin());
    if (name == names.end()) {
      errors.add(entry.key_position, text::unknownWord("promise", entry.key, names));
    } else if (entry.isNull() && engine.not_promised.erase(promise) > 0) {
      continue;
    } else if (const auto reason = readText(entry, entry.key, errors)) {
      if (reason->empty()) errors.add(entry.position, entry.key + ": give the reason");
      engine.not_promised[promise] = *reason;
    }
  }
}

void readLimits(const Item& item, EngineLimits& limits, ErrorList& errors) {
  const SectionReader section(item, "limits", profileLimitKeys(), errors);
  const auto read = [&section](std::string_view key, std::optional<Duration>& limit) {
    const auto given = section.duration(key);
    if (given && given->low > kMaxEngineLimit) section.reject(key, "the most is 1h");
    if (given) limit = given->low;
  };
  read("start_up", limits.start_up);
  read("deadline", limits.deadline);
  read("recovery", limits.recovery);
  read("call", limits.call);
  read("shutdown", limits.shutdown);
}

/// Reads the profiles that one file holds or names.
class ProfileReader {
 public:
  /// `file` is empty for a shipped profile. `depth` counts the profiles that are based on this one.
  ProfileReader(std::string file, int depth, ErrorList& errors)
      : file_(std::move(file)), depth_(depth), errors_(errors) {}

  static ProfileOrErrors load(const std::string& name, const std::string& path, int depth);

  std::optional<Profile> readReference(const Item& item) const;
  Profile readKeys(const Item& item) const;

 private:
  std::string file_;
  int depth_;
  ErrorList& errors_;
};

ProfileOrErrors ProfileReader::load(const std::string& name, const std::string& path, int depth) {
  const auto shipped = std::ranges::find(shippedProfiles(), name, &ShippedProfile::name);
  const bool is_shipped = shipped != shippedProfiles().end();
  std::error_code ignored;
  if (!is_shipped && name.find_first_of("/.") == std::string::npos &&
      !std::filesystem::is_regular_file(path, ignored)) {
    std::vector<std::string_view> names;
    for (const ShippedProfile& each : shippedProfiles()) names.push_back(each.name);
    return {.errors = {text::unknownWord("profile", name, names)}};
  }
  ProfileOrErrors loaded;
  const auto read = [&](Item& root, ErrorList& errors) {
    dropAnchorKeys(root);
    loaded.profile = ProfileReader(is_shipped ? "" : path, depth, errors).readKeys(root);
    if (root.find("name") == nullptr || loaded.profile->name.empty())
      loaded.profile->name = std::filesystem::path(name).stem();
  };
  loaded.errors = is_shipped ? yaml::readFileBytes(shipped->text, name, kProfileFormat, read)
                             : yaml::readFile(path, kProfileFormat, read);
  if (!loaded.errors.empty()) loaded.profile.reset();
  return loaded;
}

std::optional<Profile> ProfileReader::readReference(const Item& item) const {
  const auto name = readText(item, item.key, errors_);
  if (!name) return std::nullopt;
  if (depth_ == kMaxBaseDepth) {
    errors_.add(item.position, fmt::format("{}, or on over {} others", kCycleError, kMaxBaseDepth));
    return std::nullopt;
  }
  ProfileOrErrors loaded = load(std::string(*name), resolvePath(item, file_), depth_ + 1);
  for (std::string& error : loaded.errors) {
    // A cycle of bases would repeat its places, so only the first two are given.
    const std::size_t cycle = error.find(kCycleError);
    if (depth_ > 0 && cycle != std::string::npos) error.erase(0, cycle);
    errors_.add(item.position, std::move(error));
  }
  return std::move(loaded.profile);
}

Profile ProfileReader::readKeys(const Item& item) const {
  const SectionReader section(item, "a profile", profileKeys(), errors_);
  const ParsedValues& values = section.values();
  Profile profile;
  if (values.has("base")) profile = readReference(section.item("base")).value_or(Profile());
  if (*section.number("version") > kProfileFormat.version) {
    section.reject("version", fmt::format("this release reads version {}", kProfileFormat.version));
  }
  if (values.has("name")) {
    profile.name = values.word("name");
    checkName(section, profile.name);
  }
  if (values.has("library")) {
    profile.library = file_.empty() ? shippedLibraryPath(values.word("library"))
                                    : resolvePath(section.item("library"), file_);
  }
  readEnvironment(section, profile.start, errors_);
  if (section.given("store")) {
    const std::string& word = values.word("store");
    profile.start.store = word == "http"    ? StoreProtocol::kHttp
                          : word == "redis" ? StoreProtocol::kRedis
                                            : StoreProtocol::kNone;
    profile.capabilities.uses_metadata_store = profile.start.store != StoreProtocol::kNone;
  }
  if (section.given("open_segment")) profile.start.open_segment = values.word("open_segment");
  if (section.given("offers") || !values.has("base")) readOffers(section, profile.capabilities);
  readNotPromised(section, profile.capabilities, errors_);
  readLimits(section.item("limits"), profile.capabilities.limits, errors_);
  return profile;
}

}  // namespace

Profile defaultProfile() {
  return {.capabilities = {.has_rdma = true,
                           .has_tcp = true,
                           .mixes_transports = true,
                           .has_failover = true,
                           .retries_tasks = true,
                           .has_notifications = true}};
}

std::string expandPlaceholders(std::string_view text, const PlaceholderValues& values) {
  std::string expanded(text);
  for (const auto& [name, value] : placeholdersOf(values)) {
    for (std::size_t at = 0; (at = expanded.find(name, at)) != std::string::npos;)
      expanded.replace(at, name.size(), value);
  }
  return expanded;
}

std::span<const KeySpec> profileKeys() {
  using enum ValueType;
  static const std::vector<KeySpec> kKeys = [] {
    std::vector<std::string_view> offers;
    offers.reserve(kOffers.size());
    for (const Offer& offer : kOffers) offers.push_back(offer.word);
    return std::vector<KeySpec>{
        {"offers", kNested, "", "What the engine offers. Nothing else is assumed of it.", offers},
        {.name = "version",
         .type = kCount,
         .default_value = "1",
         .help = "The version of the format.",
         .positive = true,
         .single = true},
        {"name", kText, "", "The profile's name in results. By default it is the file's name."},
        {"description", kText, "", "Which engine the profile describes."},
        {"base", kText, "", "The profile that this one changes: a shipped one's name, or a path."},
        {"library", kText, "", "The shared library, unless the scenario or the command names one."},
        {"environment", kNested, "", "The variables to set before the library is loaded."},
        {"store",
         kWord,
         "none",
         "The protocol by which the library reaches a metadata store that the harness runs.",
         {"none", "http", "redis"}},
        {"open_segment",
         kWord,
         "openSegment",
         "The function that opens a peer's segment.",
         {"openSegment", "openSegmentNoCache"}},
        {"not_promised", kNested, "", "The promises that the engine never made, with the reasons."},
        {"limits", kNested, "", "The engine's own time limits."},
    };
  }();
  return kKeys;
}

std::span<const KeySpec> profileLimitKeys() {
  const auto limit = [](std::string_view name, std::string_view help) {
    return KeySpec{
        .name = name, .type = ValueType::kDuration, .help = help, .positive = true, .single = true};
  };
  static const std::vector<KeySpec> kKeys = {
      limit("start_up", "How long nodes get to open their peers before traffic. By default, 50ms."),
      limit("deadline", "How long a task may stay pending. By default it is transfer_timeout."),
      limit("recovery", "How long a path must work before the engine uses it. By default, 5s."),
      limit("call", "How long a call may block. By default it is the deadline plus 5s."),
      limit("shutdown", "How long destroyTransferEngine may take. By default, as any call."),
  };
  return kKeys;
}

std::vector<std::string_view> promiseNames() {
  std::vector<std::string_view> names;
  for (int i = 0; i <= static_cast<int>(Promise::kExpect); ++i)
    names.push_back(toString(static_cast<Promise>(i)));
  return names;
}

ProfileOrErrors loadProfile(const std::string& name_or_path) {
  return ProfileReader::load(name_or_path, name_or_path, 0);
}

std::optional<Profile> readProfile(const Item& item, const std::string& scenario_file,
                                   ErrorList& errors) {
  if (item.key.empty()) return std::nullopt;
  const ProfileReader reader(scenario_file, 0, errors);
  if (!item.isMap()) return reader.readReference(item);
  const std::size_t errors_before = errors.count();
  Profile profile = reader.readKeys(item);
  if (item.find("name") == nullptr)
    profile.name = profile.name.empty() ? "unnamed" : profile.name + " (changed)";
  return errors.count() == errors_before ? std::optional(std::move(profile)) : std::nullopt;
}

}  // namespace moonquake::harness
