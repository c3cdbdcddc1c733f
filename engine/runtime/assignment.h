// The host's work on an event before and after a back end's, which is the same for all back ends. Before, it checks the
// event, narrows the input to the event's regions, and works out what the back end must report. After, it makes the
// products that follow from that report, and takes out what was not asked for.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/model/owned_hits.h"
#include "engine/runtime/regions.h"

namespace pixeltrack {

/// What the host keeps of one set of conditions with one preset.
struct HostTables {
  /// `own_detector` is a copy of the conditions' detector, which must outlive this.
  HostTables(const Conditions& conditions, const Detector& own_detector, const MethodSettings& preset,
             const Limits& on_event);

  const Detector& detector;
  MethodSettings settings;
  Limits limits;
  BeamSpot beam_spot;
  bool has_readout;
  FedSet feds;
  RegionMap region_map;
  std::vector<std::uint8_t> layer_of_module;
  std::vector<std::uint32_t> detector_ids;  ///< by module; empty without a readout
};

/// It can serve one event after another, and then keeps its memory.
class Assignment {
 public:
  /// Both arguments must live until `finish`. Throws `InvalidEvent` and `TooBusy`.
  void begin(const HostTables& tables, const Event& event);

  /// What the back end is to reconstruct. Its products are those to report, and `track_details` stands for the tracks'
  /// layers alone.
  const Event& event() const { return narrowed_; }
  const BeamSpot& beam_spot() const { return beam_spot_; }

  /// The words to unpack. They last until the next `begin`. Throws `TooBusy`.
  Payloads take_payloads(FaultCounts& faults);

  /// False if `finish` can do without the result's tracks.
  bool needs_tracks() const;

  /// Completes the result that the back end has reported.
  void finish(Result& result) const;

 private:
  bool has_input_hits() const { return given_->hits || !tables_->has_readout; }
  void choose_hits(const HitInput& hits);
  void keep_words(const NeededLinks& needed, Payloads& payloads);
  void report_hits(Result& result) const;
  void drop_unwanted_tracks(Result& result) const;
  void list_track_hits(Result& result) const;

  const HostTables* tables_ = nullptr;
  const Event* given_ = nullptr;
  Event narrowed_;
  BeamSpot beam_spot_;
  Regions regions_;
  std::uint32_t bunch_crossing_ = 0;
  // These hold the input of an event with regions.
  std::vector<std::uint32_t> words_;
  OwnedHits hits_;
  std::vector<std::uint32_t> given_row_;  ///< of each of `hits_`
};

}  // namespace pixeltrack
