#include "engine/settings/setting_keys.h"

#include <fmt/core.h>

#include <initializer_list>
#include <utility>

namespace pixeltrack {
namespace {

constexpr double kLarge = kNoLimit;
constexpr double kSmall = 1e-6;
constexpr double kMaxSize = 2048;

class KeyList {
 public:
  void add(const std::string& section, std::initializer_list<SettingKey> keys) {
    for (const SettingKey& key : keys) keys_.push_back({section + "." + key.name, key.value, key.min, key.max});
  }
  std::vector<SettingKey> take() { return std::move(keys_); }

 private:
  std::vector<SettingKey> keys_;
};

void add_hit_keys(KeyList& keys, CalibrationSettings& calibration, ClusterSettings& clusters) {
  for (const SettingKey& key : charge_scale_keys(calibration.layer0, calibration.others)) {
    keys.add("reconstruction.calibration", {key});
  }
  keys.add("reconstruction.calibration", {{"min_charge", &calibration.min_charge, 1, UINT16_MAX},
                                          {"max_charge", &calibration.max_charge, 1, UINT16_MAX}});
  keys.add("reconstruction.clusters", {{"layer0_threshold", &clusters.layer0_threshold, 0, INT32_MAX},
                                       {"threshold", &clusters.threshold, 0, INT32_MAX},
                                       {"border_sigma_x", &clusters.border_sigma_x, kSmall, 1},
                                       {"border_sigma_y", &clusters.border_sigma_y, kSmall, 1},
                                       {"layer0_morphing", &clusters.layer0_morphing, 0, UINT8_MAX},
                                       {"layer1_morphing", &clusters.layer1_morphing, 0, UINT8_MAX},
                                       {"layer0_gap_filling", &clusters.layer0_gap_filling, 0, UINT8_MAX},
                                       {"raises_errors", &clusters.raises_errors}});
  for (const auto& [part, sigmas] : {std::pair{"layer0", &clusters.layer0_sigmas},
                                     {"barrel", &clusters.barrel_sigmas},
                                     {"disks", &clusters.disk_sigmas}}) {
    keys.add(fmt::format("reconstruction.clusters.min_sigma.{}", part), {{"x", &sigmas->x, 0, 1},
                                                                         {"y", &sigmas->y, 0, 1},
                                                                         {"single_x", &sigmas->single_x, 0, 1},
                                                                         {"single_y", &sigmas->single_y, 0, 1}});
  }
}

void add_doublet_keys(KeyList& keys, DoubletSettings& doublets) {
  keys.add("reconstruction.doublets",
           {{"max_z0", &doublets.max_z0, 0, kLarge}, {"min_radius", &doublets.min_radius, 0, kLarge}});
  ShapeCuts& shape = doublets.shape;
  keys.add("reconstruction.doublets.shape", {{"layer0_max_difference", &shape.layer0_max_difference, 0, kMaxSize},
                                             {"max_difference", &shape.max_difference, 0, kMaxSize},
                                             {"layer0_min_size", &shape.layer0_min_size, 0, kMaxSize},
                                             {"layer1_min_size", &shape.layer1_min_size, 0, kMaxSize},
                                             {"size_per_slope", &shape.size_per_slope, 0, kMaxSize},
                                             {"max_residual", &shape.max_residual, 0, kLarge},
                                             {"size_offset", &shape.size_offset, 0, kMaxSize},
                                             {"barrel_max_residual", &shape.barrel_max_residual, -1, kLarge}});
}

void add_layer_keys(KeyList& keys, ReconstructionSettings& settings) {
  for (LayerPair& pair : settings.pairs) {
    keys.add(fmt::format("reconstruction.doublets.pairs.{}-{}", pair.inner, pair.outer),
             {{"enabled", &pair.enabled},
              {"max_delta_iphi", &pair.max_delta_iphi, 0, 16384},
              {"min_z", &pair.min_z, -kLarge, kLarge},
              {"max_z", &pair.max_z, -kLarge, kLarge},
              {"max_delta_r", &pair.max_delta_r, 0, kLarge},
              {"starts_triplets", &pair.starts_triplets},
              {"starts_quadruplets", &pair.starts_quadruplets},
              {"jump", &pair.jump},
              {"min_r", &pair.extra.min_r, 0, kLarge},
              {"max_r", &pair.extra.max_r, 0, kLarge},
              {"outer_min_z", &pair.extra.outer_min_z, -kLarge, kLarge},
              {"outer_max_z", &pair.extra.outer_max_z, -kLarge, kLarge},
              {"outer_min_r", &pair.extra.outer_min_r, 0, kLarge},
              {"outer_max_r", &pair.extra.outer_max_r, 0, kLarge},
              {"min_delta_z", &pair.extra.min_delta_z, -kLarge, kLarge},
              {"max_delta_z", &pair.extra.max_delta_z, -kLarge, kLarge},
              {"min_radius", &pair.extra.min_radius, 0, kLarge}});
  }
  for (LayerSettings& layer : settings.layers) {
    keys.add(fmt::format("reconstruction.layers.{}", layer.layer),
             {{"theta", &layer.theta, -1, kLarge},
              {"max_dca", &layer.max_dca, -1, kLarge},
              {"max_size_difference", &layer.max_size_difference, -1, kMaxSize},
              {"min_size", &layer.min_size, -1, kMaxSize},
              {"material", &layer.material, -1, 1},
              {"active_min", &layer.active_min, -kLarge, kLarge},
              {"active_max", &layer.active_max, -kLarge, kLarge}});
  }
}

void add_link_keys(KeyList& keys, LinkSettings& links) {
  keys.add("reconstruction.links", {{"min_pt", &links.min_pt, kSmall, kLarge},
                                    {"barrel_theta", &links.barrel_theta, 0, kLarge},
                                    {"disk_theta", &links.disk_theta, 0, kLarge},
                                    {"max_curvature", &links.max_curvature, 0, kLarge},
                                    {"two_sided_curvature", &links.two_sided_curvature},
                                    {"layer0_max_dca", &links.layer0_max_dca, 0, kLarge},
                                    {"max_dca", &links.max_dca, 0, kLarge},
                                    {"fishbone_cos2", &links.fishbone_cos2, 0, 2},
                                    {"fishbone_within_layer", &links.fishbone_within_layer},
                                    {"fishbone_merges", &links.fishbone_merges},
                                    {"kill_shortcuts", &links.kill_shortcuts}});
}

void add_track_keys(KeyList& keys, FitSettings& fit, SelectionSettings& selection) {
  keys.add("reconstruction.fit", {{"method", &fit.method},
                                  {"max_hits", &fit.max_hits, 4, kMostFitHits},
                                  {"spread_hits", &fit.spread_hits},
                                  {"central_reference", &fit.central_reference},
                                  {"layer_material", &fit.layer_material, 0, 1},
                                  {"inverse_radiation_length", &fit.inverse_radiation_length, 1e-9, 1},
                                  {"scattering_scale", &fit.scattering_scale, 0, kLarge},
                                  {"scattering_momentum", &fit.scattering_momentum, 0, kLarge},
                                  {"scattering_log_factor", &fit.scattering_log_factor, 0, 1},
                                  {"scattering_max_pt", &fit.scattering_max_pt, kSmall, kLarge},
                                  {"true_tangent", &fit.true_tangent}});
  keys.add("reconstruction.selection", {{"chi2_factor", &selection.chi2_factor, 0, kLarge},
                                        {"chi2_scale", &selection.chi2_scale, 0, kLarge},
                                        {"riemann_chi2_scale", &selection.riemann_chi2_scale, 0, kLarge},
                                        {"chi2_c0", &selection.chi2_polynomial[0], -kLarge, kLarge},
                                        {"chi2_c1", &selection.chi2_polynomial[1], -kLarge, kLarge},
                                        {"chi2_c2", &selection.chi2_polynomial[2], -kLarge, kLarge},
                                        {"chi2_c3", &selection.chi2_polynomial[3], -kLarge, kLarge},
                                        {"chi2_max_pt", &selection.chi2_max_pt, 0, kLarge},
                                        {"max_zip", &selection.max_zip, 0, kLarge},
                                        {"triplet_max_tip", &selection.triplets.max_tip, 0, kLarge},
                                        {"triplet_min_pt", &selection.triplets.min_pt, 0, kLarge},
                                        {"max_tip", &selection.longer.max_tip, 0, kLarge},
                                        {"min_pt", &selection.longer.min_pt, 0, kLarge},
                                        {"cleaning", &selection.cleaning}});
  for (int hits = kFewestFitHits; hits <= kMostFitHits; ++hits) {
    LengthCuts& cuts = selection.by_length[hits - kFewestFitHits];
    keys.add(fmt::format("reconstruction.selection.fitted_hits.{}", hits),
             {{"max_chi2", &cuts.max_chi2, 0, kLarge},
              {"max_tip", &cuts.max_tip, 0, kLarge},
              {"max_zip", &cuts.max_zip, 0, kLarge},
              {"min_pt", &cuts.min_pt, 0, kLarge},
              {"max_missing_layers", &cuts.max_missing_layers, 0, kMaxLayers},
              {"max_cost", &cuts.max_cost, 0, kLarge}});
  }
  RankingSettings& ranking = selection.ranking;
  keys.add("reconstruction.selection.ranking", {{"hit_reward", &ranking.hit_reward, 0, 1000},
                                                {"missing_layer_cost", &ranking.missing_layer_cost, 0, 1000},
                                                {"beam_sigma", &ranking.beam_sigma, kSmall, kLarge},
                                                {"size_sigma", &ranking.size_sigma, 0, kMaxSize},
                                                {"max_size_cost", &ranking.max_size_cost, 0, 1000},
                                                {"no_size_cost", &ranking.no_size_cost, 0, 1000}});
  keys.add("reconstruction.selection.pick_up", {{"max_distance", &selection.pick_up.max_distance, 0, kLarge},
                                                {"max_delta_iphi", &selection.pick_up.max_delta_iphi, 0, 16384}});
  GradeSettings& grades = selection.grades;
  keys.add("reconstruction.selection.grades",
           {{"chi2_scale", &grades.chi2_scale, 0, kLarge},
            {"chi2_c0", &grades.chi2_c0, -kLarge, kLarge},
            {"chi2_c1", &grades.chi2_c1, -kLarge, kLarge},
            {"chi2_max_pt", &grades.chi2_max_pt, kSmall, kLarge},
            {"alike_chi2", &grades.alike_chi2, 0, kLarge},
            {"first_exclusive_layer", &grades.first_exclusive_layer, 0, kMaxLayers}});
}

void add_vertex_keys(KeyList& keys, VertexSettings& vertices) {
  keys.add("reconstruction.vertices", {{"method", &vertices.method},
                                       {"min_hits", &vertices.min_hits, 3, 5},
                                       {"min_pt", &vertices.min_pt, 0, kLarge},
                                       {"max_distance", &vertices.max_distance, 0, kLarge},
                                       {"max_distance_chi2", &vertices.max_distance_chi2, 0, kLarge},
                                       {"max_seed_sigma", &vertices.max_seed_sigma, 0, kLarge},
                                       {"min_density", &vertices.min_density, 0, kLarge},
                                       {"first_fit_chi2", &vertices.first_fit_chi2, 0, kLarge},
                                       {"final_fit_chi2", &vertices.final_fit_chi2, 0, kLarge},
                                       {"split_min_ndof", &vertices.split_min_ndof, 1, kLarge},
                                       {"split_chi2_per_ndof", &vertices.split_chi2_per_ndof, 0, kLarge},
                                       {"split_rounds", &vertices.split_rounds, 0, 1000},
                                       {"split_min_separation", &vertices.split_min_separation, 0, kLarge},
                                       {"refits", &vertices.refits},
                                       {"merge_allowance", &vertices.merge_allowance, 0, 100},
                                       {"min_tracks", &vertices.min_tracks, 1, kLarge},
                                       {"rank_min_pt", &vertices.rank_min_pt, 0, kLarge},
                                       {"rank_max_pt", &vertices.rank_max_pt, 0, kLarge},
                                       {"rank_max_chi2", &vertices.rank_max_chi2, 0, kLarge},
                                       {"compatible_chi2", &vertices.compatible_chi2, 0, kLarge}});
}

void add_runtime_keys(KeyList& keys, RuntimeSettings& runtime, CheckSettings& checks) {
  keys.add("runtime", {{"backend", &runtime.backend},
                       {"instruction_set", &runtime.instruction_set},
                       {"devices", &runtime.devices},
                       {"streams", &runtime.streams, 0, kMaxStreams},
                       {"batch_size", &runtime.batch_size, 0, kMaxBatchSize},
                       {"batch_wait_ms", &runtime.batch_wait_ms, 0, 10000},
                       {"team_size", &runtime.team_size, 1, kMaxTeamSize},
                       {"allocator", &runtime.allocator},
                       {"cache_bytes", &runtime.cache_bytes, 0, 1e15}});
  keys.add("checks", {{"threads", &checks.threads},
                      {"seed", &checks.seed, 0, 1e15},
                      {"device_bytes", &checks.device_bytes, 0, 1e15},
                      {"fault_at_launch", &checks.fault_at_launch, 0, 1e15},
                      {"capacity_scale", &checks.capacity_scale, 0, 100}});
}

void add_server_keys(KeyList& keys, ServerSettings& server) {
  keys.add("server", {{"threads", &server.threads, 0, kMaxThreads},
                      {"cpus", &server.cpus},
                      {"numa_node", &server.numa_node, -1, kMaxNumaNode},
                      {"listen", &server.listen},
                      {"metrics", &server.metrics},
                      {"health", &server.health},
                      {"log_format", &server.log_format},
                      {"save_failed", &server.save_failed},
                      {"max_saved_bytes", &server.max_saved_bytes, 0, 1e15},
                      {"insecure", &server.insecure},
                      {"tls_cert", &server.tls_cert},
                      {"tls_key", &server.tls_key},
                      {"tls_client_ca", &server.tls_client_ca},
                      {"token_file", &server.token_file},
                      {"max_request_bytes", &server.max_request_bytes, 1, 1 << 30},
                      {"max_reply_bytes", &server.max_reply_bytes, 1, INT32_MAX},
                      {"max_events_per_stream", &server.max_events_per_stream, 0, kLarge},
                      {"max_queued_events", &server.max_queued_events, 1, kLarge},
                      {"max_queued_bytes", &server.max_queued_bytes, 1 << 20, 1e15},
                      {"max_shared_bytes", &server.max_shared_bytes, 0, 1e12},
                      {"max_streams", &server.max_streams, 1, kLarge},
                      {"max_unary_calls", &server.max_unary_calls, 1, kLarge},
                      {"max_connections", &server.max_connections, 1, kLarge},
                      {"adaptive_windows", &server.adaptive_windows},
                      {"slow_event_seconds", &server.slow_event_seconds, 0, 86400},
                      {"stall_seconds", &server.stall_seconds, 0.1, 86400},
                      {"keepalive_seconds", &server.keepalive_seconds, 0.1, 86400},
                      {"max_connection_seconds", &server.max_connection_seconds, 0, 86400},
                      {"linger_seconds", &server.linger_seconds, 0, 3600},
                      {"drain_seconds", &server.drain_seconds, 0, 3600}});
  KserveSettings& kserve = server.kserve;
  keys.add("server.kserve", {{"list_event_id", &kserve.list_event_id},
                             {"list_beam_spot", &kserve.list_beam_spot},
                             {"list_hits", &kserve.list_hits},
                             {"list_pixels", &kserve.list_pixels},
                             {"list_rejected_tracks", &kserve.list_rejected_tracks},
                             {"list_sonic_models", &kserve.list_sonic_models}});
}

}  // namespace

std::vector<SettingKey> charge_scale_keys(ChargeScale& layer0, ChargeScale& others) {
  return {{"layer0_factor", &layer0.factor, 0, kLarge},
          {"layer0_offset", &layer0.offset, -kLarge, kLarge},
          {"factor", &others.factor, 0, kLarge},
          {"offset", &others.offset, -kLarge, kLarge}};
}

std::vector<SettingKey> setting_keys(Settings& settings) {
  KeyList keys;
  ReconstructionSettings& reconstruction = settings.reconstruction;
  keys.add("reconstruction", {{"detector", &reconstruction.detector},
                              {"quadruplets", &reconstruction.quadruplets},
                              {"ideal_conditions", &reconstruction.ideal_conditions},
                              {"cmssw_unpacking", &reconstruction.cmssw_unpacking},
                              {"masked_modules", &reconstruction.masked_modules, 0, INT32_MAX},
                              {"max_hits", &reconstruction.max_hits, 4, kLongestNtuplet},
                              {"field", &reconstruction.field, kSmall, 1},
                              {"field_z2", &reconstruction.field_z2, -1, 1},
                              {"field_z4", &reconstruction.field_z4, -1, 1}});
  add_hit_keys(keys, reconstruction.calibration, reconstruction.clusters);
  add_doublet_keys(keys, reconstruction.doublets);
  add_layer_keys(keys, reconstruction);
  add_link_keys(keys, reconstruction.links);
  add_track_keys(keys, reconstruction.fit, reconstruction.selection);
  add_vertex_keys(keys, reconstruction.vertices);
  keys.add("reconstruction.classifier",
           {{"weights", &reconstruction.weights_file}, {"min_score", &reconstruction.classifier.min_score, 0, 1}});

  // These maxima keep every index within 31 bits, the count of triples within 63, and a hit's number within
  // `kHitNumberBits`.
  Limits& limits = settings.limits;
  keys.add("limits", {{"words", &limits.words, 0, 1e8},
                      {"hits", &limits.hits, 0, 1e6},
                      {"hit_triples", &limits.hit_triples, 0, 1e18},
                      {"link_steps", &limits.link_steps, 0, 4e12},
                      {"fishbone_pairs", &limits.fishbone_pairs, 0, 1e18},
                      {"pick_up_candidates", &limits.pick_up_candidates, 0, 1e18},
                      {"track_pairs", &limits.track_pairs, 0, 1e18},
                      {"vertex_pairs", &limits.vertex_pairs, 0, 1e18},
                      {"links", &limits.links, 0, 1e8},
                      {"ntuplets", &limits.ntuplets, 0, 1e8}});
  add_runtime_keys(keys, settings.runtime, settings.checks);
  add_server_keys(keys, settings.server);
  return keys.take();
}

}  // namespace pixeltrack
