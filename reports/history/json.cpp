#include "reports/history/json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "reports/history/summary.h"

namespace moonquake::reports {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kAssessmentVersion = 1;
constexpr std::array<std::string_view, 3> kNatures = {"program", "build", "infrastructure"};

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Calls `visit` with the name and the member of each field that is both stored and printed.
void forEachField(auto& failure, auto visit) {
  visit("signature", failure.signature);
  visit("kind", failure.kind);
  visit("title", failure.title);
  visit("tests", failure.tests);
  visit("frames", failure.frames);
  visit("location", failure.location);
  visit("files", failure.files);
  visit("excerpt", failure.excerpt);
  visit("reproduce", failure.reproduce);
  visit("count", failure.count);
}

Json jsonOf(const Failure& failure) {
  Json json;
  forEachField(failure, [&json](const char* name, const auto& value) { json[name] = value; });
  return json;
}

Json orNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json jsonOf(const Standing& standing) {
  Json json = jsonOf(standing.failure);
  json["class"] = toString(standing.failure_class);
  json["status"] = toString(standing.status);
  json["current"] = standing.current;
  json["first_seen"] = orNull(standing.first_seen.id);
  json["last_seen"] = orNull(standing.last_seen.id);
  json["fixed_in"] = orNull(standing.fixed.id);
  json["last_good_commit"] = orNull(standing.last_good.commit);
  json["first_bad_commit"] = orNull(standing.first_bad.commit);
  json["legs"] = standing.legs;
  json["runs_seen"] = standing.runs_seen;
  json["runs_checked"] = standing.runs_checked;
  Json& known = json["known"];
  if (standing.known) {
    known["link"] = standing.known->link;
    known["expires"] = standing.known->expires;
    known["expired"] = standing.known->expired;
  }
  return json;
}

Json jsonOf(const LegStanding& leg) {
  Json json;
  json["name"] = leg.name;
  json["outcome"] = toString(leg.outcome);
  json["signatures"] = leg.signatures;
  return json;
}

}  // namespace

std::string encodeFailure(const Failure& failure) {
  Json json = jsonOf(failure);
  json["nature"] = kNatures.at(static_cast<std::size_t>(failure.nature));
  return dump(json, -1);
}

std::optional<Failure> decodeFailure(const std::string& json) {
  try {
    const Json fields = Json::parse(json);
    const auto* nature = std::ranges::find(kNatures, fields.at("nature").get<std::string>());
    if (nature == kNatures.end()) return std::nullopt;
    Failure failure{.nature = static_cast<Nature>(nature - kNatures.begin())};
    forEachField(failure,
                 [&fields](const char* name, auto& value) { fields.at(name).get_to(value); });
    return failure;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

std::string toJson(const Assessment& assessment, bool issues) {
  Json json;
  json["version"] = kAssessmentVersion;
  json["run"] = orNull(assessment.run.id);
  json["commit"] = orNull(assessment.run.commit);
  json["legs"] = Json::array();
  for (const LegStanding& leg : assessment.legs) json["legs"].push_back(jsonOf(leg));
  json["failures"] = Json::array();
  for (const Standing& standing : assessment.failures) {
    json["failures"].push_back(jsonOf(standing));
    if (issues) json["failures"].back()["markdown"] = markdownIssue(standing);
  }
  // GitHub's runner takes "##[" for a command wherever it stands in a line.
  std::string text;
  for (const char c : dump(json, 2)) {
    if (c == '[' && text.ends_with("##")) {
      text += "\\u005b";
    } else {
      text += c;
    }
  }
  return text + "\n";
}

}  // namespace moonquake::reports
