// The classifier. It takes a track that has passed the cleaning, and gives its score: how likely it is that one
// particle made all its hits.
//
// Its inputs rest on geometry and scattering alone: the fit's chi2, how well the track points to the beam, where its
// hits lie (and so which layers it has passed over), how crowded the detector is there, and for a triplet how well it
// points to a vertex. The vertices are made of longer tracks, which are scored before them, so nothing is circular. The
// charges and shapes of clusters are left out, since a simulation models them too kindly.
#pragma once

#include "engine/model/classifier.h"
#include "engine/physics/azimuth_bins.h"
#include "engine/physics/selection.h"

namespace pixeltrack {

/// A triplet is held against this many of the first vertices at most, which bounds the work. Pile-up 200 gives 120.
inline constexpr int kMostVerticesForScore = 256;

/// What the classifier reads of a track.
template <class Real>
struct TrackFacts {
  Real chi2;
  Real q_over_pt;
  Real cot_theta;
  Real tip;
  Real zip;
  Real tip_variance;
  Real zip_variance;
  Real hit_count;
  RZ<Real> first;
  RZ<Real> second;
  RZ<Real> last;
  Real occupancy;  ///< the hits in the same 32nd of a turn, and on the same layer, as the second hit
  Real unused;     ///< makes the record 64 bytes long, which the cpu back end can load into packs
};

/// `bin_start` is by `AzimuthBins::key`.
template <class PointOf>
PIXELTRACK_HD TrackFacts<float> facts_of(const Track& track, Path path, PointOf point_of,
                                         const std::int32_t* bin_start) {
  constexpr int kBinsOfSector = AzimuthBins::kCount / 32;
  const SpacePoint<float> second = point_of(path.hit(1));
  const int sector = AzimuthBins::key(second.layer, second.iphi) & -kBinsOfSector;  // its first bin
  return {track.chi2,
          track.q_over_pt,
          track.cot_theta,
          track.tip,
          track.zip,
          track.variance(1),
          track.variance(4),
          to_real(path.hit_count),
          in_rz<float>(point_of(path.hit(0))),
          in_rz(second),
          in_rz<float>(point_of(path.hit(path.hit_count - 1))),
          to_real(bin_start[sector + kBinsOfSector] - bin_start[sector]),
          0};
}

/// The inputs of the network. A track that is no triplet is given no vertices, and its last three
/// inputs are 0. Quantities that span decades enter by their logarithms.
template <class Real>
PIXELTRACK_HD std::array<Real, Network::kFeatures> make_features(const TrackFacts<Real>& track, const Vertex* vertices,
                                                                 int vertex_count, bool is_triplet) {
  constexpr float kLeastVariance = 1e-12F;
  constexpr float kMostChi2 = 1e6F;
  const Real tip_variance = max(track.tip_variance, Real(kLeastVariance));
  const Real zip_variance = max(track.zip_variance, Real(kLeastVariance));
  // These are of the nearest vertex. Of two that are equally near, the earlier counts.
  Real distance = kNoLimit;
  Real weight = 1.F;
  Real tracks = 1.F;
  Real is_first = 0.F;
  for (int i = 0; i < min(vertex_count, kMostVerticesForScore); ++i) {
    const Vertex vertex = vertices[i];
    const Real own_distance = abs(track.zip - vertex.z);
    const Mask<Real> is_nearer = own_distance < distance;
    distance = select(is_nearer, own_distance, distance);
    weight = select(is_nearer, Real(vertex.weight), weight);
    tracks = select(is_nearer, Real(to_real(vertex.ndof + 1)), tracks);
    is_first = select(is_nearer, Real(i == 0 ? 1.F : 0.F), is_first);
  }
  const auto log_pull = [&](Real chi2) PIXELTRACK_LAMBDA { return logarithm(1.F + min(chi2, Real(kMostChi2))); };
  return {logarithm(track.chi2 + 0.1F),
          -logarithm(max(abs(track.q_over_pt), Real(0.01F))),
          logarithm(1.F + square(track.cot_theta)),
          track.hit_count,
          log_pull(square(track.tip) / tip_variance),
          logarithm(abs(track.tip) + 0.002F),
          logarithm(tip_variance),
          logarithm(zip_variance),
          negate_if(track.cot_theta < 0.F, track.zip),
          track.first.r,
          track.second.r,
          track.last.r,
          abs(track.first.z),
          abs(track.second.z),
          abs(track.last.z),
          logarithm(track.occupancy),
          is_triplet ? log_pull(square(distance) / (zip_variance + 1.F / weight)) : Real(0.F),
          logarithm(tracks),
          is_first};
}

/// The logistic function, to 0.001. It takes exp(x) as (1 + x / 1024)^1024.
template <class Real>
PIXELTRACK_HD Real logistic(Real x) {
  Real power = 1.F - min(max(x, Real(-20.F)), Real(20.F)) * (1.F / 1024);
  PIXELTRACK_UNROLL
  for (int i = 0; i < 10; ++i) power = square(power);
  return 1.F / (1.F + power);
}

template <class Real>
PIXELTRACK_HD Real score_of(const std::array<Real, Network::kFeatures>& features, const Network& network) {
  std::array<Real, Network::kSecondUnits> second;
  PIXELTRACK_UNROLL
  for (int k = 0; k < Network::kSecondUnits; ++k) second[k] = network.second_biases[k];
  for (const Network::FirstUnit& unit : network.first) {
    Real sum = unit.bias;
    PIXELTRACK_UNROLL
    for (int i = 0; i < Network::kFeatures; ++i) sum = sum + unit.weights[i] * features[i];
    const Real output = max(sum, Real(0.F));
    PIXELTRACK_UNROLL
    for (int k = 0; k < Network::kSecondUnits; ++k) second[k] = second[k] + unit.onward[k] * output;
  }
  Real sum = network.output_bias;
  PIXELTRACK_UNROLL
  for (int k = 0; k < Network::kSecondUnits; ++k) sum = sum + network.output_weights[k] * max(second[k], Real(0.F));
  return logistic(sum);
}

/// A track whose score is too low stays among the tracks for now. The host takes it out unless it is wanted.
PIXELTRACK_HD void give_score(float score, const ClassifierSettings& settings, Track& track) {
  track.score = score;
  if (score >= settings.min_score) return;
  track.grade = Grade::kTight;
  track.quality = quality_of(Grade::kTight);
}

}  // namespace pixeltrack
