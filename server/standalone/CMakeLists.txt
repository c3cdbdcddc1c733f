pixeltrack_program(standalone
  SOURCES event_loop.cpp histograms.cpp main.cpp standalone.cpp
  USES pixeltrack_backends pixeltrack_conditions pixeltrack_program)
