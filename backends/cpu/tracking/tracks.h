// From fitted n-tuplets to the result's tracks and vertices.
#pragma once

#include "backends/cpu/tracking/graph.h"

namespace pixeltrack::cpu {

/// By the n-tuplet's place in `Ntuplets`.
struct Fits {
  Array<TrackFit<float>> fit;
  Array<float> tip;                    ///< a copy, so that the selection need not load whole fits
  Array<int> good;                     ///< the places of those that pass the cuts, in order
  Array<std::int32_t> rank = {};       ///< see `judge`; only with ranked cleaning or cuts by length
  bool triplets_are_screened = false;  ///< they have been judged, but `fit` lacks them
  Array<Grade> grade = {};             ///< only after graded cleaning
};

/// Returns the places of the good tracks that overlap no better track, in ascending order.
Array<int> reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                             Fits& fits);

/// The same by graded cleaning, which sets `fits.grade`. Throws `TooBusy`.
Array<int> clean_by_grade(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                          Fits& fits);

/// The same by ranked cleaning, in order of rank. It adds the hits that the tracks pick up to their n-tuplets, after
/// which `Ntuplets::triplet` no longer applies. Throws `TooBusy`.
Array<int> clean_by_rank(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits);

/// Returns the place in `ntuplets` of each of the result's tracks.
Array<int> report_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits,
                         Array<int> winners, const Products& wanted, Result& result);

}  // namespace pixeltrack::cpu
