// Graded cleaning: it takes an event's n-tuplets with their fits, and gives each its grade. One team does the whole
// event, and the `cpu` back end runs the same code. `engine/physics/grades.h` has the rules.
#pragma once

#include "engine/kernels/arrays.h"

namespace pixeltrack::kernels {

/// `Tracks` has `path`, `fitted_hits` (0 if there is no fit) and `fit`, which take an n-tuplet; `layer_of` and
/// `number_of`, which take a hit; and the counts `ntuplets`, `doublets` and `hits`.
///
/// In a round, each track is compared with all that share one of its doublets or hits. The comparisons are added to
/// `pairs` before they are made, and `run` gives up as soon as that exceeds `most_pairs`.
template <class Tracks>
class Grader {
 public:
  PIXELTRACK_HD Grader(const Tracks& tracks, const GradingArrays& arrays, const SelectionSettings& settings,
                       std::int64_t& pairs, std::int64_t most_pairs)
      : tracks_(tracks), arrays_(arrays), settings_(settings), pairs_(pairs), most_pairs_(most_pairs) {}

  /// Fills `GradingArrays::grades`, or returns false if the comparisons are too many.
  PIXELTRACK_HD bool run(const Team auto& team) const {
    team.for_each(tracks_.ntuplets, [&](int i) PIXELTRACK_LAMBDA {
      const int fitted_hits = tracks_.fitted_hits(i);
      Contender own = {0, 0, 0, 0, 0, 0, Grade::kEdup};
      if (fitted_hits > 0)
        own = make_contender(tracks_.fit(i), tracks_.path(i), first_grade(tracks_.fit(i), fitted_hits, settings_));
      arrays_.contenders[i] = own;
      arrays_.grades[i] = own.grade;
    });
    for (auto round = Round::kSharedDoublets; round <= Round::kTriplets;
         round = static_cast<Round>(static_cast<int>(round) + 1)) {
      // The lists of hits serve three rounds.
      if (round <= Round::kAlikeTracks && !make_lists(team, round)) return false;
      team.for_each(tracks_.ntuplets, [&](int i) PIXELTRACK_LAMBDA { arrays_.grades[i] = grade_after(round, i); });
      team.for_each(tracks_.ntuplets,
                    [&](int i) PIXELTRACK_LAMBDA { arrays_.contenders[i].grade = arrays_.grades[i]; });
    }
    return true;
  }

 private:
  /// Calls `visit` with each doublet or hit at which the track meets rivals in this round.
  template <class Visit>
  PIXELTRACK_HD void for_each_key(Round round, int track, Visit visit) const {
    if (!arrays_.contenders[track].takes_part()) return;
    const Path path = tracks_.path(track);
    for (int i = 0; i < path.hit_count; ++i) {
      const int key = round == Round::kSharedDoublets ? path.steps[i].doublet : path.hit(i);
      if (key == Step::kNoDoublet) continue;
      if (round != Round::kLongerTracks || tracks_.layer_of(key) >= settings_.grades.first_exclusive_layer) visit(key);
    }
  }

  /// Lists the tracks at each doublet or hit by a counting sort. Returns false if they make too many comparisons.
  PIXELTRACK_HD bool make_lists(const Team auto& team, Round round) const {
    const Span<std::int32_t> end = arrays_.list_end;
    const int keys = round == Round::kSharedDoublets ? tracks_.doublets : tracks_.hits;
    const std::int64_t rounds = round == Round::kSharedDoublets ? 1 : 3;
    team.for_each(keys, [&](int key) PIXELTRACK_LAMBDA { end[key] = 0; });
    team.for_each(tracks_.ntuplets, [&](int i) PIXELTRACK_LAMBDA {
      for_each_key(round, i, [&](int key) PIXELTRACK_LAMBDA { team.atomics.add(end[key], 1); });
    });
    team.for_each(keys, [&](int key) PIXELTRACK_LAMBDA {
      if (end[key] > 1) team.atomics.add(pairs_, rounds * end[key] * (end[key] - 1));
    });
    if (pairs_ > most_pairs_) return false;
    team.scan(end.data, keys);
    team.for_each(tracks_.ntuplets, [&](int i) PIXELTRACK_LAMBDA {
      for_each_key(round, i, [&](int key) PIXELTRACK_LAMBDA { arrays_.lists[team.atomics.add(end[key], 1)] = i; });
    });
    return true;
  }

  PIXELTRACK_HD Grade grade_after(Round round, int track) const {
    const Contender own = arrays_.contenders[track];
    Grade grade = own.grade;
    for_each_key(round, track, [&](int key) PIXELTRACK_LAMBDA {
      const int end = arrays_.list_end[key];
      for (int place = key > 0 ? arrays_.list_end[key - 1] : 0; place < end && grade > Grade::kDup; ++place) {
        const int other = arrays_.lists[place];
        const Contender rival = arrays_.contenders[other];
        if (other == track || !rival.takes_part()) continue;
        const auto has_better_tip = [&]() PIXELTRACK_LAMBDA {
          return is_better(rival.tip, tracks_.path(other), own.tip, tracks_.path(track),
                           [&](int hit) PIXELTRACK_LAMBDA { return tracks_.number_of(hit); });
        };
        const Grade most = grade_beside(round, own, rival, has_better_tip, settings_.grades);
        grade = most < grade ? most : grade;
      }
    });
    return grade;
  }

  const Tracks& tracks_;
  const GradingArrays& arrays_;
  const SelectionSettings& settings_;
  std::int64_t& pairs_;
  std::int64_t most_pairs_;
};

}  // namespace pixeltrack::kernels
