pixeltrack_library(tuning
  SOURCES cpu_comparison.cpp event_loop.cpp event_setups.cpp trials.cpp tuner.cpp
  USES pixeltrack_backends pixeltrack_catalogue pixeltrack_formats pixeltrack_runtime)

pixeltrack_program(standalone
  SOURCES histograms.cpp input_events.cpp main.cpp standalone.cpp tune_command.cpp
  USES pixeltrack_backends pixeltrack_catalogue pixeltrack_hit_files pixeltrack_program pixeltrack_tuning)
