// Steps 5 to 7 and 9 of docs/method.md by brute force: from hits to n-tuplets, and from fitted tracks to their
// qualities.
#include <algorithm>

#include "engine/physics/link_cuts.h"
#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

struct Doublet {
  std::uint32_t inner;
  std::uint32_t outer;
  bool starts;
  float theta;  ///< of the inner hit's layer
  bool linked = false;
  bool dead = false;
  std::vector<int> next = {};
};

class Search {
 public:
  Search(std::span<const Hit> hits, const Detector& detector, const ReconstructionSettings& settings)
      : detector_(detector), settings_(settings), ending_at_(hits.size()) {
    for (const Hit& hit : hits) {
      in_layer_[layer_of(hit.module, detector)].push_back(points_.size());
      points_.push_back(space_point(hit, detector, settings));
    }
  }

  Ntuplets run() {
    find_doublets();
    find_links();
    kill_fishbones();
    count_crowds();
    for (const Doublet& doublet : doublets_) {
      if (doublet.starts && !doublet.dead) follow(doublet, {doublet.inner});
    }
    mark_contained();
    return found_;
  }

 private:
  void find_doublets() {
    for (const LayerPair& pair : settings_.pairs) {
      if (!settings_.uses(pair)) continue;
      const PairCuts<float> cuts = cuts_of(pair, detector_, settings_);
      for (const std::uint32_t inner : in_layer_[pair.inner]) {
        for (const std::uint32_t outer : in_layer_[pair.outer]) {
          if (!is_doublet(points_[inner], points_[outer], cuts, settings_.doublets)) continue;
          ending_at_[outer].push_back(doublets_.size());
          doublets_.push_back({inner, outer, settings_.starts_tracks(pair), cuts.theta});
        }
      }
    }
    found_.doublets = doublets_.size();
  }

  void find_links() {
    for (std::size_t i = 0; i < doublets_.size(); ++i) {
      Doublet& outer = doublets_[i];
      for (const int j : ending_at_[outer.inner]) {
        Doublet& inner = doublets_[j];
        const SpacePoint<float>& a = points_[inner.inner];
        const SpacePoint<float>& b = points_[outer.inner];
        const SpacePoint<float>& c = points_[outer.outer];
        if (!is_straight_in_rz(in_rz(a), in_rz(b), in_rz(c), outer.theta, settings_.links.min_pt) ||
            !is_prompt_in_xy(a.at, b.at, c.at, max_dca_of(a.layer, settings_), settings_.links)) {
          continue;
        }
        inner.next.push_back(i);
        inner.linked = outer.linked = true;
        ++found_.links;
      }
    }
  }

  void kill_fishbones() {
    for (Doublet& doublet : doublets_) {
      const Bone<float> bone = make_bone(points_[doublet.inner].at, points_[doublet.outer].at);
      for (const int j : ending_at_[doublet.outer]) {
        const Doublet& other = doublets_[j];
        if (!doublet.linked || !other.linked || points_[doublet.inner].module == points_[other.inner].module) continue;
        const Bone<float> rival = make_bone(points_[other.inner].at, points_[other.outer].at);
        doublet.dead |= are_parallel(bone, rival, settings_.links) &&
                        std::pair(bone.length2, doublet.inner) > std::pair(rival.length2, other.inner);
      }
      found_.killed += doublet.dead ? 1 : 0;
    }
  }

  void count_crowds() {
    for (const std::vector<int>& ending : ending_at_) {
      const std::int64_t linked = std::ranges::count_if(ending, [&](int i) { return doublets_[i].linked; });
      if (linked <= kMostUncrowdedDoublets) continue;
      found_.pairs_in_crowds += linked * linked;
      found_.killed_in_crowds += std::ranges::count_if(ending, [&](int i) { return doublets_[i].dead; });
    }
  }

  void follow(const Doublet& doublet, HitNumbers path) {
    path.push_back(doublet.outer);
    bool goes_on = false;
    for (const int next : doublet.next) {
      if (doublets_[next].dead || path.size() == 5) continue;
      follow(doublets_[next], path);
      goes_on = true;
    }
    if (!goes_on && path.size() >= (settings_.quadruplets ? 4 : 3)) found_.is_contained[path] = false;
  }

