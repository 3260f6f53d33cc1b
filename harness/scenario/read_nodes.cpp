// Reads a scenario's nodes, with their devices, engine settings and libraries.
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "engine/api/config/yaml_settings.h"
#include "engine/util/text/errno_text.h"
#include "engine/util/text/strings.h"
#include "engine/util/text/suggest.h"
#include "faultproxy/soft_rdma/device/nic_identity.h"
#include "faultproxy/soft_rdma/device/rc_protocol.h"
#include "harness/scenario/keys.h"
#include "harness/scenario/limits.h"
#include "harness/scenario/readers.h"
#include "harness/scenario/section_reader.h"

namespace moonquake::harness {

EngineSettingsMap readEngine(const Item& item, EngineSettingsMap settings, ErrorList& errors) {
  for (const auto& [key, value, position] : readSettings(item, errors)) {
    if (key == "rpc_server_hostname" || key == "rpc_server_port") {
      errors.add(position,
                 fmt::format("{} does nothing here: the harness gives each node its address", key));
    } else if (key == "metadata_servers" || key == "local_segment_name" ||
               (key == "metadata_type" && value != "p2p")) {
      errors.add(
          position,
          fmt::format("{} is the harness's to set; for a store, write \"store: true\"", key));
    } else {
      settings[key] = value;
    }
  }
  return settings;
}

namespace {

/// If the file is too short, the rest of the header is zero. The fields up to `e_machine` have the
/// same layout in 32-bit and 64-bit ELF.
std::optional<Elf32_Ehdr> elfHeaderOf(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  Elf32_Ehdr header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

std::string architectureOf(const Elf32_Ehdr& header) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(&header.e_machine);
  const bool big = header.e_ident[EI_DATA] == ELFDATA2MSB;
  const int machine = big ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
  const std::map<int, std::string> names = {
      {EM_386, "x86"},       {EM_X86_64, "x86-64"}, {EM_ARM, "Arm"},   {EM_AARCH64, "AArch64"},
      {EM_PPC64, "PowerPC"}, {EM_RISCV, "RISC-V"},  {EM_S390, "s390"},
  };
  return fmt::format(
      "{} ({}-bit{})",
      names.contains(machine) ? names.at(machine) : fmt::format("machine {}", machine),
      header.e_ident[EI_CLASS] == ELFCLASS32 ? 32 : 64, big ? ", big-endian" : "");
}

// It reads only the file's header, since loading the library would run its code.
std::string whyNotALibrary(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    return error ? "cannot be read: " + error.message() : "is not a file";
  }
  const auto header = elfHeaderOf(path);
  if (!header) return "cannot be read: " + errorText(errno);
  if (std::memcmp(header->e_ident, "!<arch>", 7) == 0) {
    return "is a static library; build a shared one";
  }
  if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return "is not a shared library";
  const auto own = elfHeaderOf("/proc/self/exe");
  if (own && architectureOf(*own) != architectureOf(*header)) {
    return fmt::format("is for the wrong architecture: {}, while this program is for {}",
                       architectureOf(*header), architectureOf(*own));
  }
  return header->e_type == ET_DYN ? "" : "is not a shared library";
}

/// The dynamic loader would search its paths for a name that has no slash.
std::string loadablePath(const std::string& path) {
  return path.find('/') == std::string::npos ? "./" + path : path;
}

}  // namespace

std::string readLibrary(const SectionReader& section, const std::string& scenario_file) {
  // An empty value comes from `--set library=$UNSET`, for example. If it were accepted, our own
  // engine would run and be mistaken for the user's.
  if (const Item& item = section.item("library"); item.isNull() && !item.key.empty()) {
    section.reject("library", "the value is missing");
  }
  if (!section.values().has("library")) return "";
  const std::string given = resolvePath(section.item("library"), scenario_file);
  if (const std::string why = whyNotALibrary(given); !why.empty()) {
    section.reject("library", fmt::format("{} {}", given, why));
  }
  return loadablePath(given);
}

