// Steps 5 to 7 and 9 of docs/method.md by brute force: from hits to n-tuplets, and from fitted tracks to their
// qualities.
#include <algorithm>
#include <set>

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

bool is_within(const ExtraPairCuts& cuts, const SpacePoint<float>& inner, const SpacePoint<float>& outer) {
  const auto lies = [](float value, float low, float high) { return std::clamp(value, low, high) == value; };
  return lies(inner.at.r, cuts.min_r, cuts.max_r) && lies(outer.at.r, cuts.outer_min_r, cuts.outer_max_r) &&
         lies(outer.at.z, cuts.outer_min_z, cuts.outer_max_z) &&
         lies(outer.at.z - inner.at.z, cuts.min_delta_z, cuts.max_delta_z) &&
         is_stiff_enough(inner.at.r, outer.at.r, static_cast<std::int16_t>(outer.iphi - inner.iphi), cuts.min_radius);
}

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
    if (settings_.links.kill_shortcuts) kill_shortcuts();
    for (const Doublet& doublet : doublets_) {
      if (doublet.starts && !doublet.dead) follow(doublet, {doublet.inner});
    }
    if (settings_.selection.cleaning != Cleaning::kRanked) mark_contained();
    add_extra_hits();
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
          if (!is_within(pair.extra, points_[inner], points_[outer])) continue;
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
        if (settings_.links.fishbone_within_layer && points_[doublet.inner].layer != points_[other.inner].layer)
          continue;
        const Bone<float> rival = make_bone(points_[other.inner].at, points_[other.outer].at);
        if (!are_parallel(bone, rival, settings_.links)) continue;
        const bool is_longer = std::pair(bone.length2, doublet.inner) > std::pair(rival.length2, other.inner);
        if (!settings_.links.fishbone_merges || points_[doublet.inner].layer != points_[other.inner].layer) {
          doublet.dead |= is_longer;
        } else if (is_longer) {
          offers_[{doublet.inner, doublet.outer}].emplace(-std::abs(rival.z - bone.z), other.inner);
        } else {
          doublet.dead = true;
        }
      }
      found_.killed += doublet.dead ? 1 : 0;
    }
  }

  void kill_shortcuts() {
    for (const Doublet& first : doublets_) {
      for (const int second : first.next) {
        for (const int shortcut : ending_at_[doublets_[second].outer])
          doublets_[shortcut].dead |= doublets_[shortcut].inner == first.inner;
      }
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
      if (doublets_[next].dead || std::ssize(path) == settings_.max_hits) continue;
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

  void add_extra_hits() {
    std::map<HitNumbers, bool> extended;
    for (const auto& [path, contained] : found_.is_contained) {
      HitNumbers hits = {path[0]};
      for (std::size_t i = 1; i < path.size(); ++i) {
        const auto offered = offers_.find({path[i - 1], path[i]});
        if (offered != offers_.end() && hits.size() < i + 2) hits.push_back(offered->second.begin()->second);
        hits.push_back(path[i]);
      }
      extended[hits] = contained;
    }
    found_.is_contained = extended;
  }

  const Detector& detector_;
  const ReconstructionSettings& settings_;
  std::vector<SpacePoint<float>> points_;
  std::array<std::vector<std::uint32_t>, kMaxLayers> in_layer_;
  std::vector<Doublet> doublets_;
  std::vector<std::vector<int>> ending_at_;
  /// By a doublet's two hits: the hits that it is offered, each after minus its distance in z.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::set<std::pair<float, std::uint32_t>>> offers_;
  Ntuplets found_;
};

/// The good tracks at each hit, by their rows.
std::map<std::uint32_t, std::vector<std::size_t>> by_hit(const Result& result, const std::vector<Quality>& quality) {
  std::map<std::uint32_t, std::vector<std::size_t>> at;
  for (std::size_t i = 0; i < quality.size(); ++i) {
    if (quality[i] != Quality::kGood) continue;
    for (const std::uint32_t hit : result.hits_of(result.tracks[i])) at[hit].push_back(i);
  }
  return at;
}

/// The hit that follows `hit` on a track, or -1.
std::int64_t hit_after(const HitNumbers& hits, std::uint32_t hit) {
  const auto next = std::ranges::find(hits, hit) + 1;
  return next < hits.end() ? std::int64_t{*next} : -1;
}

}  // namespace

HitNumbers hits_of(const Track& track, const Result& result) {
  return {result.hits_of(track).begin(), result.hits_of(track).end()};
}

Ntuplets find_ntuplets(std::span<const Hit> hits, const Detector& detector, const ReconstructionSettings& settings) {
  return Search(hits, detector, settings).run();
}

std::vector<Quality> select_tracks(const Result& result, const Detector& detector,
                                   const ReconstructionSettings& settings) {
  std::vector<Quality> quality;
  std::vector<HitNumbers> hits;
  for (const Track& track : result.tracks) {
    const bool passes = track.fitted && passes_cuts(track, result, detector, settings);
    quality.push_back(passes ? Quality::kGood : track.fitted ? Quality::kBad : track.quality);
    hits.push_back(hits_of(track, result));
  }
  const auto is_better = [&](std::size_t a, std::size_t b) {
    return std::pair(std::abs(result.tracks[a].tip), hits[a]) < std::pair(std::abs(result.tracks[b].tip), hits[b]);
  };
  for (const auto& [hit, here] : by_hit(result, quality)) {
    for (const std::size_t a : here) {
      for (const std::size_t b : here) {
        const bool share_doublet = hit_after(hits[a], hit) >= 0 && hit_after(hits[a], hit) == hit_after(hits[b], hit);
        if (share_doublet && is_better(b, a)) quality[a] = Quality::kDuplicate;
      }
    }
  }
  for (const auto& [hit, here] : by_hit(result, quality)) {
    const bool all_triplets = std::ranges::all_of(here, [&](std::size_t t) { return hits[t].size() == 3; });
    for (const std::size_t a : here) {
      for (const std::size_t b : here) {
        if (hits[b].size() > hits[a].size() || (all_triplets && is_better(b, a))) quality[a] = Quality::kDuplicate;
      }
    }
  }
  return quality;
}

}  // namespace pixeltrack::reference
