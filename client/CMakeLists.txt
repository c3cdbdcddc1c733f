find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)

add_compile_options(${PIXELTRACK_NOT_FUZZED})

# The library. The program has it linked in, and so runs from wherever it is copied to.
pixeltrack_library(sender
  SOURCES access.cpp agreement.cpp client.cpp ending.cpp farm.cpp inquiry.cpp sender.cpp shared_memory.cpp stream.cpp
          targets.cpp
  USES pixeltrack_api pixeltrack_formats pixeltrack_monitoring_api OpenSSL::Crypto)
target_include_directories(pixeltrack_sender PUBLIC include)

add_library(pixeltrack_client_shared SHARED $<TARGET_OBJECTS:pixeltrack_sender> $<TARGET_OBJECTS:pixeltrack_event_readers>)
add_library(pixeltrack::client ALIAS pixeltrack_client_shared)
target_link_libraries(pixeltrack_client_shared PRIVATE pixeltrack_sender)
target_link_options(pixeltrack_client_shared PRIVATE LINKER:--exclude-libs,ALL)
target_compile_features(pixeltrack_client_shared PUBLIC cxx_std_20)
target_include_directories(pixeltrack_client_shared PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(pixeltrack_client_shared PROPERTIES
  OUTPUT_NAME pixeltrack-client EXPORT_NAME client
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

pixeltrack_library(client
  SOURCES commands.cpp event_source.cpp latencies.cpp monitor_commands.cpp replay.cpp
  USES pixeltrack_hit_files pixeltrack_monitor_fits pixeltrack_sender nlohmann_json::nlohmann_json)

pixeltrack_program(client SOURCES main.cpp USES pixeltrack_client pixeltrack_program)

add_subdirectory(local)
