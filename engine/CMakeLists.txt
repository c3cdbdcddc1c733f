find_package(fmt CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)

# The physics is headers only.
pixeltrack_library(model SOURCES model/cold_memory.cpp model/results.cpp model/track_columns.cpp phase1/readout.cpp)

pixeltrack_library(system
  SOURCES system/binary_file.cpp system/file_stamps.cpp system/hasher.cpp system/interruption.cpp
          system/memory_cap.cpp system/progress_bar.cpp system/text_file.cpp
  USES pixeltrack_model fmt::fmt)
pixeltrack_uses_c_library(system nettle nettle/sha2.h)

file(GLOB_RECURSE shipped_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/config/*.toml)
set(shipped_list ${CMAKE_CURRENT_BINARY_DIR}/generated/shipped_files.inc)
add_custom_command(OUTPUT ${shipped_list}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/config -DOUTPUT=${shipped_list}
          -P ${PROJECT_SOURCE_DIR}/cmake/ShippedFiles.cmake
  DEPENDS ${shipped_files} ${PROJECT_SOURCE_DIR}/cmake/ShippedFiles.cmake VERBATIM)

pixeltrack_library(settings
  SOURCES settings/classifier_file.cpp settings/event_options.cpp settings/preset_hash.cpp settings/setting_keys.cpp
          settings/setting_names.cpp settings/settings_file.cpp settings/settings_lists.cpp settings/shipped_files.cpp
          ${shipped_list}
  USES pixeltrack_system)
target_include_directories(pixeltrack_settings SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(pixeltrack_settings PRIVATE tomlplusplus::tomlplusplus)

# Both public libraries export these readers.
pixeltrack_library(event_readers SOURCES formats/frd_file.cpp formats/raw_file.cpp USES pixeltrack_system)
pixeltrack_uses_c_library(event_readers isal isa-l/crc.h)

pixeltrack_library(formats
  SOURCES formats/calibration_file.cpp formats/detector_file.cpp formats/event_files.cpp formats/frd_files.cpp
          formats/module_layout.cpp formats/read_conditions.cpp formats/result_tables.cpp formats/saved_event.cpp
          formats/write_conditions.cpp
  USES pixeltrack_event_readers pixeltrack_settings)
target_link_libraries(pixeltrack_formats PRIVATE tomlplusplus::tomlplusplus)

pixeltrack_library(runtime
  SOURCES runtime/assignment.cpp runtime/backend.cpp runtime/cancellation.cpp runtime/charge_watch.cpp
          runtime/fault_report.cpp runtime/hit_input.cpp runtime/module_mask.cpp runtime/readout_tables.cpp
          runtime/regions.cpp runtime/tracking_tables.cpp
          runtime/limits.cpp runtime/payloads.cpp runtime/pinning.cpp runtime/scheduler.cpp runtime/stage_times.cpp
          runtime/task_runner.cpp runtime/vertex_products.cpp runtime/warm_up.cpp
  USES pixeltrack_model fmt::fmt TBB::tbb)

# The host's side of the batched pipeline. Its kernels are headers, which each back end compiles.
pixeltrack_library(device
  SOURCES device/allocator.cpp device/batch_layout.cpp device/batch_run.cpp device/device_backend.cpp
          device/device_worker.cpp device/reservation.cpp
  USES pixeltrack_runtime)

if(PIXELTRACK_PROGRAMS)
  find_package(CLI11 CONFIG REQUIRED)
  pixeltrack_library(program SOURCES settings/program.cpp USES pixeltrack_formats CLI11::CLI11)
endif()

if(PIXELTRACK_PROGRAMS OR PIXELTRACK_PYTHON)
  # The public library reads no files of hits, and so does without libcsv and zlib.
  find_package(ZLIB REQUIRED)
  pixeltrack_library(hit_files
    SOURCES formats/csv_reader.cpp formats/gzip_file.cpp formats/hit_file.cpp formats/submission_file.cpp
            formats/trackml.cpp
    USES pixeltrack_formats)
  pixeltrack_uses_c_library(hit_files csv csv.h)
  target_link_libraries(pixeltrack_hit_files PRIVATE ZLIB::ZLIB)

  # A client adds up a farm's servers with the first of these, and needs no back end for that.
  pixeltrack_library(monitor_fits SOURCES monitor/beam_fit.cpp monitor/module_states.cpp USES pixeltrack_model)
  pixeltrack_library(monitor SOURCES monitor/layout.cpp monitor/monitor.cpp USES pixeltrack_monitor_fits pixeltrack_runtime)

  pixeltrack_library(catalogue
    SOURCES catalogue/catalogue.cpp catalogue/check_config.cpp catalogue/event_saver.cpp
    USES pixeltrack_formats pixeltrack_hit_files pixeltrack_monitor pixeltrack_runtime)
endif()
