// Step 10 of docs/method.md in double precision: from tracks to vertices, by trying all pairs of tracks.
#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <tuple>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

using Members = std::vector<int>;

class VertexFinder {
 public:
  VertexFinder(std::span<const Track> tracks, const VertexSettings& settings) : tracks_(tracks), settings_(settings) {}

  std::vector<VertexWithTracks> run() const {
    std::vector<VertexWithTracks> vertices;
    for (const auto& [root, members] : find_clusters()) {
      const VertexWithTracks whole = fit(members, settings_.first_fit_chi2);
      if (!settings_.refits) {
        vertices.push_back(whole);
        continue;
      }
      for (const Members& part : split(whole)) vertices.push_back(fit(part, settings_.final_fit_chi2));
    }
    std::erase_if(vertices, [&](const auto& vertex) { return std::ssize(vertex.tracks) < settings_.min_tracks; });
    std::sort(vertices.begin(), vertices.end(), [](const auto& a, const auto& b) {
      return std::pair(-a.vertex.pt2, a.lowest_z) < std::pair(-b.vertex.pt2, b.lowest_z);
    });
    return vertices;
  }

 private:
  double z(int track) const { return tracks_[track].zip; }
  double variance(int track) const { return tracks_[track].variance(4); }

  bool in_reach(int a, int b) const { return a != b && std::abs(z(a) - z(b)) <= settings_.max_distance; }
  bool close(int a, int b) const {
    return in_reach(a, b) && std::pow(z(a) - z(b), 2) <= settings_.max_distance_chi2 * (variance(a) + variance(b));
  }
  bool neighbours(int a, int b) const {
    return settings_.method == VertexMethod::kDbscan ? in_reach(a, b) : close(a, b);
  }

  /// The nearest of `others` that is close to `a`, or -1.
  int nearest_close(int a, const Members& others) const {
    const auto rank = [&](int b) { return std::pair(std::abs(z(a) - z(b)), z(b)); };
    int nearest = -1;
    for (const int b : others) {
      if (close(a, b) && (nearest < 0 || rank(b) < rank(nearest))) nearest = b;
    }
    return nearest;
  }

  std::map<int, Members> find_clusters() const {
    Members used;
    for (std::size_t i = 0; i < tracks_.size(); ++i) {
      const Track& t = tracks_[i];
      const int hits = t.layers != 0 ? std::popcount(t.layers) : t.hit_count;
      if (t.quality == Quality::kGood && hits >= settings_.min_hits && t.pt() >= settings_.min_pt) used.push_back(i);
    }
    std::vector<int> density(tracks_.size());
    for (const int a : used) {
      if (std::sqrt(variance(a)) > settings_.max_seed_sigma) continue;
      density[a] = std::count_if(used.begin(), used.end(), [&](int b) { return neighbours(a, b); });
    }
    return settings_.method == VertexMethod::kDensity ? find_trees(used, density) : flood_cores(used, density);
  }

  std::map<int, Members> flood_cores(const Members& used, const std::vector<int>& density) const {
    Members cores = used;
    std::erase_if(cores, [&](int track) { return density[track] < settings_.min_density; });
    std::map<int, int> label;
    for (const int seed : cores) {
      for (Members open = {seed}; !open.empty();) {
        const int a = open.back();
        open.pop_back();
        if (!label.emplace(a, seed).second) continue;
        std::copy_if(cores.begin(), cores.end(), std::back_inserter(open), [&](int b) { return neighbours(a, b); });
      }
    }
    std::map<int, Members> clusters;
    for (const int track : used) {
      const int core = label.contains(track) ? track : nearest_close(track, cores);
      if (core >= 0) clusters[label.at(core)].push_back(track);
    }
    return clusters;
  }

  std::map<int, Members> find_trees(const Members& used, const std::vector<int>& density) const {
    std::vector<int> parent(tracks_.size(), -1);
    for (const int a : used) {
      Members outranking = used;
      std::erase_if(outranking, [&](int b) { return std::pair(density[b], -z(b)) <= std::pair(density[a], -z(a)); });
      parent[a] = nearest_close(a, outranking);
    }
    std::map<int, Members> trees;
    for (const int track : used) {
      int root = track;
      while (parent[root] >= 0) root = parent[root];
      if (density[root] >= settings_.min_density) trees[root].push_back(track);
    }
    return trees;
  }

  /// The mean and its weight.
  std::pair<double, double> mean(const Members& members) const {
    double sum = 0;
    double weight = 0;
    for (const int track : members) {
      sum += z(track) / variance(track);
      weight += 1 / variance(track);
    }
    return {sum / weight, weight};
  }

  VertexWithTracks fit(const Members& members, double limit) const {
    auto [position, weight] = mean(members);
    Members staying;
    double chi2 = 0;
    double pt2 = 0;
    double lowest_z = INFINITY;
    for (const int track : members) {
      const double own = std::pow(position - z(track), 2) / variance(track);
      if (own > limit) continue;
      staying.push_back(track);
      chi2 += own;
      lowest_z = std::min(lowest_z, z(track));
      const Track& t = tracks_[track];
      if (t.pt() < settings_.rank_min_pt || (settings_.rank_max_chi2 < kNoLimit && t.chi2 > settings_.rank_max_chi2))
        continue;
      pt2 += std::pow(settings_.rank_max_pt < kNoLimit ? std::min(t.pt(), settings_.rank_max_pt) : t.pt(), 2);
    }
    const int ndof = static_cast<int>(staying.size()) - 1;
    if (settings_.merge_allowance == 0 && ndof > 0 && chi2 > 0) weight *= ndof / chi2;
    if (chi2 > ndof) weight /= 1 + settings_.merge_allowance * (chi2 - ndof);
    return {{static_cast<float>(position), static_cast<float>(weight), static_cast<float>(chi2), ndof,
             static_cast<float>(pt2)},
            staying,
            lowest_z};
  }

  std::vector<Members> split(const VertexWithTracks& whole) const {
    const Vertex& vertex = whole.vertex;
    if (vertex.ndof < settings_.split_min_ndof || vertex.chi2 < settings_.split_chi2_per_ndof * vertex.ndof) {
      return {whole.tracks};
    }
    const auto divide = [&](double border) {
      std::vector<Members> parts(2);
      for (const int track : whole.tracks) parts[z(track) < border ? 0 : 1].push_back(track);
      return parts;
    };
    std::vector<Members> parts = divide(vertex.z);
    for (int round = 0; round < settings_.split_rounds && !parts[0].empty() && !parts[1].empty(); ++round) {
      parts = divide((mean(parts[0]).first + mean(parts[1]).first) / 2);
    }
    if (parts[0].empty() || parts[1].empty()) return {whole.tracks};
    const auto [z_low, weight_low] = mean(parts[0]);
    const auto [z_high, weight_high] = mean(parts[1]);
    const double separation = std::pow(z_high - z_low, 2) / (1 / weight_low + 1 / weight_high);
    return separation >= settings_.split_min_separation ? parts : std::vector<Members>{whole.tracks};
  }

  std::span<const Track> tracks_;
  const VertexSettings& settings_;
};

}  // namespace

std::vector<VertexWithTracks> find_vertices(std::span<const Track> tracks, const VertexSettings& settings) {
  return VertexFinder(tracks, settings).run();
}

}  // namespace pixeltrack::reference
