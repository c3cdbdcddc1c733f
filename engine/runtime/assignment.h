// The host's work on an event before and after a back end's, which is the same for all back ends. Before, it checks the
// event, narrows the input to the event's regions and the unmasked modules, and works out what the back end must
// report. After, it makes the products that follow from that report, and takes out what was not asked for.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/model/owned_hits.h"
#include "engine/runtime/census.h"
#include "engine/runtime/fault_report.h"
#include "engine/runtime/module_mask.h"
#include "engine/runtime/regions.h"

namespace pixeltrack {

/// What the host keeps of one set of conditions with one preset.
struct HostTables {
  /// `own_detector` is a copy of the conditions' detector, which must outlive this.
  HostTables(const Conditions& conditions, const Detector& own_detector, const ReconstructionSettings& preset,
             const Limits& on_event);

  const Detector& detector;
  MethodSettings settings;
  Limits limits;
  BeamSpot beam_spot;
  bool has_readout;
  bool cmssw_unpacking;
  FedSet feds;
  RegionMap region_map;
  ModuleMask mask;
  std::vector<ChipSlot> chip_slots;  ///< empty without a readout
  std::vector<std::uint8_t> layer_of_module;
  std::vector<std::uint32_t> detector_ids;  ///< by module; empty without a readout
};

/// It can serve one event after another, and then keeps its memory.
class Assignment {
 public:
  /// The arguments must live until `finish`. `census` may be null. Throws `InvalidEvent` and `TooBusy`.
  void begin(const HostTables& tables, const Event& event, Census* census);

  /// What the back end is to reconstruct. Its products are those to report, and `track_details` stands for the tracks'
  /// layers alone.
  const Event& event() const { return narrowed_; }
  const BeamSpot& beam_spot() const { return beam_spot_; }

  /// The words to unpack. They last until the next `begin`. Throws `TooBusy`.
  const Payloads& take_payloads(FaultCounts& faults);
  /// Fills in the result's faults, errors and silent FEDs. `faults` now has the back end's counts too.
  void report_faults(const FaultCounts& faults, Result& result) const;

  /// Where the back end is to write how many hits each module has. It holds zeros, and is empty if nobody asks.
  std::span<std::uint32_t> module_hits() const {
    return census_ != nullptr ? census_->module_hits : std::span<std::uint32_t>();
  }

  /// False if `finish` can do without the result's tracks.
  bool needs_tracks() const;

  /// Completes the result that the back end has reported.
  void finish(Result& result) const;

 private:
  bool has_input_hits() const { return given_->hits || !tables_->has_readout; }
  bool is_narrowed() const { return !regions_.empty() || !tables_->mask.empty(); }
  void choose_hits(const HitInput& hits);
  void choose_words(const NeededLinks& needed);
  void report_hits(Result& result) const;
  void drop_unwanted_tracks(Result& result) const;
  void list_track_hits(Result& result) const;

  const HostTables* tables_ = nullptr;
  const Event* given_ = nullptr;
  Event narrowed_;
  BeamSpot beam_spot_;
  Regions regions_;
  Census* census_ = nullptr;
  Payloads payloads_;
  // These hold the input that regions or masks have narrowed.
  std::vector<std::uint32_t> words_;
  OwnedHits hits_;
  std::vector<std::uint32_t> given_row_;  ///< of each of `hits_`
};

}  // namespace pixeltrack