namespace {

/// Reads a list that is not empty. `parse` returns nothing for an invalid entry, whose error ends
/// with `advice`.
template <typename Value, typename Parse>
std::vector<Value> readDeviceList(const SectionReader& section, std::string_view key, Parse parse,
                                  std::string_view advice, ErrorList& errors) {
  const Item& list = section.item(key);
  if (section.given(key) && list.asList().empty()) section.reject(key, "the list is empty");
  std::vector<Value> values;
  for (const Item& entry : list.asList()) {
    const auto written = readText(entry, key, errors);
    if (!written) continue;
    if (const std::optional<Value> value = parse(text::trim(*written))) {
      values.push_back(*value);
    } else {
      errors.add(entry.position, fmt::format("{}: {} {}", key, text::quote(*written), advice));
    }
  }
  return values;
}

/// Tools print P_Keys in hexadecimal, so without the prefix "8001" would be ambiguous.
std::optional<std::uint16_t> parsePkey(std::string_view word) {
  if (word == "0") return 0;
  if (!word.starts_with("0x") && !word.starts_with("0X")) return std::nullopt;
  std::uint16_t pkey = 0;
  const char* end = word.data() + word.size();
  const auto parsed = std::from_chars(word.data() + 2, end, pkey, 16);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(pkey) : std::nullopt;
}

DeviceSpec readDevice(const Item& item, ErrorList& errors) {
  const SectionReader section(item, "a device", deviceKeys(), errors);
  const auto mtu = section.number("mtu");
  if (mtu && (*mtu < 256 || *mtu > 4096 || !std::has_single_bit(*mtu))) {
    section.reject("mtu",
                   fmt::format("RDMA has no MTU of {}; use 256, 512, 1024, 2048 or 4096", *mtu));
  }
  DeviceSpec device{mtu, section.number("max_mr_size"), section.number("max_cqe"),
                    *section.number("ports")};
  const auto parse_port = [&device](std::string_view word) -> std::optional<std::size_t> {
    if (word == "1") return 1;
    return word == "2" && device.ports == 2 ? std::optional<std::size_t>(2) : std::nullopt;
  };
  device.cabled = readDeviceList<std::size_t>(
      section, "cabled", parse_port,
      device.ports == 1 ? "is not a port of this device; use 1, or add \"ports: 2\""
                        : "is not a port of this device; use 1 or 2",
      errors);
  device.pkeys = readDeviceList<std::uint16_t>(
      section, "pkeys", parsePkey, "is not a P_Key; write it as 0x8001, or 0 for none", errors);
  if (std::ssize(device.pkeys) > soft::kMaxPkeys) {
    section.reject("pkeys", fmt::format("a table has at most {} entries", soft::kMaxPkeys));
  }
  const auto any_word = [](std::string_view word) { return std::optional<std::string>(word); };
  device.names = readDeviceList<std::string>(section, "names", any_word, "", errors);
  if (device.names.size() > limits::kNics) {
    section.reject("names", fmt::format("a node has at most {} NICs", limits::kNics));
    device.names.clear();
  } else if (const std::string why = soft::whyNotNicNames(device.names); !why.empty()) {
    section.reject("names", why);
  }
  return device;
}

/// Without `nics`, the node has a NIC for each entry.
void readRails(const SectionReader& section, NodeSpec& node, ErrorList& errors) {
  if (!section.given("rails")) return;
  const KeySpec rail{
      .name = "rails", .type = ValueType::kCount, .single = true, .max = limits::kRail};
  for (const Item& entry : section.item("rails").asList()) {
    ParsedValue value = CountRange(0);
    if (const auto text = readText(entry, rail.name, errors)) {
      const Status status = parseValue(rail, *text, value);
      if (!status.ok()) errors.add(entry.position, "rails: " + status.message());
    }
    node.rails.push_back(static_cast<int>(std::get<CountRange>(value).low));
  }
  if (node.rails.empty() && !section.given("nics")) {
    section.reject("rails", "the list is empty; for a node without a NIC, write \"nics: 0\"");
  } else if (node.rails.size() > limits::kNics) {
    section.reject("rails", fmt::format("a node has at most {} NICs", limits::kNics));
  } else if (!section.given("nics")) {
    node.nics = static_cast<int>(node.rails.size());
  } else if (std::ssize(node.rails) != node.nics) {
    section.reject("rails", fmt::format("it lists {}, but nics is {}; give one rail for each NIC",
                                        node.rails.size(), node.nics));
  }
}

/// Without `nics` or `rails`, the node has a NIC for each name.
void matchNicNames(const SectionReader& section, NodeSpec& node) {
  const auto named = static_cast<int>(node.device.names.size());
  if (named == 0 || named == node.nics) return;
  if (section.given("nics") || section.given("rails")) {
    section.reject("device", fmt::format("names lists {}, but the node has {}; give one name for "
                                         "each NIC",
                                         named, node.nics));
  } else {
    node.nics = named;
  }
}

/// A node's own keys come before the scenario's, and a `library` key before a profile's library.
void readEngineChoice(const SectionReader& section, const NodeDefaults& defaults, NodeSpec& node,
                      ErrorList& errors) {
  const auto own = readProfile(section.item("profile"), defaults.scenario_file, errors);
  const Profile profile = own.value_or(defaults.profile.value_or(defaultProfile()));
  if (node.library.empty() && (!own || own->library.empty())) node.library = defaults.library;
  if (node.library.empty() && !profile.library.empty()) {
    node.library = loadablePath(profile.library);
    if (const std::string why = whyNotALibrary(node.library); !why.empty()) {
      errors.add({}, fmt::format("the library of the profile {}, {}, {}", text::quote(profile.name),
                                 node.library, why));
    }
  }
  if (node.library.empty()) {
    if (own) section.reject("profile", kProfileNeedsLibrary);
    return;
  }
  node.profile = profile.name;
  node.library_start = profile.start;
  node.capabilities = profile.capabilities;
  node.capabilities.scorecard_name = node.library;
  if (!profile.name.empty()) node.capabilities.description = profile.name;
}

bool isValidNodeName(std::string_view text) {
  const auto is_allowed = [](unsigned char c) {
    return c >= 0x80 || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
           (c >= 'A' && c <= 'Z') || c == '-' || c == '_' || c == '.';
  };
  return !text.empty() && text.size() <= limits::kNodeNameBytes &&
         std::ranges::all_of(text, is_allowed);
}

}  // namespace

