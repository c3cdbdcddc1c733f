add_compile_options(${PIXELTRACK_NOT_FUZZED})

pixeltrack_library(tuning
  SOURCES cpu_comparison.cpp event_loop.cpp trials.cpp tuner.cpp
  USES pixeltrack_backends pixeltrack_conditions pixeltrack_io pixeltrack_runtime)

pixeltrack_program(standalone
  SOURCES histograms.cpp main.cpp standalone.cpp tune_command.cpp
  USES pixeltrack_backends pixeltrack_conditions pixeltrack_program pixeltrack_tuning)
