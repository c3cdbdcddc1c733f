#include "client/monitor_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/inquiry.h"
#include "client/printing.h"
#include "client/targets.h"
#include "engine/formats/conditions_files.h"
#include "engine/monitor/beam_fit.h"
#include "engine/monitor/module_states.h"
#include "engine/phase1/cms_errors.h"
#include "proto/messages.h"

namespace pixeltrack::client {
namespace {

/// The replies that are about the same lumisections.
template <class Reply>
struct FarmView {
  std::vector<Reply> replies;
  std::vector<std::string> servers;
  v1::Window window;
  int exit_status = 0;
};

std::string describe_window(const v1::Window& window) {
  if (window.first_lumisection() == window.last_lumisection())
    return fmt::format("run {}, lumisection {}", window.run(), window.last_lumisection());
  return fmt::format("run {}, lumisections {} to {}", window.run(), window.first_lumisection(),
                     window.last_lumisection());
}

/// Goes by the server that had an event last. A server that has been idle since another run or since earlier
/// lumisections would bring in a detector and a beam that are no more. Throws `Error` if no server has had an event.
template <class Reply>
FarmView<Reply> view_of_farm(std::vector<Answer<Reply>> answers) {
  std::vector<Problem> problems;
  for (const Answer<Reply>& answer : answers) {
    if (!answer.reply) problems.push_back({answer.server, answer.error});
  }
  if (problems.size() == answers.size()) throw Error(no_answer(problems));
  for (const Problem& problem : problems) complain(no_answer({problem}));
  std::erase_if(answers,
                [](const Answer<Reply>& answer) { return !answer.reply || answer.reply->window().events() == 0; });
  if (answers.empty()) throw Error("no server has reconstructed an event yet.");

  const Reply& newest = *std::ranges::min_element(answers, {}, [](const Answer<Reply>& answer) {
                           return answer.reply->window().seconds_since_last_event();
                         })->reply;
  FarmView<Reply> view = {{}, {}, newest.window(), problems.empty() ? 0 : 3};
  view.window.set_events(0);
  for (const Answer<Reply>& answer : answers) {
    const v1::Window& own = answer.reply->window();
    if (answer.reply->detector() != newest.detector() || own.run() != newest.window().run() ||
        own.last_lumisection() + kRecentLumisections <= newest.window().last_lumisection()) {
      complain(fmt::format("{} is left out, as its last events are of {}, {}.", answer.server, answer.reply->detector(),
                           describe_window(own)));
      continue;
    }
    view.replies.push_back(*answer.reply);
    view.servers.push_back(answer.server);
    view.window.set_first_lumisection(std::min(view.window.first_lumisection(), own.first_lumisection()));
    view.window.set_last_lumisection(std::max(view.window.last_lumisection(), own.last_lumisection()));
    view.window.set_events(view.window.events() + own.events());
  }
  return view;
}

template <class Reply>
void print_heading(const FarmView<Reply>& view) {
  fmt::print("{}, {}: {} events on {} server{}, the last {:.0f} s ago\n", view.replies.front().detector(),
             describe_window(view.window), view.window.events(), view.servers.size(),
             view.servers.size() == 1 ? "" : "s", view.window.seconds_since_last_event());
}

template <class Reply>
Json heading_as_json(const FarmView<Reply>& view) {
  return {{"detector", view.replies.front().detector()},
          {"servers", view.servers},
          {"run", view.window.run()},
          {"first_lumisection", view.window.first_lumisection()},
          {"last_lumisection", view.window.last_lumisection()},
          {"events", view.window.events()},
          {"seconds_since_last_event", view.window.seconds_since_last_event()}};
}

struct DetectorSums {
  struct OfFed {
    std::uint64_t words = 0;
    std::uint64_t silent_events = 0;
  };

