find_package(OpenSSL REQUIRED COMPONENTS Crypto)

pixeltrack_library(conditions
  SOURCES catalogue.cpp check_config.cpp event_saver.cpp saved_event.cpp
  USES pixeltrack_backends pixeltrack_io)
target_link_libraries(pixeltrack_conditions PRIVATE OpenSSL::Crypto)
