#include "tests/conformance/expectations.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

void expect_hit_near(const Hit& hit, const Hit& expected) {
  EXPECT_EQ(std::tie(hit.module, hit.charge, hit.size_x, hit.size_y),
            std::tie(expected.module, expected.charge, expected.size_x, expected.size_y));
  for (float Hit::*length : {&Hit::x_local, &Hit::y_local, &Hit::x, &Hit::y, &Hit::z}) {
    EXPECT_NEAR(hit.*length, expected.*length, 1e-5);
  }
  EXPECT_FLOAT_EQ(hit.var_x, expected.var_x);
  EXPECT_FLOAT_EQ(hit.var_y, expected.var_y);
  // The polynomial is good to about one unit, and is then truncated.
  EXPECT_LE(std::abs(static_cast<std::int16_t>(hit.iphi - expected.iphi)), 2);
}

}  // namespace

void expect_hits_from_flood_fill(const Result& result, const ClusterSettings& settings) {
  std::size_t hits = 0;
  for (const reference::Cluster& cluster : reference::find_clusters(result.pixels, settings)) {
    const Hit expected = reference::make_hit(cluster, nominal(), settings);
    const bool kept =
        std::cmp_greater(expected.charge, expected.module < 96 ? settings.layer0_threshold : settings.threshold);
    const int number = kept ? static_cast<int>(hits++) : -1;
    ASSERT_TRUE(std::all_of(cluster.begin(), cluster.end(), [&](const Pixel& pixel) { return pixel.hit == number; }));
    if (kept) expect_hit_near(result.hits.at(number), expected);
  }
  EXPECT_EQ(result.hits.size(), hits);
}

std::size_t expect_ntuplets_of_all_pairs(const Result& result, const ReconstructionSettings& settings,
                                         const Detector& detector) {
  std::vector<std::pair<reference::HitNumbers, bool>> found;
  for (const Track& track : result.tracks) {
    found.emplace_back(reference::hits_of(track, result), !track.fitted && track.quality == Quality::kDuplicate);
  }
  const auto expected = reference::find_ntuplets(result.hits, detector, settings).is_contained;
  EXPECT_EQ(result.status, Status::kOk);
  EXPECT_EQ(result.counts.ntuplets, expected.size());
  EXPECT_TRUE(found == decltype(found)(expected.begin(), expected.end()));
  return expected.size();
}

void expect_fit_near(const Track& track, const reference::Fit& expected) {
  const std::array<double, 5> state = {track.phi, track.tip, track.q_over_pt, track.cot_theta, track.zip};
  for (int i = 0; i < 5; ++i) {
    const double gap = state[i] - expected.state[i];
    const double sigma = std::sqrt(expected.covariance[i][i]);
    EXPECT_LT(std::abs(i == 0 ? std::remainder(gap, 2 * std::numbers::pi) : gap), 0.02 * sigma) << "parameter " << i;
    for (int j = i; j < 5; ++j) {
      EXPECT_NEAR(track.covariance[Track::covariance_index(i, j)], expected.covariance[i][j],
                  0.002 * sigma * std::sqrt(expected.covariance[j][j]))
          << "covariance " << i << j;
    }
  }
  EXPECT_NEAR(track.chi2, expected.chi2, 0.01 + 0.01 * expected.chi2);
}

void expect_fit_of_toy_track(const Track& track, const Result& result, const Conditions& conditions,
                             const ReconstructionSettings& settings) {
  std::vector<Hit> hits;
  for (const std::uint32_t hit : result.hits_of(track)) hits.push_back(result.hits[hit]);
  if (!settings.fit.spread_hits) hits.resize(std::min<std::size_t>(hits.size(), settings.fit.max_hits));
  // Hits that are nearly in one place in x-y fix no circle.
  const auto are_close = [](const Hit& a, const Hit& b) { return std::hypot(a.x - b.x, a.y - b.y) < 0.5; };
  if (std::ranges::adjacent_find(hits, are_close) == hits.end())
    expect_fit_near(track, reference::fit_track(hits, conditions, settings));
}

void expect_vertices_of_reference(const Result& result, const VertexSettings& settings) {
  const auto expected = reference::find_vertices(result.tracks, settings);
  ASSERT_EQ(result.vertices.size(), expected.size());
  std::vector<int> vertex_of(result.tracks.size(), -1);
  for (std::size_t v = 0; v < expected.size(); ++v) {
    const Vertex& vertex = expected[v].vertex;
    EXPECT_EQ(result.vertices[v].ndof, vertex.ndof);
    EXPECT_NEAR(result.vertices[v].z, vertex.z, 2e-5);
    EXPECT_NEAR(result.vertices[v].chi2, vertex.chi2, 0.01 + 0.01 * vertex.chi2);
    EXPECT_NEAR(result.vertices[v].weight, vertex.weight, 0.01 * vertex.weight);
    EXPECT_NEAR(result.vertices[v].pt2, vertex.pt2, 1e-5 * vertex.pt2);
    for (const int track : expected[v].tracks) vertex_of[track] = static_cast<int>(v);
  }
  for (std::size_t i = 0; i < vertex_of.size(); ++i) EXPECT_EQ(result.tracks[i].vertex, vertex_of[i]);
}

}  // namespace pixeltrack::test