  std::vector<std::uint64_t> layer_hits;
  std::map<std::uint32_t, OfFed> feds;
  std::map<std::array<std::uint32_t, 3>, std::uint64_t> errors;  ///< by FED, link and type
  std::uint64_t module_events = 0;
  std::vector<v1::ModuleSums> places;  ///< as the first server describes the modules
  std::vector<ModuleCount> modules;
  std::vector<ModuleVerdict> verdicts;
};

DetectorSums add_up(std::span<const v1::GetDetectorReply> replies) {
  DetectorSums sums;
  for (const v1::GetDetectorReply& reply : replies) {
    sums.layer_hits.resize(std::max<std::size_t>(sums.layer_hits.size(), reply.layer_hits_size()));
    for (int layer = 0; layer < reply.layer_hits_size(); ++layer) sums.layer_hits[layer] += reply.layer_hits(layer);
    for (const v1::FedSums& fed : reply.feds()) {
      sums.feds[fed.fed()].words += fed.words();
      sums.feds[fed.fed()].silent_events += fed.silent_events();
    }
    for (const v1::ErrorSum& error : reply.errors())
      sums.errors[{error.fed(), error.link(), error.cms_type()}] += error.count();
    sums.module_events += reply.module_events();
    for (int number = 0; number < reply.modules_size(); ++number) {
      const v1::ModuleSums& module = reply.modules(number);
      if (std::cmp_equal(number, sums.modules.size())) {
        sums.places.push_back(module);
        sums.modules.push_back({.ring = module.ring()});
      }
      sums.modules[number].hits += module.hits();
      // A module that only some servers mask would look dead in the sum.
      sums.modules[number].is_masked |= module.state() == v1::MODULE_STATE_MASKED;
    }
  }
  sums.verdicts = judge_modules(sums.modules);
  return sums;
}

std::vector<std::size_t> modules_that_are(ModuleState state, const DetectorSums& sums) {
  std::vector<std::size_t> modules;
  for (std::size_t module = 0; module < sums.verdicts.size(); ++module) {
    if (sums.verdicts[module].state == state) modules.push_back(module);
  }
  return modules;
}

std::string_view meaning_of(std::uint32_t cms_type) {
  const auto* const found = std::ranges::find(cms_error::kMeanings, cms_type, &cms_error::Meaning::type);
  return found != cms_error::kMeanings.end() ? found->text : "unknown";
}

void print_list(std::string_view title, const std::vector<std::string>& lines) {
  constexpr std::size_t kMostLines = 20;
  fmt::print("{}: {}\n", title, lines.empty() ? "none" : std::to_string(lines.size()));
  for (std::size_t i = 0; i < std::min(lines.size(), kMostLines); ++i) fmt::print("  {}\n", lines[i]);
  if (lines.size() > kMostLines) fmt::print("  and {} more, which --json lists\n", lines.size() - kMostLines);
}

/// The dead modules of a FED that is silent in most events are only counted, so that they hide no others.
void print_feds_and_modules(const DetectorSums& sums, std::uint64_t events) {
  std::map<std::uint32_t, int> dead_with_fed;
  std::map<ModuleState, std::vector<std::string>> of_state;
  for (std::size_t module = 0; module < sums.places.size(); ++module) {
    const v1::ModuleSums& place = sums.places[module];
    const ModuleVerdict& verdict = sums.verdicts[module];
    const auto fed = sums.feds.find(place.fed());
    if (verdict.state == ModuleState::kDead && fed != sums.feds.end() && 2 * fed->second.silent_events > events) {
      ++dead_with_fed[place.fed()];
      continue;
    }
    of_state[verdict.state].push_back(
        fmt::format("module {} (id {}, layer {}, FED {}): {} hits, against {} in its ring", module, place.detector_id(),
                    place.layer(), place.fed(), sums.modules[module].hits, verdict.expected_hits));
  }
  std::vector<std::string> silent;
  for (const auto& [fed, of_fed] : sums.feds) {
    if (of_fed.silent_events == 0) continue;
    silent.push_back(fmt::format("FED {}: nothing in {} of {} events", fed, of_fed.silent_events, events));
    if (dead_with_fed.contains(fed)) silent.back() += fmt::format(", which leaves {} modules dead", dead_with_fed[fed]);
  }
  print_list("Silent FEDs", silent);
  print_list(dead_with_fed.empty() ? "Dead modules" : "Other dead modules", of_state[ModuleState::kDead]);
  print_list("Noisy modules", of_state[ModuleState::kNoisy]);
  if (const std::size_t unjudged = of_state[ModuleState::kUnjudged].size(); unjudged > 0)
    fmt::print("Modules with too few hits to tell whether they are dead: {}\n", unjudged);
  const std::vector<std::size_t> masked = modules_that_are(ModuleState::kMasked, sums);
  fmt::print("Masked modules: {}\n", masked.empty() ? "none" : fmt::format("[{}]", fmt::join(masked, ", ")));
}

void print_errors(const DetectorSums& sums) {
  std::vector<std::pair<std::array<std::uint32_t, 3>, std::uint64_t>> errors(sums.errors.begin(), sums.errors.end());
  std::ranges::stable_sort(errors, std::greater(), [](const auto& error) { return error.second; });
  std::vector<std::string> disabled;
  std::vector<std::string> others;
  for (const auto& [of, count] : errors) {
    const auto [fed, link, type] = of;
    if (type == cms_error::kDisabledLink) {
      disabled.push_back(fmt::format("FED {} link {}: {}", fed, link, count));
    } else {
      others.push_back(fmt::format("FED {}{}, type {} ({}): {}", fed, link > 0 ? fmt::format(" link {}", link) : "",
                                   type, meaning_of(type), count));
    }
  }
  print_list("Disabled links", disabled);
  print_list("Errors by link and type", others);
}

void add_to_json(const DetectorSums& sums, Json& json) {
  Json& silent = json["silent_feds"] = Json::array();
  for (const auto& [fed, of_fed] : sums.feds) {
    if (of_fed.silent_events > 0) silent.push_back(fed);
  }
  for (const ModuleState state : {ModuleState::kDead, ModuleState::kNoisy, ModuleState::kMasked})
    json[std::string(name(state)) + "_modules"] = modules_that_are(state, sums);
  json["layer_hits"] = sums.layer_hits;
  Json& feds = json["feds"] = Json::array();
  for (const auto& [fed, of_fed] : sums.feds)
    feds.push_back({{"fed", fed}, {"words", of_fed.words}, {"silent_events", of_fed.silent_events}});
  Json& errors = json["errors"] = Json::array();
  for (const auto& [of, count] : sums.errors)
    errors.push_back({{"fed", of[0]}, {"link", of[1]}, {"cms_type", of[2]}, {"count", count}});
  json["module_events"] = sums.module_events;
  Json& modules = json["modules"] = Json::array();
  for (std::size_t module = 0; module < sums.places.size(); ++module) {
    const v1::ModuleSums& place = sums.places[module];
    modules.push_back({{"module", module},
                       {"detector_id", place.detector_id()},
                       {"layer", place.layer()},
                       {"ring", place.ring()},
                       {"fed", place.fed()},
                       {"hits", sums.modules[module].hits},
                       {"expected_hits", sums.verdicts[module].expected_hits},
                       {"state", name(sums.verdicts[module].state)}});
  }
}

struct BeamQuantity {
  const char* name;
  float BeamSpot::*member;
  const char* unit;
};
constexpr std::array<BeamQuantity, 8> kBeamQuantities = {{{"x", &BeamSpot::x, "cm"},
                                                          {"y", &BeamSpot::y, "cm"},
                                                          {"z", &BeamSpot::z, "cm"},
                                                          {"sigma_x", &BeamSpot::sigma_x, "cm"},
                                                          {"sigma_y", &BeamSpot::sigma_y, "cm"},
                                                          {"sigma_z", &BeamSpot::sigma_z, "cm"},
                                                          {"dx_dz", &BeamSpot::dx_dz, ""},
                                                          {"dy_dz", &BeamSpot::dy_dz, ""}}};

bool is_fitted(const BeamQuantity& quantity, const BeamFit& fit) {
  return fit.has_widths() || (quantity.member != &BeamSpot::sigma_x && quantity.member != &BeamSpot::sigma_y);
}

void print_beam_fit(const BeamFit& fit, const BeamSpot& assumed) {
  fmt::print("Fitted to {} tracks and {} vertices:\n{:12}{:>11}{:>11}{:>11}{:>11}\n", fit.tracks, fit.vertices, "",
             "fitted", "error", "assumed", "offset");
  for (const BeamQuantity& quantity : kBeamQuantities) {
    const float value = fit.spot.*quantity.member;
    fmt::print("  {:8}{:2}", quantity.name, quantity.unit);
    if (is_fitted(quantity, fit)) {
      fmt::print("{:11.6f}{:11.6f}{:11.6f}{:+11.6f}\n", value, fit.errors.*quantity.member, assumed.*quantity.member,
                 value - assumed.*quantity.member);
    } else {
      fmt::print("   too few events\n");
    }
  }
}

void add_to_json(const BeamFit& fit, const BeamSpot& assumed, Json& json) {
  json["tracks"] = fit.tracks;
  json["vertices"] = fit.vertices;
  for (const BeamQuantity& quantity : kBeamQuantities) {
    const auto if_fitted = [&](float number) { return is_fitted(quantity, fit) ? Json(number) : Json(); };
    json["fitted"][quantity.name] = if_fitted(fit.spot.*quantity.member);
    json["errors"][quantity.name] = if_fitted(fit.errors.*quantity.member);
    json["assumed"][quantity.name] = assumed.*quantity.member;
    json["offset"][quantity.name] = if_fitted(fit.spot.*quantity.member - assumed.*quantity.member);
  }
}

}  // namespace

int run_detector(const Client::Options& servers, bool json) {
  const FarmView view = view_of_farm(ask_for_detector(servers));
  const DetectorSums sums = add_up(view.replies);
  if (json) {
    Json all = heading_as_json(view);
    add_to_json(sums, all);
    print_json(all);
    return view.exit_status;
  }
  print_heading(view);
  std::vector<double> per_event;
  per_event.reserve(sums.layer_hits.size());
  for (const std::uint64_t hits : sums.layer_hits) per_event.push_back(1. * hits / view.window.events());
  fmt::print("Hits per event, by layer: {:.1f}\n", fmt::join(per_event, ", "));
  if (sums.feds.empty()) return view.exit_status;
  print_feds_and_modules(sums, view.window.events());
  print_errors(sums);
  return view.exit_status;
}

int run_beam_spot(const Client::Options& servers, const std::filesystem::path& output, bool json) {
  const FarmView view = view_of_farm(ask_for_beam_spot(servers));
  const BeamSpot assumed = decode(view.replies.front().assumed());
  std::vector<BeamFit> fits;
  for (std::size_t i = 0; i < view.replies.size(); ++i) {
    const v1::GetBeamSpotReply& reply = view.replies[i];
    if (reply.has_fitted())
      fits.push_back({decode(reply.fitted()), decode(reply.errors()), reply.tracks(), reply.vertices()});
    if (decode(reply.assumed()) == assumed) continue;
    complain(fmt::format("{} assumes another beam spot than {}, from which the offsets are measured.", view.servers[i],
                         view.servers.front()));
  }
  if (fits.empty()) {
    throw Error(
        fmt::format("no server can fit the beam spot in {}. That takes over {} tracks of four hits and 1 GeV, "
                    "and a beam spot in use that is within about 1 cm of the beam.",
                    describe_window(view.window), kTooFewBeamTracks));
  }
  const BeamFit fit = combine(fits);
  if (!output.empty()) write_beam_spot_file(output, fit.spot);
  if (json) {
    Json all = heading_as_json(view);
    add_to_json(fit, assumed, all);
    print_json(all);
  } else {
    print_heading(view);
    print_beam_fit(fit, assumed);
    if (!output.empty()) fmt::print("Wrote {}\n", output.string());
  }
  return view.exit_status;
}

}  // namespace pixeltrack::client