  void mark_contained() {
    std::map<std::pair<int, int>, std::size_t> longest;
    for (const auto& [hits, contained] : found_.is_contained) {
      for (std::size_t i = 1; i < hits.size(); ++i) {
        std::size_t& most = longest[{hits[i - 1], hits[i]}];
        most = std::max(most, hits.size());
      }
    }
    for (auto& [hits, contained] : found_.is_contained) {
      for (std::size_t i = 1; i < hits.size(); ++i) contained |= longest[{hits[i - 1], hits[i]}] > hits.size();
    }
  }

  const Detector& detector_;
  const ReconstructionSettings& settings_;
  std::vector<SpacePoint<float>> points_;
  std::array<std::vector<std::uint32_t>, kMaxLayers> in_layer_;
  std::vector<Doublet> doublets_;
  std::vector<std::vector<int>> ending_at_;
  Ntuplets found_;
};

bool passes_cuts(const Track& track, const ReconstructionSettings& settings) {
  const SelectionSettings& cuts = settings.selection;
  const double scale = settings.fit.method == FitMethod::kRiemann ? cuts.riemann_chi2_scale : cuts.chi2_scale;
  const double p = std::min(track.pt(), cuts.chi2_max_pt);
  double polynomial = 0;
  for (int power = 0; power < 4; ++power) polynomial += cuts.chi2_polynomial[power] * std::pow(p, power);
  const TrackCuts& by_length = track.hit_count == 3 ? cuts.triplets : cuts.longer;
  return cuts.chi2_factor * track.chi2 < scale * polynomial && std::abs(track.zip) < cuts.max_zip &&
         std::abs(track.tip) < by_length.max_tip && track.pt() > by_length.min_pt;
}

bool is_better(const Track& a, const Track& b) {
  return std::pair(std::abs(a.tip), hits_of(a)) < std::pair(std::abs(b.tip), hits_of(b));
}

/// The good tracks at each hit.
std::map<std::uint32_t, std::vector<const Track*>> by_hit(std::span<const Track> tracks,
                                                          const std::vector<Quality>& quality) {
  std::map<std::uint32_t, std::vector<const Track*>> at;
  for (std::size_t i = 0; i < tracks.size(); ++i) {
    if (quality[i] != Quality::kGood) continue;
    for (const std::uint32_t hit : hits_of(tracks[i])) at[hit].push_back(&tracks[i]);
  }
  return at;
}

/// The hit that follows `hit` on the track, or -1.
std::int64_t hit_after(const Track& track, std::uint32_t hit) {
  for (int i = 1; i < track.hit_count; ++i) {
    if (track.hits[i - 1] == hit) return track.hits[i];
  }
  return -1;
}

}  // namespace

HitNumbers hits_of(const Track& track) {
  return {track.hits.begin(), track.hits.begin() + track.hit_count};
}

Ntuplets find_ntuplets(std::span<const Hit> hits, const Detector& detector, const ReconstructionSettings& settings) {
  return Search(hits, detector, settings).run();
}

std::vector<Quality> select_tracks(std::span<const Track> tracks, const ReconstructionSettings& settings) {
  std::vector<Quality> quality;
  for (const Track& track : tracks) {
    const Quality by_cuts = passes_cuts(track, settings) ? Quality::kGood : Quality::kBad;
    quality.push_back(track.fitted ? by_cuts : track.quality);
  }
  for (const auto& [hit, here] : by_hit(tracks, quality)) {
    for (const Track* a : here) {
      for (const Track* b : here) {
        const bool share_doublet = hit_after(*a, hit) >= 0 && hit_after(*a, hit) == hit_after(*b, hit);
        if (share_doublet && is_better(*b, *a)) quality[a - tracks.data()] = Quality::kDuplicate;
      }
    }
  }
  for (const auto& [hit, here] : by_hit(tracks, quality)) {
    const bool all_triplets = std::all_of(here.begin(), here.end(), [](const Track* t) { return t->hit_count == 3; });
    for (const Track* a : here) {
      for (const Track* b : here) {
        const bool loses = b->hit_count > a->hit_count || (all_triplets && is_better(*b, *a));
        if (loses) quality[a - tracks.data()] = Quality::kDuplicate;
      }
    }
  }
  return quality;
}

}  // namespace pixeltrack::reference
