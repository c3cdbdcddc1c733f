find_package(fmt CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

# The physics is headers only.
pixeltrack_library(model SOURCES model/results.cpp)

pixeltrack_library(io
  SOURCES io/binary_file.cpp io/calibration_file.cpp io/event_files.cpp io/file_stamps.cpp io/interruption.cpp
          io/memory_cap.cpp io/raw_file.cpp io/read_conditions.cpp io/result_tables.cpp io/setting_keys.cpp
          io/setting_names.cpp io/settings_file.cpp io/settings_lists.cpp io/text_file.cpp io/write_conditions.cpp
  USES pixeltrack_model fmt::fmt)
target_link_libraries(pixeltrack_io PRIVATE tomlplusplus::tomlplusplus)

pixeltrack_library(runtime
  SOURCES runtime/backend.cpp runtime/cancellation.cpp runtime/charge_watch.cpp runtime/detector_tables.cpp
          runtime/limits.cpp runtime/payloads.cpp runtime/pinning.cpp runtime/scheduler.cpp runtime/stage_times.cpp
          runtime/warm_up.cpp
  USES pixeltrack_model fmt::fmt TBB::tbb)

# The host's side of the batched pipeline. Its kernels are headers, which each back end compiles.
pixeltrack_library(device
  SOURCES device/allocator.cpp device/batch_layout.cpp device/device_backend.cpp device/device_worker.cpp
          device/reservation.cpp
  USES pixeltrack_runtime)

if(PIXELTRACK_PROGRAMS)
  find_package(CLI11 CONFIG REQUIRED)
  pixeltrack_library(program SOURCES io/program.cpp USES pixeltrack_io CLI11::CLI11)
endif()
