#include "proto/confirmation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack {
namespace {

/// An optional field of a request. client/python/pixeltrack/_messages.py checks the same paths.
struct RequestOption {
  const char* path;
  bool (*is_set)(const v1::ReconstructRequest&);
  bool must_be_confirmed = true;  ///< false if a server that does not know the option still gives the right result
};

constexpr auto kRequestOptions = std::to_array<RequestOption>({
    {"beam_spot", [](const auto& request) { return request.has_beam_spot(); }},
    {"products.hits", [](const auto& request) { return request.products().hits(); }},
    {"products.pixels", [](const auto& request) { return request.products().pixels(); }},
    {"products.rejected_tracks", [](const auto& request) { return request.products().rejected_tracks(); }},
    {"time_budget_us", [](const auto& request) { return request.time_budget_us() > 0; }},
    {"preset", [](const auto& request) { return !request.preset().empty(); }},
    {"hits.from_beam_spot", [](const auto& request) { return request.hits().from_beam_spot(); }},
    {"products.long_tracks", [](const auto& request) { return request.products().long_tracks(); }, false},
    {"regions", [](const auto& request) { return request.regions_size() > 0; }},
    {"products.least_grade", [](const auto& request) { return request.products().least_grade() != 0; }},
    {"products.track_details", [](const auto& request) { return request.products().track_details(); }},
    {"products.track_hits", [](const auto& request) { return request.products().track_hits(); }},
    {"products.vertex_positions", [](const auto& request) { return request.products().vertex_positions(); }},
    {"products.stop_after_hits", [](const auto& request) { return request.products().stop_after_hits(); }},
});
static_assert(kRequestOptions.size() <= Asked().options.size());

/// Release 0.1 confirms nothing, but it takes raw data and applies this many of the first options.
constexpr std::size_t kOptionsOfFirstRelease = 6;

}  // namespace

Asked what_is_asked(const v1::ReconstructRequest& request) {
  Asked asked;
  asked.input = request.has_hits() ? kHitInput : kRawInput;
  for (std::size_t i = 0; i < kRequestOptions.size(); ++i) asked.options[i] = kRequestOptions[i].is_set(request);
  return asked;
}

void confirm(const Asked& asked, v1::ReconstructReply& reply) {
  reply.set_input(asked.input);
  reply.clear_options();
  if (reply.status() != v1::STATUS_OK) return;
  for (std::size_t i = 0; i < kRequestOptions.size(); ++i) {
    if (asked.options[i]) reply.add_options(kRequestOptions[i].path);
  }
}

std::optional<std::string> why_unconfirmed(const Asked& asked, const v1::ReconstructReply& reply) {
  // A server that does not know an input refuses a large request of it as invalid, with a misleading message.
  if (reply.status() != v1::STATUS_OK && reply.status() != v1::STATUS_INVALID) return std::nullopt;
  const auto complaint = [](const char* kind, const char* name) {
    return fmt::format("the server did not confirm the {} `{}`; it is probably of an older release.", kind, name);
  };
  const bool first_release = reply.input().empty();
  if ((first_release ? std::string_view(kRawInput) : reply.input()) != asked.input) {
    return complaint("input", asked.input);
  }
  if (reply.status() != v1::STATUS_OK) return std::nullopt;
  for (std::size_t i = first_release ? kOptionsOfFirstRelease : 0; i < kRequestOptions.size(); ++i) {
    const char* const path = kRequestOptions[i].path;
    if (!asked.options[i] || !kRequestOptions[i].must_be_confirmed) continue;
    if (std::count(reply.options().begin(), reply.options().end(), path) == 0) return complaint("option", path);
  }
  return std::nullopt;
}

void list_options(v1::GetInfoReply& info) {
  for (const RequestOption& option : kRequestOptions) info.add_options(option.path);
}

}  // namespace pixeltrack