NodeTable::NodeTable(const Item& item, const NodeDefaults& defaults, ErrorList& errors) {
  if (!item.isMap() || item.children.empty()) {
    complete_ = false;
    if (item.asList().empty()) return;
    errors.add(item.position,
               "nodes: write each as name and settings, such as {a: {}, b: {nics: 2}}");
    return;
  }
  for (const Item& entry : item.children) {
    add(entry, defaults, errors);
    if (nodes_.size() > limits::kNodes) {
      errors.add(entry.key_position,
                 fmt::format("more than the limit of {} nodes", limits::kNodes));
      complete_ = false;
      return;
    }
  }
}

void NodeTable::add(const Item& entry, const NodeDefaults& defaults, ErrorList& errors) {
  if (entry.key == kAnyNode || !isValidNodeName(entry.key)) {
    errors.add(entry.key_position,
               fmt::format("{} cannot name a node; use up to {} letters, digits, \"-\", \"_\" and "
                           "\".\", and not \"any\"",
                           text::quote(entry.key), limits::kNodeNameBytes));
  }
  const SectionReader section(entry, "a node", nodeKeys(), errors);
  NodeSpec node{.name = entry.key.substr(0, limits::kNodeNameBytes),
                .nics = static_cast<int>(*section.number("nics")),
                .start = section.duration("start")->low,
                .threads = static_cast<int>(*section.number("threads")),
                .extra_callers = static_cast<int>(*section.number("extra_callers")),
                .changes_address = section.values().flag("moves"),
                .device = readDevice(section.item("device"), errors),
                .engine = readEngine(section.item("engine"), defaults.engine, errors),
                .library = readLibrary(section, defaults.scenario_file),
                .register_after = section.duration("register_after")->low};
  readRails(section, node, errors);
  matchNicNames(section, node);
  readEngineChoice(section, defaults, node, errors);
  const std::string group = node.name;

  const auto count = section.number("count");
  if (section.given("count") && !count) complete_ = false;
  std::vector<NodeIndex> members(count.value_or(1));
  std::iota(members.begin(), members.end(), nodes_.size());
  for (const NodeIndex index : members) {
    if (count) {
      node.name = fmt::format("{}-{}", group, index - members.front());
      define(node.name, {index}, entry, errors);
    }
    nodes_.push_back(node);
  }
  define(entry.key, std::move(members), entry, errors);
}

void NodeTable::define(const std::string& name, std::vector<NodeIndex> members, const Item& entry,
                       ErrorList& errors) {
  if (names_.emplace(name, std::move(members)).second) return;
  errors.add(entry.key_position,
             fmt::format("{} names both a member of a group and another node", text::quote(name)));
}

std::vector<NodeIndex> NodeTable::resolve(const Item& item, std::string_view key,
                                          ErrorList& errors) const {
  std::vector<bool> named(nodes_.size());
  for (const Item& entry : item.asList()) {
    const auto name = readText(entry, key, errors);
    if (!name) return {};
    if (const auto found = names_.find(*name); found != names_.end()) {
      for (const NodeIndex index : found->second) named[index] = true;
      continue;
    }
    if (*name == kAnyNode) {
      errors.add(entry.position,
                 fmt::format("{}: \"any\" stands only alone, as a fault's node", key));
    } else if (complete_) {
      std::vector<std::string_view> valid;
      valid.reserve(names_.size());
      for (const auto& [known, members] : names_) valid.push_back(known);
      errors.add(entry.position, text::unknownWord("node", *name, valid));
    }
    return {};
  }
  std::vector<NodeIndex> indexes;
  for (NodeIndex index = 0; index < named.size(); ++index) {
    if (named[index]) indexes.push_back(index);
  }
  return indexes;
}

}  // namespace moonquake::harness
