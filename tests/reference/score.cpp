// The classifier of docs/classifier.md in double precision, from a result's track, hits and vertices.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {

double score_of(const Track& track, const Result& result, const Detector& detector, const Network& network) {
  const HitNumbers numbers = hits_of(track, result);
  const std::array hits = {result.hits[numbers[0]], result.hits[numbers[1]], result.hits[numbers.back()]};
  const auto sector = [&](const Hit& hit) {
    return std::pair(layer_of(hit.module, detector), (hit.iphi & 0xFFFF) / 2048);
  };
  const auto log_pull = [](double gap, double variance) { return std::log1p(std::min(gap * gap / variance, 1e6)); };

  std::vector<double> inputs = {std::log(track.chi2 + 0.1),
                                std::log(std::min<double>(track.pt(), 100)),
                                2 * std::log(std::cosh(double{track.eta()})),
                                static_cast<double>(numbers.size()),
                                log_pull(track.tip, track.variance(1)),
                                std::log(std::abs(track.tip) + 0.002),
                                std::log(double{track.variance(1)}),
                                std::log(double{track.variance(4)}),
                                track.cot_theta < 0 ? -track.zip : track.zip};
  for (const Hit& hit : hits) inputs.push_back(std::hypot(hit.x, hit.y));
  for (const Hit& hit : hits) inputs.push_back(std::abs(hit.z));
  inputs.push_back(std::log(std::ranges::count(result.hits, sector(hits[1]), sector)));
  const auto nearest = std::ranges::min_element(result.vertices, {},
                                                [&](const Vertex& vertex) { return std::abs(vertex.z - track.zip); });
  if (numbers.size() > 3) {
    inputs.insert(inputs.end(), {0, 0, 0});
  } else if (result.vertices.empty()) {
    inputs.insert(inputs.end(), {std::log1p(1e6), 0, 0});
  } else {
    inputs.insert(inputs.end(), {log_pull(track.zip - nearest->z, track.variance(4) + 1. / nearest->weight),
                                 std::log(nearest->ndof + 1), nearest == result.vertices.begin() ? 1. : 0.});
  }

  double output = network.output_bias;
  for (int k = 0; k < Network::kSecondUnits; ++k) {
    double sum = network.second_biases[k];
    for (const Network::FirstUnit& unit : network.first)
      sum += unit.onward[k] *
             std::max(std::inner_product(inputs.begin(), inputs.end(), unit.weights.begin(), double{unit.bias}), 0.);
    output += network.output_weights[k] * std::max(sum, 0.);
  }
  return 1 / (1 + std::pow(1 - std::clamp(output, -20., 20.) / 1024, 1024));
}

}  // namespace pixeltrack::reference
