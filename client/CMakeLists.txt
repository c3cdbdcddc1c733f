pixeltrack_library(client
  SOURCES connection.cpp event_source.cpp latencies.cpp progress_bar.cpp replay.cpp
  USES pixeltrack_api pixeltrack_io)

pixeltrack_program(client SOURCES main.cpp USES pixeltrack_client pixeltrack_program)
